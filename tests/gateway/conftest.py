import pytest

from tests.gateway.support import echo_repository, gateway_process
from tests.support.triton import serving


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("echo")
    echo_repository(root)
    echo_repository(root, "wrapped", settings={"wrap_text_input": "true", "max_queue_size": "1"})
    echo_repository(root, "old", "0.12.0", streaming=False, template=None, max_beam_width=2)
    with serving(root / "repository") as server:
        yield server


@pytest.fixture(scope="package")
def gateway(server, tmp_path_factory):
    with gateway_process(tmp_path_factory.mktemp("gateway"), "--url", server.grpc) as gateway:
        yield gateway


@pytest.fixture
def client(gateway):
    with gateway.client() as client:
        yield client
