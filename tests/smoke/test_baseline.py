"""--save-baseline and --baseline."""

import json

import pytest

from tests.smoke import proxies
from tests.smoke.stage import failures

ONLY = {"only": ["generate"]}


@pytest.fixture
def saved(stage, tmp_path):
    def save(model="ensemble", network="scripted", **options):
        stage.plant(network=network)
        path = tmp_path / "baseline.json"
        assert failures(stage.smoke(model, save_baseline=path, **ONLY, **options)) == {}
        return path

    return save


def test_a_server_agrees_with_its_own_baseline_under_another_name(stage, saved):
    path = saved(prompts=["x🦊猫x🦊"])
    record = stage.smoke("ensemble_echo", baseline=path, **ONLY)["baseline"]
    assert (record["status"], record["message"][:6]) == ("pass", "8 of 8")


@pytest.mark.parametrize("model", ["ensemble", "ensemble_echo"])
def test_a_candidate_that_goes_its_own_way_fails_at_that_token(stage, saved, model):
    path = saved(model)
    stage.plant("a run of one character")
    assert "parts at token 4" in failures(stage.smoke(model, baseline=path, **ONLY))["baseline"]


def test_without_tokens_the_words_are_compared(stage, saved):
    path = saved()
    stage.plant("a run of one character")
    with proxies.gateway(stage.server.http, lambda path: path.endswith("/generate")) as url:
        records = stage.smoke("ensemble", url=url, baseline=path, **ONLY)
    assert "parts at word" in failures(records)["baseline"]


@pytest.mark.slow
def test_real_weights_pass_with_noise_and_fail_when_rounded_to_3_bits(stage, saved):
    path = saved("ensemble_t5", "float32")
    stage.plant(network="float32", noise=0.15)
    record = stage.smoke("ensemble_t5", baseline=path, **ONLY)["baseline"]
    assert record["status"] != "fail"
    stage.plant(network="int3")
    assert stage.smoke("ensemble_t5", baseline=path, **ONLY)["baseline"]["status"] == "fail"


def test_transcripts_are_compared_too(stage, saved):
    path = saved("ensemble_speech", "float32")
    assert stage.smoke("ensemble_speech", baseline=path, **ONLY)["baseline"]["status"] == "pass"
    stage.plant("known fault 3 in Whisper", "float32")
    records = stage.smoke("ensemble_speech", baseline=path, **ONLY)
    assert "market.flac parts at word" in failures(records)["baseline"]


def test_a_baseline_of_another_kind_of_model_is_no_pass(stage, saved):
    path = saved("ensemble_speech", "float32")
    stage.plant()
    assert "nothing to test" in failures(stage.smoke("ensemble", baseline=path, **ONLY))["baseline"]


def test_a_failed_run_does_not_replace_a_baseline(stage, saved):
    path = saved()
    before = path.read_bytes()
    stage.plant("fluent nonsense")
    records = stage.smoke("ensemble", save_baseline=path, only=["known-answers"])
    assert "not written" in records["save-baseline"]["message"]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("document", "says"),
    [
        ({"models": {}}, "has no version"),
        ({"version": 2}, "has version 2"),
        ({"version": 1, "results": []}, "is no baseline"),
        ({"version": 1, "models": {"a": [{"prompt": "b"}]}}, "'text' is missing"),
        ({"version": 1, "models": {"a": [{"clip": "b", "text": 3}]}}, "wrong type"),
    ],
)
def test_a_damaged_baseline_is_refused(smoke, tmp_path, document, says):
    (tmp_path / "b.json").write_text(json.dumps(document))
    result = smoke("--launch", tmp_path, "--baseline", tmp_path / "b.json")
    assert result.exit_code == 2
    assert says in result.stderr
