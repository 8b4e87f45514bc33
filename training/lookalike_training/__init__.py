"""Training, export and evaluation of Lookalike models."""
