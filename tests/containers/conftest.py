"""The image of the root Dockerfile, built once. TRITONGEN_TEST_STORAGE keeps Podman's layers."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.containers.engines import ContainerEngine, docker_answers, podman, skip_if_refused
from tests.stack.tools import ROOT
from tests.support.triton import LLAMA, WHISPER, rendered
from tritongen.serve.launch import Launch
from tritongen.serve.rehearsal import rehearsal_command
from tritongen.trtllm.parameters import KV_FRACTION

KEPT = os.environ.get("TRITONGEN_TEST_STORAGE")


@pytest.fixture(scope="session")
def engine():
    if docker_answers():
        yield ContainerEngine("docker")
        return
    with ExitStack() as cleanup:
        # Not under pytest's folder, whose path can be too long for a socket.
        folder = Path(KEPT or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="podman-")))
        folder.mkdir(exist_ok=True)
        yield cleanup.enter_context(podman(folder))


@pytest.fixture(scope="session")
def image(engine):
    tag = f"localhost/tritongen-test-{secrets.token_hex(4)}"
    arguments = {}
    # .ci/tools installs debootstrap on the machines that it gives Podman, which reach no registry.
    if engine.program == "podman" and shutil.which("debootstrap"):
        arguments = {"BASE_IMAGE": local_base(engine), "TORCH_INDEX_URL": ""}
    engine.build(tag, arguments)
    yield tag
    engine.call("rmi", *(["--no-prune"] if KEPT else []), tag)


def local_base(engine):
    base = "localhost/tritongen-base"
    if not engine.call("images", "--quiet", base):
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            subprocess.run([ROOT / ".ci/base-image"], stdout=archive, check=True)
            engine.call("import", archive.name, base)
    skip_if_refused(
        [*engine.network, "podman", "run", "--rm", base, "true"], env=engine.environment
    )
    return base


@pytest.fixture(scope="session")
def repositories(tmp_path_factory):
    """Llama and Whisper, to share a GPU. Their weights are then in this machine's cache."""
    folder = tmp_path_factory.mktemp("repositories")
    for name, model, fraction in (("llama", LLAMA, "0.6"), ("whisper", WHISPER, "0.2")):
        engine_path = str(folder / "engines" / name)
        rendered(folder / name, model, engine_path=engine_path, settings={KV_FRACTION: fraction})
        Path(engine_path).mkdir(parents=True)
        rehearsal_command(Launch(folder / name), tmp_path_factory.mktemp("scratch"), "unused")
    return folder / "llama", folder / "whisper"
