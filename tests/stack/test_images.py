"""`tritongen stack dockerfile`. tests/containers builds the images and starts them."""

import os
import shlex
import subprocess
import sys
import venv
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.stack.test_refusals import refusal
from tests.stack.tools import ROOT, add_engine, add_pytorch, composed, listed, stack, written
from tests.support.triton import WHISPER, rendered


def requirements_in(path):
    lines = (line.partition("#")[0].strip() for line in path.read_text().splitlines())
    wanted = (Requirement(line) for line in lines if line)
    return [each for each in wanted if not each.marker or each.marker.evaluate()]


def versions_in(path):
    return {canonicalize_name(each.name): str(each.specifier) for each in requirements_in(path)}


def with_dependencies(requirement):
    yield canonicalize_name(requirement.name)
    for needed in map(Requirement, metadata.requires(requirement.name) or []):
        extras = ("", *requirement.extras)
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
            yield from with_dependencies(needed)


@pytest.fixture
def repository(tmp_path):
    return add_engine(tmp_path / "repo")


def test_the_pins_are_the_tested_versions_of_all_that_the_gateway_needs(repository):
    pins, tested = (ROOT / "tritongen/stack/pins", versions_in(ROOT / "constraints.txt"))
    wanted = requirements_in(repository / "gateway-requirements.txt")
    needed = {name for each in wanted for name in with_dependencies(each)}
    assert versions_in(pins / "gateway.txt").items() >= {(name, tested[name]) for name in needed}
    # TensorRT-LLM needs an older openai than the tests' client.
    assert dict(versions_in(pins / "server.txt").items() - tested.items()).keys() <= {"openai"}


def test_every_requirement_that_render_writes_is_pinned_or_in_the_image(repository, tmp_path):
    speech = rendered(tmp_path / "speech", WHISPER, engine_path="/whisper")
    result = stack("dockerfile", repository, add_pytorch(tmp_path / "pytorch"), speech)
    assert result.exit_code == 0
    assert "gets the newest" not in result.stderr
    (repository / "requirements.txt").write_text("regex>=2\nemoji==2.0  # mine\n")
    assert "triton-repo gets the newest regex>=2 at each" in stack("dockerfile", repository).stderr
    (repository / "requirements.txt").write_text("'; id\n")
    assert "is not a requirement" in refusal("dockerfile", repository)


def wheel(folder, name, version, *needs):
    fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", "\n".join(["Metadata-Version: 2.1", *fields]))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.mark.slow
@pytest.mark.parametrize("needs, status", [("pydantic", 0), ("pydantic>=2", 1)])
def test_the_build_raises_openai_and_leaves_the_images_own_alone(repository, needs, status):
    """The Dockerfile's own command, with real pip on empty wheels that stand for the packages."""
    folder = repository.parent
    old = {"openai": "1.107.3", "pydantic": "1", "xgrammar": "0.1.25", "Jinja2": "3.1.7"}
    newer = [*((name, "1000") for name in (*old, "attrs", "triton")), ("attrs", "26.1.0")]
    for name, version in [*old.items(), *newer]:
        wheel(folder, name, version, *(["triton"] if name == "xgrammar" else []))
    wheel(folder, "openai", "1.109.1", needs, "attrs")
    venv.create(folder / "image", with_pip=True)
    variables = {"PATH": f"{folder}/image/bin:{os.defpath}", "PIP_FIND_LINKS": str(folder)}

    def run(script):
        environment = variables | {"PIP_NO_INDEX": "1"}
        return subprocess.run(
            script, shell=True, env=environment, stdout=subprocess.PIPE, text=True
        )

    run(f"pip install --no-deps {' '.join(f'{n}=={v}' for n, v in old.items())}")
    (repository / "requirements.txt").write_text("xgrammar\njinja2>=3.1.6\nopenai>=1.108.1,<2\n")
    command = written("dockerfile", repository).rpartition("\nRUN ")[2].replace("\\\n", "")
    assert run(command).returncode == status
    installed = dict(line.split("==") for line in run("pip freeze").stdout.split())
    assert installed == old | {"openai": "1.109.1"} | ({} if status else {"attrs": "26.1.0"})


def test_a_tag_changes_with_what_the_image_holds_and_with_nothing_else(repository):
    def tags():
        services = composed(repository, "--openai-port=80")["services"]
        return services["triton"]["image"], services["gateway"]["image"]

    server, gateway = tags()
    add_engine(repository, settings={"max_queue_size": "4"})
    assert tags() == (server, gateway)
    (repository / "gateway.pyz").write_bytes(b"newer")
    assert [new == old for new, old in zip(tags(), (server, gateway), strict=True)] == [True, False]
    (repository / "requirements.txt").write_text("emoji==2.0\n")
    assert tags()[0] != server


def test_the_printed_commands_build_and_push_the_images_that_the_pods_run(repository, tmp_path):
    flags = [repository, "--openai-port=80", "--name=x", "--image=a:1", "--registry=example/team"]
    pods = [i["spec"]["template"]["spec"] for i in listed(*flags) if i["kind"] == "Deployment"]
    server, gateway = (pod["containers"][0]["image"] for pod in pods)
    notes = stack("kubernetes", *flags).stderr
    script = f"""
        tritongen() {{ {shlex.quote(sys.executable)} -m tritongen "$@"; }}
        docker() {{ echo "$@"; [ "$1" = push ] || cat >Dockerfile; }}
    """ + "\n".join(line for line in notes.splitlines() if "docker " in line)
    result = subprocess.run(script, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines() == [
        f"build --file=- --target=x-gateway --tag={gateway} {repository}",
        f"push {gateway}",
        f"build --file=- --target=x --tag={server} {repository}",
        f"push {server}",
    ]
    assert "FROM a:1 AS x\n" in (tmp_path / "Dockerfile").read_text()
    assert f"--tag={server.removeprefix('example/team/')}" in result.stderr
    assert "warning: without --registry" in stack("kubernetes", repository).stderr
