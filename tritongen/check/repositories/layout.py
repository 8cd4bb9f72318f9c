"""Rules for a model's folder: its name, its versions and its files."""

import ast
import platform
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tritongen.check.findings import Problem, quoted, rule
from tritongen.check.repositories.configs import Config
from tritongen.check.repositories.settings import OBSERVED
from tritongen.documents import read_bytes
from tritongen.errors import InputError
from tritongen.trtllm.parameters import PLACEHOLDER

CONFIG = "config.pbtxt"

# Triton reads the leading digits of any folder that does not start with a zero.
_VERSION = re.compile(r"0\Z|[1-9][0-9]{0,17}")
_TOKENIZER = re.compile(r"token|vocab|\.model\Z")
_LLM_API = re.compile(rb"from tensorrt_llm[\w.]* import [^#\n]*\bLLM\b|tensorrt_llm\.LLM\(")


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    config: Config | None
    """None where there is no config.pbtxt."""
    versions: Mapping[int, frozenset[str] | None]
    """The files of each. None where only a folder such as 2.bak stands for the version."""

    @property
    def served(self) -> list[int]:
        versions = sorted(self.versions, reverse=True)
        if self.config is None or self.config.message is None:
            return versions[:1]
        policy = self.config.message.version_policy
        if policy.HasField("specific"):
            return [version for version in versions if version in policy.specific.versions]
        if policy.HasField("latest"):
            return versions[: policy.latest.num_versions]
        return versions if self.config.message.HasField("version_policy") else versions[:1]

    @cached_property
    def sources(self) -> dict[Path, bytes]:
        """The model.py of each served version. One that cannot be read is not judged."""
        sources = {}
        for path in (self.path / str(version) / "model.py" for version in self.served):
            with suppress(InputError):
                if path.is_file():
                    sources[path] = read_bytes(path)
        return sources

    @property
    def runs_llm_api(self) -> bool:
        return any(_LLM_API.search(source) for source in self.sources.values())

    @property
    def cannot_complete_config(self) -> bool:
        """Whether it is plainly a Python model that adds no tensors of its own when it loads."""
        return any(
            b"class TritonPythonModel:" in source and b"auto_complete_config" not in source
            for source in self.sources.values()
        )


def read_folder(path: Path, config: Config | None) -> ModelFolder:
    numbers = (_VERSION.match(entry.name) for entry in path.iterdir() if entry.is_dir())
    folders = {int(number[0]): path / number[0] for number in numbers if number}
    versions = {
        number: frozenset(entry.name for entry in folder.iterdir()) if folder.is_dir() else None
        for number, folder in folders.items()
    }
    return ModelFolder(path, config, versions)


@rule("stray-folder", "error", OBSERVED)
def stray_folder(folder: ModelFolder) -> Iterator[Problem]:
    """A folder in the repository's root has no `config.pbtxt`. Hidden folders count too. A warning
    where it holds a model file, from which Triton may complete a config."""
    if folder.config is not None:
        return
    files = (name for version in folder.served for name in folder.versions[version] or ())
    if any(name.startswith("model.") for name in files):
        yield Problem(
            f"There is no {CONFIG}. The model loads only if Triton can complete one, which "
            "TensorRT-LLM's launch command turns off.",
            f"add a {CONFIG}.",
            certain=folder.cannot_complete_config,
        )
    else:
        yield Problem(
            f"This folder has no {CONFIG}. Triton takes every folder in a repository for a model, "
            "hidden ones too, and fails to start.",
            "move it out of the repository. Plain files may stay.",
        )


@rule("model-name", "error", f"{OBSERVED}; server #7868")
def model_name(folder: ModelFolder) -> Iterator[Problem]:
    """`name` differs from the model's folder."""
    config = folder.config
    if config and config.message is not None and config.message.name not in ("", config.name):
        yield config.problem(
            "name",
            f"name is {quoted(config.message.name)}, and the folder is {quoted(config.name)}. "
            "Triton needs them equal.",
            "rename one. Check too that this is not another model's config.",
        )


@rule("version-missing", "error", OBSERVED)
def version_missing(folder: ModelFolder) -> Iterator[Problem]:
    """A model has no version folder, or none that its `version_policy` allows."""
    if folder.config is None or folder.served:
        return
    if folder.versions:
        found = ", ".join(map(str, sorted(folder.versions)[:10]))
        message = f"version_policy allows none of the versions present: {found}."
        yield folder.config.problem("version_policy", message, "remove it, or add the version.")
    else:
        yield Problem(
            "There is no version folder such as 1/. Even an ensemble needs an empty one, and Git "
            "and object stores drop empty folders.",
            "create 1/, with a .gitkeep in it if it would be empty.",
        )


@rule("model-file-missing", "error", OBSERVED)
def model_file_missing(folder: ModelFolder) -> Iterator[Problem]:
    """The version that Triton would serve has no `model.py` for the Python backend, or nothing
    from which to tell the backend."""
    if folder.config is None or folder.config.message is None:
        return
    message = folder.config.message
    for version in folder.served:
        files, path = folder.versions[version], folder.path / str(version)
        wanted = message.default_model_filename or "model.py"
        if message.backend == "python" and not message.platform and files is None:
            yield Problem(
                f"Triton takes a folder whose name starts with {version} for version {version}, "
                "and then finds no such folder.",
                f"move that folder out, or rename it to {version}.",
            )
        elif message.backend == "python" and not message.platform:
            if wanted.split("/")[0] not in (files or ()):
                yield Problem(
                    f"{wanted} is missing. The model does not load, and Triton may hang over it.",
                    "restore it, or remove this version folder.",
                    path=path,
                )
        elif not (message.backend or message.platform or message.default_model_filename):
            named = "." in folder.config.name or message.HasField("ensemble_scheduling")
            if not named and not any(name.startswith("model.") for name in files or ()):
                yield Problem(
                    "The config names no backend, and no model file here tells Triton which.",
                    'add one, such as `backend: "tensorrtllm"`.',
                    "backend",
                    path=folder.config.path,
                )


@rule("model-file-invalid", "warning", OBSERVED)
def model_file_invalid(folder: ModelFolder) -> Iterator[Problem]:
    """A `model.py` does not compile here, or never names `TritonPythonModel`. It is not run, and
    the server's Python may be newer."""
    for path, source in folder.sources.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            yield Problem(
                f"This does not compile in Python {platform.python_version()}: {error}.",
                "correct it, unless it uses the syntax of the server's newer Python.",
                line=getattr(error, "lineno", None),
                path=path,
            )
        else:
            if b"TritonPythonModel" not in source and b"import *" not in source:
                message = "The Python backend loads the class TritonPythonModel, which is not here."
                yield Problem(message, "define or import it.", path=path)


@rule("tokenizer-dir", "error", "tensorrtllm_backend #109")
def tokenizer_dir(folder: ModelFolder) -> Iterator[Problem]:
    """A Python model's `tokenizer_dir` is still a placeholder. A warning where its `model.py` does
    not name that key, or where the folder exists here and holds no tokenizer."""
    config = folder.config
    if config is None or config.message is None or config.message.backend != "python":
        return
    value = config.parameters.get("tokenizer_dir", "")
    # NVIDIA's Python flavour of the engine model needs a tokenizer only for guided decoding.
    if "gpt_model_type" in config.parameters or not value:
        return
    fix = "set it to the Hugging Face model's folder, as the server sees it."
    if PLACEHOLDER.search(value):
        reads = any(b"tokenizer_dir" in source for source in folder.sources.values())
        message = f"tokenizer_dir is still {quoted(value)}, so no tokenizer can be loaded from it."
        yield config.problem("tokenizer_dir", message, fix, certain=reads)
    elif (files := local_listing(value)) and not any(_TOKENIZER.search(name) for name in files):
        message = f"tokenizer_dir is {quoted(value)}, which on this machine holds no tokenizer."
        yield config.problem("tokenizer_dir", message, fix, certain=False)


def local_listing(server_path: str) -> list[str]:
    """What this machine has at a path that is the server's. An empty folder is a mount point."""
    try:
        path = Path(server_path)
        return [entry.name for entry in path.iterdir()] if path.is_absolute() else []
    except (OSError, ValueError):
        return []


RULES = (
    stray_folder,
    model_name,
    version_missing,
    model_file_missing,
    model_file_invalid,
    tokenizer_dir,
)
