"""Telling photos from swatches, size charts and placeholders, whichever model is in use."""

from lookalike.inspection.network import CLASSES, INPUT, NETWORK, inspect_image, sketch_of

__all__ = ["CLASSES", "INPUT", "NETWORK", "inspect_image", "sketch_of"]
