"""Servers of their own: launched by smoke, failing to load, and dying outright."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tests.smoke.fault_server import HERE, FaultServer, failures, render_llama, told
from tests.support.triton import LLAMA, rendered, serving
from tritongen.serve import server
from tritongen.serve.gateway import gateway
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.probes import GENTLE, HARSH
from tritongen.smoke.run import run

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


def test_launch_starts_triton_overlaps_the_probes_and_shows_the_text(smoke, repository, scripted):
    result = smoke("--launch", repository, "--rehearse")
    assert result.exit_code == 0
    assert "June, July, August" in result.stdout
    assert "malformed requests" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("PASS")
    in_order = [
        probe.id
        for probe in GENTLE + HARSH
        if "text" in probe.kinds
        and (all(need.is_listed for need in probe.needs) or probe.id == "context")
    ]
    listed = re.findall(r"(?m)^  (?:pass|warn|skip)  (\S+)", result.stdout)
    assert listed == ["ready", *[*in_order, "alive"] * 2]
    steps = result.stderr.splitlines()
    assert steps.index("tensorrt_llm_bls: characters") < steps.index("ensemble: long-prompt")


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


@pytest.mark.slow
def test_a_launched_server_is_reached_through_the_gateway_if_asked(repository, scripted):
    options = SmokeOptions(launch=repository, rehearse=True, protocol="openai", only=["usage"])
    records = run(options).records
    assert [r["status"] for r in records if r["id"] == "usage"] == ["pass", "pass"]


@pytest.mark.slow
def test_real_weights_with_tools_and_an_adapter_pass_through_the_gateway(tmp_path):
    from tests.live.test_weights import write_adapter

    adapter = write_adapter(tmp_path / "sql", LLAMA, 1, r=2, target_modules=["q_proj"])
    options = {"adapters": {"sql": Path(adapter)}, "chat_template": HERE / "tools_template.jinja"}
    repository = rendered(tmp_path / "repository", LLAMA, runtime="pytorch", **options)
    with (
        serving(repository, backend=None) as running,
        gateway("127.0.0.1", 0) as front,
        front.serving(running.grpc) as url,
    ):
        runs = [
            SmokeOptions(address, only=["tools", "adapters"], models=models, timeout=300)
            for address, models in (
                (f"{url.removesuffix('/v1')}/v1", []),
                (running.http, ["ensemble"]),
            )
        ]
        records = [record for options in runs for record in run(options).records]
    assert [told(record) for record in records if record["status"] in ("fail", "warn")] == []
    passes = [record["id"] for record in records if record["status"] == "pass"]
    assert (passes.count("tools"), passes.count("adapters")) == (1, 3)
