"""Scoring a model on a catalog, and reporting on it."""
