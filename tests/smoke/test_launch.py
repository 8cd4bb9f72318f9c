"""Servers of their own: launched by smoke, failing to load, and dying outright."""

import json
from dataclasses import replace

import pytest

from tests.smoke.fault_server import HERE, FaultServer, failures, render_llama
from tests.support.triton import serving
from tritongen.serve import server

BROKEN = "raise RuntimeError('Assertion failed: Failed to deserialize cuda engine')\n"


@pytest.fixture
def repository(tmp_path):
    repository = render_llama(tmp_path)
    FaultServer(repository, None).plant()
    return repository


@pytest.fixture
def scripted(monkeypatch):
    """`--rehearse` would load real weights."""
    command = server.rehearsal_command

    def with_arguments(*extra):
        def patched(launch, *rest):
            usual = command(replace(launch, backend=HERE / "backend.py"), *rest)
            return replace(usual, arguments=[*usual.arguments, *extra])

        monkeypatch.setattr(server, "rehearsal_command", patched)

    with_arguments()
    return with_arguments


def test_launch_starts_triton_stresses_it_and_shows_the_text(smoke, repository, scripted):
    result = smoke("--launch", repository, "--rehearse")
    assert result.exit_code == 0
    assert "June, July, August" in result.stdout
    assert "malformed requests" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("PASS")


def test_a_launch_that_fails_to_load_is_a_result_with_its_cause(smoke, repository, scripted):
    (repository / "postprocessing/1/model.py").write_text(BROKEN)
    result = smoke("--launch", repository, "--rehearse", "--format", "json")
    (record,) = json.loads(result.stdout)["results"]
    assert (result.exit_code, record["id"], record["status"]) == (1, "ready", "fail")
    assert "Failed to deserialize" in record["message"]


def test_a_failed_model_fails_a_running_server_and_so_does_its_crash(repository, scripted):
    (repository / "tensorrt_llm_bls/1/model.py").write_text(BROKEN)
    scripted("--exit-on-error=false", "--strict-readiness=false")
    with serving(repository) as running:
        fault_server = FaultServer(repository, running)
        for protocol in ("http", "grpc"):
            records = fault_server.smoke(only=["blank"], protocol=protocol, server_log=running.log)
            assert "failed to load" in failures(records)["ready"]
            assert records["blank"]["status"] == "pass"
            assert "deserialize" in records["server-log"]["cause"]

        fault_server.plant("Triton itself dies")
        records = fault_server.smoke("ensemble")
    assert "the connection dropped" in failures(records)["bad-words"]
    assert '"bad_words"' in failures(records)["alive"]
    assert records["stream"]["status"] == "skip"
