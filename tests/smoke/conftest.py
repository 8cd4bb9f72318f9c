from unittest import mock

import pytest
from click.testing import CliRunner

from tests.smoke.stage import staged
from tritongen.cli import main


@pytest.fixture(scope="package")
def shared_stage(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("stage")) as stage:
        yield stage


@pytest.fixture
def stage(shared_stage):
    """The shared Triton, healthy and on the scripted network."""
    shared_stage.plant()
    return shared_stage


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
