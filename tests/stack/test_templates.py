"""`stack --templates`."""

import re

import pytest

from tests.stack.test_refusals import refusal
from tests.stack.tools import add_engine, composed, objects, pod
from tritongen.templating import BUILT_IN


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return add_engine(tmp_path_factory.mktemp("templates") / "repo")


def override(folder, name, **blocks):
    (folder / "stack").mkdir(exist_ok=True)
    text = "".join(f"{{% block {k} %}}\n{v}\n{{% endblock %}}\n" for k, v in blocks.items())
    (folder / "stack" / name).write_text(f'{{% extends "tritongen/stack/{name}" %}}\n{text}')
    return "--templates", folder


def test_a_compose_block_is_extended_and_sees_its_server(repository, tmp_path):
    flags = override(
        tmp_path,
        "compose.yml.j2",
        environment='{{ super() }}      GPUS: "{{ server.gpus }}"',
        server_extra="    hostname: {{ service.name }}-host",
    )
    service = composed(repository, *flags)["services"]["triton"]
    assert service["environment"].items() > {"TRITONGEN_ADMIN_KEY": None, "GPUS": "1"}.items()
    assert service["hostname"] == "triton-host"


def test_a_kubernetes_block_is_filled(repository, tmp_path):
    selector = "      nodeSelector: { pool: {{ server.name | quote }} }"
    flags = override(tmp_path, "kubernetes.yml.j2", pod_extra=selector)
    assert pod(objects(repository, *flags))["nodeSelector"] == {"pool": "triton-repo"}


def test_a_template_that_would_not_be_used_is_refused(repository, tmp_path):
    message = refusal("compose", repository, *override(tmp_path, "compose.yaml.j2"))
    assert "did you mean stack/compose.yml.j2" in message


@pytest.mark.parametrize("name", ["compose.yml.j2", "kubernetes.yml.j2"])
def test_every_block_is_listed_at_the_top(name):
    top, _, body = (BUILT_IN / "stack" / name).read_text().partition("#}")
    assert {*re.findall(r"{% block (\w+)", body)} <= {
        *re.findall(r"\w+", top.partition("Blocks")[2])
    }
