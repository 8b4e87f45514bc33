"""Lookalike: recommendations of products that look alike."""
