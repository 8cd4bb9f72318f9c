"""What the real Triton logs, over the echo backend."""

import json
from dataclasses import replace

import pytest
import requests
from click.testing import CliRunner

from tests.check.support import results, run
from tests.support.tokenizers import write_model
from tests.support.triton import TIMEOUT, rendered, serving
from tritongen.cli import main
from tritongen.serve import server as serve


@pytest.fixture
def repository(tmp_path):
    return rendered(tmp_path / "repository", write_model(tmp_path / "model"))


@pytest.mark.slow
def test_a_verbose_rehearsal_under_stress_is_healthy_to_its_end(repository, monkeypatch):
    usual = serve.rehearsal_command

    def verbose(*arguments):
        command = usual(*arguments)
        return replace(command, arguments=[*command.arguments, "--log-verbose=2"])

    monkeypatch.setattr(serve, "rehearsal_command", verbose)
    with serving(repository) as server:
        for url, protocol in ((server.http, "http"), (server.grpc, "grpc")):
            arguments = ["smoke", "--url", url, "--protocol", protocol, "--stress"]
            assert "bad-requests" in CliRunner().invoke(main, arguments).stdout
        server.process.terminate()
        server.process.wait(TIMEOUT)
        assert "Signal (15) received" in server.log.read_text()
        result = run(server.log)
    assert result.exit_code == 0, result.stdout
    assert "the server started" in result.stdout


def test_the_crash_on_a_large_form_body_names_the_content_type(repository, monkeypatch):
    usual = serve.rehearsal_command

    def with_the_default_stack(*arguments):
        """`serve` raises the limit, so that Triton does not crash."""
        command = usual(*arguments)
        return replace(command, arguments=["prlimit", f"--stack={8 * 2**20}", *command.arguments])

    monkeypatch.setattr(serve, "rehearsal_command", with_the_default_stack)
    with serving(repository) as server:
        assert results(server.log) == []
        with pytest.raises(requests.ConnectionError):
            requests.post(
                f"http://{server.http}/v2/models/ensemble/generate",
                data=json.dumps({"text_input": "a" * 5 * 2**20}),
                headers={"Content-Type": "application/x-www-form-urlencoded"},
                timeout=TIMEOUT,
            )
        server.process.wait(TIMEOUT)
        (result,) = results(server.log)
    assert (result["id"], result["status"]) == ("log-process-died", "fail")
    assert "Content-Type: application/json" in result["fix"]
