"""Which packages of `runtime` ship with each program. The modules at its top ship with all."""

from pathlib import Path

from tritongen import runtime

_RUNTIME = Path(runtime.__file__).parent
PACKAGES = {
    "text": ("text", "chat", "guides", "bls", "engine"),
    "speech": ("speech", "bls"),
    "engine": ("engine",),
    "gateway": ("gateway", "text", "chat", "guides", "speech", "bls", "engine"),
}


def runtime_files(module: str) -> dict[str, bytes]:
    """By path, which starts with `runtime/`. A module, as `text.bls`, stands for its package."""
    package = module.partition(".")[0]
    patterns = ("*.py", *(f"{name}/**/*.py" for name in PACKAGES[package]))
    paths = sorted(path for pattern in patterns for path in _RUNTIME.glob(pattern))
    return {path.relative_to(_RUNTIME.parent).as_posix(): path.read_bytes() for path in paths}
