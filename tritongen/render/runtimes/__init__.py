"""What runs the model behind the entry models: an engine, or TensorRT-LLM's PyTorch runtime."""

from tritongen.render.runtimes.engine import ENGINE
from tritongen.render.runtimes.pytorch import PYTORCH

RUNTIMES = {runtime.name: runtime for runtime in (ENGINE, PYTORCH)}
