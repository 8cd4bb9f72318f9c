"""What TensorRT-LLM is: its releases, engines, and the tensors and parameters of its backend."""
