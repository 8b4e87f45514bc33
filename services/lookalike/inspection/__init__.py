"""Telling photos from swatches, size charts and placeholders, whichever model is in use."""

from lookalike.inspection.network import INPUT, NETWORK, inspect_image, sketch_of

__all__ = ["INPUT", "NETWORK", "inspect_image", "sketch_of"]
