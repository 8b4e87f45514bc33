"""Moving a live catalog from one model to another."""
