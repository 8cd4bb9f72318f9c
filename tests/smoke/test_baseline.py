"""--save-baseline and --baseline."""

import json
from pathlib import Path

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import failures

ONLY = {"only": ["generate"]}


@pytest.fixture
def saved(fault_server, tmp_path):
    def save(model="ensemble", network="scripted", **options):
        fault_server.plant(network=network)
        path = tmp_path / "baseline.json"
        assert failures(fault_server.smoke(model, save_baseline=path, **ONLY, **options)) == {}
        return path

    return save


def test_a_server_agrees_with_its_own_baseline_under_another_name(fault_server, saved):
    path = saved(prompts=["x🦊猫x🦊"])
    record = fault_server.smoke("ensemble_echo", baseline=path, **ONLY)["baseline"]
    assert (record["status"], record["message"][:6]) == ("pass", "8 of 8")


@pytest.mark.parametrize("model", ["ensemble", "ensemble_echo"])
def test_a_candidate_that_goes_its_own_way_fails_at_that_token(fault_server, saved, model):
    path = saved(model)
    fault_server.plant("a run of one character")
    assert (
        "diverges at token 4"
        in failures(fault_server.smoke(model, baseline=path, **ONLY))["baseline"]
    )


def test_without_tokens_the_words_are_compared(fault_server, saved):
    path = saved()
    fault_server.plant("a run of one character")
    with proxies.gateway(fault_server.server.http, lambda path: path.endswith("/generate")) as url:
        records = fault_server.smoke("ensemble", url=url, baseline=path, **ONLY)
    assert "diverges at word" in failures(records)["baseline"]


@pytest.mark.slow
def test_real_weights_pass_with_noise_and_fail_when_rounded_to_3_bits(fault_server, saved):
    path = saved("ensemble_t5", "float32")
    fault_server.plant(network="float32", noise=0.15)
    record = fault_server.smoke("ensemble_t5", baseline=path, **ONLY)["baseline"]
    assert record["status"] != "fail"
    fault_server.plant(network="int3")
    assert fault_server.smoke("ensemble_t5", baseline=path, **ONLY)["baseline"]["status"] == "fail"


def test_transcripts_are_compared_too(fault_server, saved):
    path = saved("ensemble_speech", "float32")
    assert (
        fault_server.smoke("ensemble_speech", baseline=path, **ONLY)["baseline"]["status"] == "pass"
    )
    fault_server.plant("known fault 3 in Whisper", "float32")
    records = fault_server.smoke("ensemble_speech", baseline=path, **ONLY)
    assert "market.flac diverges at word" in failures(records)["baseline"]


def test_a_baseline_of_another_kind_of_model_is_no_pass(fault_server, saved):
    path = saved("ensemble_speech", "float32")
    fault_server.plant()
    assert (
        "nothing to test"
        in failures(fault_server.smoke("ensemble", baseline=path, **ONLY))["baseline"]
    )


def test_a_failed_run_does_not_replace_a_baseline(fault_server, saved):
    path = saved()
    before = path.read_bytes()
    fault_server.plant("fluent nonsense")
    records = fault_server.smoke("ensemble", save_baseline=path, only=["known-answers"])
    assert "not written" in records["save-baseline"]["message"]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ({"models": {}}, "version is missing"),
        ({"version": 3}, "format version 3 is unknown"),
        ({"version": 1, "results": []}, "as a baseline: models is missing"),
        ({"version": 1, "models": {"a": [{"prompt": "b"}]}}, "text is missing"),
        ({"version": 1, "models": {"a": [{"clip": "b", "text": 3}]}}, "text takes one value"),
    ],
)
def test_a_damaged_baseline_is_refused(smoke, tmp_path, document, says):
    (tmp_path / "b.json").write_text(json.dumps(document))
    result = smoke("--launch", tmp_path, "--baseline", tmp_path / "b.json")
    assert result.exit_code == 2
    assert says in result.stderr


@pytest.mark.parametrize(
    ("name", "model", "network", "fault"),
    [
        ("text", "ensemble", "scripted", "a run of one character"),
        ("speech", "ensemble_speech", "float32", "known fault 3 in Whisper"),
    ],
)
def test_a_baseline_of_the_first_release_is_judged_as_it_was(
    fault_server, name, model, network, fault
):
    path = Path(__file__).with_name("released") / f"baseline-{name}.json"
    for planted, status in (("", "pass"), (fault, "fail")):
        fault_server.plant(planted, network)
        assert fault_server.smoke(model, baseline=path, **ONLY)["baseline"]["status"] == status
