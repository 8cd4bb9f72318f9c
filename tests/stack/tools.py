"""Running `tritongen stack`, and the real programs that judge what it writes."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tests.support.triton import rendered
from tritongen.cli import main
from tritongen.templating import quote

ROOT = Path(__file__).resolve().parents[2]
AWKWARD = 'it\'s a "$HOME" ${x} $(id) `id` $$ #é'


def tool(name):
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".tools" / "bin")
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"{name} is not installed: run .ci/tools")
    return Path(path)


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


def loopback_only():
    """mpirun listens on every interface, so it gets a network of its own where that is allowed."""
    prefix = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    return prefix if subprocess.run(["env", *prefix, "true"]).returncode == 0 else []


def descendants(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return [*children, *(grandchild for child in children for grandchild in descendants(child))]


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def stub_of(ancestor, model):
    """The id of the process that runs a Python model."""
    return next(pid for pid in descendants(ancestor) if f"\0{model}_0" in command_line(pid))


def add_engine(repository, name="", ranks=1, version="0.19.0", folder=None, **options):
    """Renders a synthetic engine, which lies beside the repository."""
    mapping = {"world_size": ranks, "tp_size": ranks, "pp_size": 1}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 8, "hidden_size": 512}
    engine = write_engine(
        repository.parent / (folder or f"engine{name}"),
        version,
        {**SMALL_VOCABULARY, **heads, "mapping": mapping},
    )
    model = write_model(repository.parent / "model")
    return rendered(repository, model, engine=engine, name=name, **options)


def add_pytorch(repository, name="", hub_id=None, allow=(), **settings):
    model = write_model(repository.parent / "model")
    rendered(
        repository,
        model,
        runtime="pytorch",
        name=name,
        trtllm="1.2.1",
        settings=settings,
        allow=allow,
    )
    if hub_id:
        edit_settings(repository, "LLM", model=hub_id)
    return repository


def edit_settings(repository, section, **fields):
    """Changes what the PyTorch runtime's engine model reads."""
    path = repository / "tensorrt_llm/1/settings.json"
    settings = json.loads(path.read_text())
    settings[section].update(fields)
    path.write_text(json.dumps(settings))


def set_parameter(repository, model, key, value):
    """Edits a config by hand. Of two entries for one key, the later counts."""
    with (repository / model / "config.pbtxt").open("a") as config:
        config.write(
            f"parameters {{ key: {quote(key)} value {{ string_value: {quote(value)} }} }}\n"
        )


def stack(*arguments):
    return CliRunner().invoke(main, ["stack", *map(str, arguments)], catch_exceptions=False)


def written(*arguments):
    result = stack(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def compose_config(file, variables=None, text=None):
    """The project as the real Compose reads it. `file` may be "-", for `text`."""
    command = [tool("docker-compose"), "--file", file, "--env-file", os.devnull, "--profile", "*"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), **(variables or {})}
    result = subprocess.run(
        [*command, "config", "--format", "json"],
        input=text,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    # It prints a file that could be read again, and so doubles each dollar that it has kept.
    return json.loads(result.stdout.replace("$$", "$"))


def base_image(service):
    return service["build"]["dockerfile_inline"].split()[1]


def composed(repository, *flags):
    return compose_config("-", text=written("compose", repository, *flags))


def listed(repository, *flags):
    """The Kubernetes objects, once they have passed strict schema validation."""
    import kubernetes_validate

    found = list(yaml.safe_load_all(written("kubernetes", repository, *flags)))
    for item in found:
        kubernetes_validate.validate(item, kubernetes_validate.latest_version(), strict=True)
    return found


def objects(repository, *flags):
    """The first object of each kind, which is the server's."""
    return {item["kind"]: item for item in reversed(listed(repository, *flags))}


def pod(found, kind="Deployment"):
    return found[kind]["spec"]["template"]["spec"]
