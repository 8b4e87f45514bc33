"""Model folders and the ONNX Runtime sessions that run them."""
