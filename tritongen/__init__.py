"""Triton model repositories for TensorRT-LLM.

The public interface is the command line. `__version__` is the only public Python name.
"""

__all__ = ["__version__"]
__version__ = "0.3.0"
