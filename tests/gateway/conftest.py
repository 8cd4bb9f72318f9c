from pathlib import Path

import pytest

from tests.gateway.support import SCRIPTED_BACKEND, echo_repository, gateway_process
from tests.support.triton import serving

AGENT_TEMPLATE = Path(__file__).with_name("agent_template.jinja")


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("echo")
    echo_repository(root, served_names=("other",))
    echo_repository(root, "agent", template=AGENT_TEMPLATE.read_text())
    echo_repository(root, "wrapped", settings={"wrap_text_input": "true", "max_queue_size": "1"})
    echo_repository(root, "old", "0.12.0", streaming=False, template=None, max_beam_width=2)
    with serving(root / "repository", SCRIPTED_BACKEND) as server:
        yield server


@pytest.fixture(scope="package")
def gateway(server, tmp_path_factory):
    with gateway_process(tmp_path_factory.mktemp("gateway"), "--url", server.grpc) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    with gateway.client() as client:
        yield client
