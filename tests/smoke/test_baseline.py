"""--save-baseline and --baseline."""

import json
from pathlib import Path

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import failures
from tests.smoke.faults import OPENAI
from tritongen.smoke.analysis import agreement
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.run import run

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
    assert (record["status"], record["agreement"], record["measured_on"]) == ("pass", 1, "tokens")
    assert "8 of 8 answers" in record["message"]
    assert record["positions"] >= 700
    assert 0.99 < record["agreement_interval"][0] < record["agreement_interval"][1] == 1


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
    rate = records["baseline"]["word_error_rate"]
    assert rate > 0.25
    assert records["baseline"]["agreement"] == pytest.approx(max(0, 1 - rate))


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


@pytest.fixture(scope="module")
def reference(shared_fault_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "baseline.json"
    shared_fault_server.plant()
    shared_fault_server.smoke("ensemble", save_baseline=path, **ONLY)
    return path


@pytest.mark.parametrize(
    ("every", "least", "status"),
    [
        (16, None, "pass"),
        (5, None, "warn"),
        (3, None, "fail"),
        (3, 0.6, "pass"),
        (16, 0.99, "fail"),
    ],
)
def test_agreement_is_the_share_of_positions_with_the_same_token(
    fault_server, reference, every, least, status
):
    fault_server.plant(f"one position in {every} differs")
    record = fault_server.smoke("ensemble", baseline=reference, min_agreement=least, **ONLY)[
        "baseline"
    ]
    assert record["status"] == status
    assert record["agreement"] == pytest.approx(1 - 1 / every, abs=0.02)
    assert len(record["worst_prompts"]) == 3
    assert record["log_prob_change"] < 0.01


@pytest.mark.slow
def test_the_requests_to_a_candidate_that_never_agrees_are_bounded(fault_server, reference):
    fault_server.plant("one position in 1 differs")
    record = fault_server.smoke("ensemble", baseline=reference, **ONLY)["baseline"]
    assert (record["agreement"], record["positions"]) == (0, 24 * agreement.MOST_DISAGREEMENTS)
    assert (fault_server.repository / "ledger.txt").read_text().count("\n") < 480


@pytest.mark.parametrize(("fault", "status"), [("", "pass"), ("one position in 3 differs", "fail")])
def test_a_baseline_from_triton_judges_an_openai_server_on_text(
    fault_server, reference, fault, status
):
    fault_server.plant(fault)
    options = SmokeOptions(f"{fault_server.openai}/v1", models=[OPENAI], baseline=reference, **ONLY)
    record, on_chat = (r for r in run(options).records if r["id"] == "baseline")
    assert (record["status"], record["measured_on"], on_chat["status"]) == (status, "text", "skip")
    assert "measured on text" in record["message"]


def test_a_baseline_from_an_openai_server_judges_triton(fault_server, saved):
    record = fault_server.smoke("ensemble", baseline=saved(OPENAI), **ONLY)["baseline"]
    assert (record["status"], record["agreement"], record["measured_on"]) == ("pass", 1, "text")


def test_the_interval_is_wilsons():
    assert agreement.interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_a_line_for_agreement_is_refused_where_none_is_measured(smoke, tmp_path):
    path = Path(__file__).with_name("released") / "baseline-text.json"
    result = smoke("--launch", tmp_path, "--baseline", path, "--min-agreement", 0.9)
    assert (result.exit_code, "version 1" in result.stderr) == (2, True)
