"""Network evaluation on ONNX Runtime, on the CPU or on a GPU."""
