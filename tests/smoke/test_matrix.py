"""Every planted fault is caught, and no healthy server is failed, on real Triton.

For speed, a fault meets only the probe meant for it. scripts/smoke_matrix.py runs them all.
"""

import re

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import failures, told
from tests.smoke.faults import FAULTS
from tests.support.triton import LLAMA
from tritongen.smoke.probes import GENTLE, HARSH, IDS

TEXT_PROBES = {
    probe.id
    for probe in GENTLE + HARSH
    if "text" in probe.kinds and all(need.is_listed for need in probe.needs)
}
SPEECH_PROBES = {probe.id for probe in GENTLE + HARSH if "speech" in probe.kinds}


def statuses(records, *wanted):
    return {probe for probe, record in records.items() if record["status"] in wanted}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * f.slow) for name, f in FAULTS.items()]
)
def test_a_planted_fault_is_caught_by_its_probe(fault_server, name, monkeypatch):
    fault = FAULTS[name]
    only = (fault.probe,)
    if fault.probe == "alive":
        monkeypatch.undo()
        only = ()
    record = fault_server.with_fault(name, only=only)[fault.probe]
    assert record["status"] == fault.status, told(record)
    assert re.search(fault.says, told(record))
    assert record["cause"]
    assert all(e["request"] and e["reply"] and e["curl"] for e in record["evidence"])
    assert record["evidence"]


def test_the_matrix_makes_every_built_in_probe_fire():
    with_tests_of_their_own = {"ready", "cases", "baseline", "tools", "adapters", "context"}
    assert {fault.probe for fault in FAULTS.values()} == IDS - with_tests_of_their_own


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_healthy_model_passes_every_probe_with_none_skipped(fault_server, protocol):
    records = fault_server.smoke(
        "tensorrt_llm_bls_beams", stress=True, protocol=protocol, hf_model=LLAMA
    )
    assert statuses(records, "pass") == TEXT_PROBES - {"naive-client"} | {
        "ready",
        "alive",
        "context",
    }
    assert statuses(records, "warn") == {"naive-client"}


@pytest.mark.parametrize(
    ("model", "warned"),
    [
        ("ensemble", set()),
        ("ensemble_echo", {"echo"}),
        ("ensemble_whole", set()),
        ("tensorrt_llm_bls_whole", set()),
        ("ensemble_tiny", {"long-prompt"}),
    ],
)
def test_healthy_deployments_survive_stress_without_a_failure(fault_server, model, warned):
    records = fault_server.smoke(model, stress=True)
    assert failures(records) == {}
    assert statuses(records, "warn") == {"naive-client", *warned}
    assert {"long-prompt", "cache-drift"}.isdisjoint(statuses(records, "skip"))


@pytest.mark.parametrize("control", ["logit noise", "logit noise, no usable log-probs"])
def test_real_llama_with_noise_is_not_failed(fault_server, control):
    only = ("cache-drift", "end-token")
    records = fault_server.with_control(control, only=only)
    assert statuses(records, "pass") == {*only, "ready", "generate", "alive"}


def test_real_t5_is_asked_to_translate_and_passes(fault_server):
    records = fault_server.with_control("T5")
    assert statuses(records, "fail", "warn") == set()
    assert "zwei Katzen" in records["generate"]["message"]
    assert records["cache-drift"]["status"] == "pass"


def test_real_whisper_passes_every_probe_with_none_skipped(fault_server):
    records = fault_server.with_control("Whisper", stress=True)
    assert statuses(records, "pass") == SPEECH_PROBES | {"ready", "alive"}


@pytest.mark.parametrize("model", ["ensemble", "ensemble_tiny"])
def test_the_default_suite_keeps_to_its_budget_and_to_four_requests_at_once(fault_server, model):
    records = fault_server.smoke(model)
    tokens_in, tokens_out, at_once = fault_server.ledger()
    assert tokens_in <= 5000
    assert tokens_out <= 1500
    assert 1 < at_once <= 4
    assert {"beam-search", "bad-requests", "finish-reason", "template"} == statuses(records, "skip")


def test_after_a_hang_nothing_more_is_asked_of_that_engine(fault_server):
    fault_server.plant("hang")
    records = fault_server.smoke("ensemble", "tensorrt_llm_bls", timeout=0.5)
    assert "has hung behind ensemble" in records["generate"]["message"]
    assert (fault_server.repository / "ledger.txt").read_text().count("\n") == 1


def test_faults_of_batching_are_not_blamed_on_other_probes(fault_server):
    assert set(failures(fault_server.with_fault("answers cross"))) == {"concurrency"}


def test_a_bare_question_that_an_instruct_model_ignores_is_told_from_a_mute_engine(fault_server):
    record = fault_server.smoke("ensemble", prompts=["What is machine learning?"], only=["blank"])[
        "blank"
    ]
    assert record["status"] == "fail"
    assert "chat template" in record["cause"]


def test_a_deployment_that_wraps_its_prompts_passes_without_a_warning(fault_server):
    records = fault_server.smoke("ensemble_wrapped", prompts=["What is the capital of France?"])
    assert statuses(records, "fail", "warn") == set()
    assert "Paris" in records["generate"]["message"]
    assert {"messages", "naive-client", "characters"} <= statuses(records, "pass")


def test_a_wrapping_model_whose_config_is_hidden_is_asked_questions(fault_server):
    with proxies.gateway(fault_server.server.http, lambda path: path.endswith("/generate")) as url:
        records = fault_server.smoke("ensemble_wrapped", url=url)
    assert failures(records) == {}
    assert records["known-answers"]["message"].startswith("5 of 5")


def test_a_model_that_cannot_copy_is_skipped_not_failed(fault_server):
    fault_server.plant("fluent nonsense")
    records = fault_server.smoke("ensemble", only=["characters", "whole-prompt", "whole-reply"])
    assert (failures(records), records["characters"]["status"]) == ({}, "skip")


def test_a_character_that_the_model_itself_changes_is_no_failure(fault_server):
    fault_server.plant("the model writes no tab")
    record = fault_server.smoke("ensemble", only=["characters"])["characters"]
    assert (record["status"], "does not copy a tab" in record["message"]) == ("pass", True)
