from unittest import mock

import pytest
from click.testing import CliRunner

from tests.smoke.fault_server import serving_faults
from tritongen.cli import main


@pytest.fixture(scope="package")
def shared_fault_server(tmp_path_factory):
    with serving_faults(tmp_path_factory.mktemp("fault_server")) as fault_server:
        yield fault_server


@pytest.fixture
def fault_server(shared_fault_server):
    """The shared Triton, healthy and on the scripted network."""
    shared_fault_server.plant()
    return shared_fault_server


@pytest.fixture
def smoke():
    def invoke(*arguments):
        return CliRunner().invoke(main, ["smoke", *map(str, arguments)], catch_exceptions=False)

    return invoke


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    """The pause before the last request would be a third of these tests' time."""
    monkeypatch.setattr("tritongen.smoke.suite._SETTLING_SECONDS", 0)


@pytest.fixture(autouse=True)
def request_bodies_stay_in_the_tests_folder(tmp_path):
    with mock.patch("tempfile.tempdir", str(tmp_path)):
        yield
