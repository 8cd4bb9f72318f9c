"""Imports TensorRT-LLM's own Python from a source tree, with its compiled parts stubbed."""

import enum
import importlib.abc
import importlib.machinery
import sys
import warnings
from contextlib import contextmanager
from types import ModuleType

import pydantic

_THIRD_PARTY = (
    "cuda",
    "datasets",
    "graphviz",
    "mpi4py",
    "nvtx",
    "onnx",
    "onnx_graphsurgeon",
    "pynvml",
    "tensorrt",
    "torchvision",
)
# Compiled, or of use only with a GPU.
_UPSTREAM = (
    "_common",
    "_ipc_utils",
    "_torch",
    "bindings",
    "builder",
    "functional",
    "layers",
    "llmapi.build_cache",
    "models.automodel",
    "module",
    "network",
    "parameter",
    "quantization",
    "runtime",
    "top_model_mixin",
)
_REAL = ("tensorrt_llm.quantization", "tensorrt_llm.quantization.mode")


class _StubType(type):
    """Every attribute of a stub is another stub, the same one each time."""

    __members__ = {}  # noqa: RUF012

    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(cls, name, _StubType(name, (_Stub,), {}))
        return getattr(cls, name)


class _Stub(metaclass=_StubType):
    def __init__(self, *args, **kwargs):
        pass

    def __getattr__(self, name):
        return getattr(type(self), name)

    def __call__(self, function):
        """As a decorator, such as NVTX's, it changes nothing."""
        return function

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False


class _StubModule(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, _StubType(name, (_Stub,), {}))
        return getattr(self, name)


class _StubImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        roots = (*_THIRD_PARTY, *(f"tensorrt_llm.{root}" for root in _UPSTREAM))
        if name not in _REAL and any(f"{name}.".startswith(f"{root}.") for root in roots):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _StubModule(spec.name)

    def exec_module(self, module):
        pass


class FinishReason(enum.Enum):
    NOT_FINISHED = enum.auto()
    END_ID = enum.auto()
    STOP_WORDS = enum.auto()
    LENGTH = enum.auto()
    TIMED_OUT = enum.auto()
    CANCELLED = enum.auto()


class _BuildConfig(pydantic.BaseModel):
    max_batch_size: int = 2048
    max_beam_width: int = 1
    max_input_len: int = 1024
    max_num_tokens: int = 8192
    max_seq_len: int | None = None


def _package(name, folder):
    """Without running its `__init__`, which imports everything."""
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = [str(folder)]
    return package


@contextmanager
def upstream_imported(tree, patch):
    """Gives `tensorrt_llm`, and takes it and the stubs out again. `patch` is a `MonkeyPatch`."""
    # These two look for optional packages, and must not find the stubs.
    import torch  # noqa: F401
    from transformers import AutoProcessor, AutoTokenizer, PreTrainedModel  # noqa: F401

    patch.setattr(sys, "dont_write_bytecode", True)
    patch.setattr(sys, "meta_path", [_StubImporter(), *sys.meta_path])
    # Upstream replaces it.
    patch.setattr(sys, "excepthook", sys.excepthook)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            upstream = _import(tree / "tensorrt_llm")
        yield upstream
    finally:
        for name, module in [*sys.modules.items()]:
            if isinstance(module, _StubModule) or name.partition(".")[0] == "tensorrt_llm":
                del sys.modules[name]


def _import(root):
    upstream = _package("tensorrt_llm", root)
    _package("tensorrt_llm.models", root / "models")
    load = importlib.import_module
    load("tensorrt_llm.bindings").executor = load("tensorrt_llm.bindings.executor")
    upstream.bindings.executor.FinishReason = FinishReason
    upstream.bindings.BuildInfo = load("tensorrt_llm.bindings.BuildInfo")
    upstream.bindings.BuildInfo.ENABLE_MULTI_DEVICE = False
    load("tensorrt_llm.builder").BuildConfig = _BuildConfig
    for module, name in (
        ("module", "Module"),
        ("module", "ModuleList"),
        ("top_model_mixin", "TopModelMixin"),
    ):
        setattr(load(f"tensorrt_llm.{module}"), name, type(name, (), {}))
    upstream.__version__ = load("tensorrt_llm.version").__version__
    api = load("tensorrt_llm.llmapi")
    upstream.LLM, upstream.SamplingParams = api.LLM, api.SamplingParams
    return upstream
