"""Writing a trained model as ONNX graphs: in float32, and in the precisions that run faster."""
