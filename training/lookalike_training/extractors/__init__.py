"""Networks that turn prepared pixels into features."""
