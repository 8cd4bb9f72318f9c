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
from tritongen.stack.images import GATEWAY_BASE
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
def python_image(engine):
    # .ci/tools installs debootstrap on the machines that it gives Podman, which reach no registry.
    is_offline = engine.program == "podman" and shutil.which("debootstrap")
    return local_base(engine) if is_offline else GATEWAY_BASE


@pytest.fixture(scope="session")
def build(engine):
    """Builds an image, which is removed at the end."""
    tags = []

    def build(**options):
        tag = f"localhost/tritongen-test-{secrets.token_hex(4)}"
        engine.build(tag, **options)
        tags.append(tag)
        return tag

    yield build
    for tag in reversed(tags):
        engine.call("rmi", *(["--no-prune"] if KEPT else []), tag)


@pytest.fixture(scope="session")
def image(build, python_image):
    torch_index = {} if python_image == GATEWAY_BASE else {"TORCH_INDEX_URL": ""}
    return build(arguments={"BASE_IMAGE": python_image, **torch_index})


@pytest.fixture(scope="session")
def base_images(build, image, python_image):
    """Flags for `stack`. Podman's network reaches no index, so each image holds pip's wheels.

    In place of NVIDIA's image is one that has the rehearsal for `tritonserver`, and lacks av.
    """
    triton = f"""
        FROM {image}
        USER root
        COPY server.txt /
        RUN pip download --no-deps --dest /wheels --constraint /server.txt av && pip uninstall -y av
        COPY tritonserver.py /opt/tritonserver/bin/tritonserver
        ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
    """
    gateway = f"""
        FROM {python_image}
        COPY gateway.txt /
        RUN python3 -m venv /tmp/venv && /tmp/venv/bin/pip download -d /wheels -r /gateway.txt
        ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels
    """
    with tempfile.TemporaryDirectory() as context:
        shutil.copytree(ROOT / "tritongen/stack/pins", context, dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("tritonserver.py"), context)
        return [
            f"{flag}={build(context=context, dockerfile=dockerfile)}"
            for flag, dockerfile in (("--image", triton), ("--gateway-image", gateway))
        ]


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
