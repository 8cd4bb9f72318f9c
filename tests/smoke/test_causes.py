"""A difference from the model, or from a baseline, gets its true cause."""

import re

import pytest

from tests.smoke import hooks, proxies
from tests.smoke.fault_server import told
from tests.smoke.faults import OPENAI
from tests.support.triton import LLAMA
from tritongen.smoke.options import SmokeOptions
from tritongen.smoke.prompts import TWO_WORDS, VARIED
from tritongen.smoke.run import run

ONLY = {"only": ["baseline"]}
MODEL = "tensorrt_llm_bls"


@pytest.mark.parametrize("model", ["ensemble", MODEL, "ensemble_wrapped", OPENAI])
def test_a_healthy_deployment_has_the_token_counts_of_its_model(fault_server, model):
    records = fault_server.smoke(model, only=["template"], hf_model=LLAMA)
    own = [record for probe, record in records.items() if probe.startswith("template")]
    assert {record["status"] for record in own} == {"pass"}, list(map(told, own))
    assert sum(int(record["message"].split()[0]) for record in own) == 9


@pytest.fixture(scope="module")
def baseline(shared_fault_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("causes") / "baseline.json"
    shared_fault_server.plant()
    shared_fault_server.smoke(MODEL, save_baseline=path, only=["characters"])
    return path


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("an extra BOS", "an extra BOS"),
        ("another chat template", "chat template differs"),
        ("another pre-tokenizer", "tokenizer differs"),
        ("a default penalty", "penalty on by default"),
        ("wrong after 500 tokens", "grows with the length.*RoPE"),
        ("replies end after 20 tokens", "end early.*at words of every kind"),
        ("one position in 3 differs", "other tokens are chosen. Suspect the sampler"),
    ],
)
def test_a_baseline_tells_the_causes_apart(fault_server, baseline, fault, says):
    record = fault_server.with_fault(fault, model=MODEL, baseline=baseline, **ONLY)["baseline"]
    assert record["status"] == "fail"
    assert re.search(says, told(record))


def test_nonsense_on_the_chat_route_alone_is_put_down_to_the_template(fault_server):
    def garble(body):
        for message in body.get("messages", ()):
            message["content"] = "Count: 1, 2,"

    with proxies.gateway(fault_server.openai, request=garble) as url:
        records = run(SmokeOptions(f"{url}/v1", models=[OPENAI], only=["known-answers"])).records
    (record,) = (record for record in records if record["status"] == "fail")
    assert record["cause"].startswith("Completions on the same model are right. Check the chat")


def through(fault_server, gateway, **options):
    """A run on the OpenAI routes, behind a proxy."""
    with proxies.gateway(fault_server.openai, **gateway) as url:
        return fault_server.smoke(OPENAI, url=f"{url}/v1", **options)


@pytest.fixture(scope="module")
def openai_baseline(shared_fault_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("causes") / "baseline.json"
    shared_fault_server.plant()
    shared_fault_server.smoke(OPENAI, save_baseline=path, only=["end-token"])
    return path


def lowering_log_probs(by):
    def reply(document, body):
        for choice in document.get("choices", ()):
            if shown := "prompt" in body and choice.get("logprobs"):
                shown["token_logprobs"] = [p - by(body["prompt"]) for p in shown["token_logprobs"]]

    return {"reply": reply}


@pytest.mark.parametrize(
    ("after_two_words", "says"),
    [
        (0.9, "endings, penalties, position. Suspect the weights"),
        (0.1, "by 0.10 after two words.*by 0.30 after longer.*depends on position"),
        (0.33, "Suspect the weights.*cannot rule out the RoPE settings"),
    ],
)
def test_prompts_of_two_words_tell_weights_from_position(
    fault_server, openai_baseline, after_two_words, says
):
    gateway = lowering_log_probs(lambda prompt: after_two_words if prompt in TWO_WORDS else 0.3)
    record = through(fault_server, gateway, baseline=openai_baseline, **ONLY)["baseline"]
    assert (record["status"], record["agreement"]) == ("fail", 1)
    assert re.search(says, record["cause"])


def test_log_probs_are_compared_after_a_disagreement_too(fault_server, openai_baseline):
    fault_server.plant("one position in 16 differs")
    gateway = lowering_log_probs(lambda prompt: 0 if prompt in VARIED else 0.1)
    record = through(fault_server, gateway, baseline=openai_baseline, **ONLY)["baseline"]
    assert record["status"] == "pass"
    assert 0.05 < record["log_prob_change"] < 0.1


def test_completions_that_no_longer_end_fail_against_a_baseline(fault_server, openai_baseline):
    def go_on(document, body):
        for choice in document.get("choices", ()):
            if "prompt" in body and choice["finish_reason"] == "stop":
                choice.update(text=f"{choice['text']} And more", finish_reason="length")

    options = {"baseline": openai_baseline, "only": ["end-token"]}
    records = through(fault_server, {"reply": go_on}, **options)
    assert (records["baseline"]["status"], records["baseline (chat)"]["status"]) == ("fail", "pass")
    assert records["baseline"]["cause"].startswith("Generation does not stop at the end token")
    assert "baseline shows an end token that is ignored" in records["end-token"]["cause"]


def test_a_default_stop_word_is_named(fault_server, openai_baseline):
    gateway = {"request": lambda body: body.setdefault("stop", [","])}
    record = through(fault_server, gateway, baseline=openai_baseline, **ONLY)["baseline"]
    assert 'end before ",", so that is taken for the end token, or for a stop' in record["cause"]


def test_a_penalty_that_is_proved_fails_though_agreement_is_high(fault_server, baseline):
    def penalise_the_entry_model(body):
        if body.get("text_input") in VARIED:
            body.setdefault("repetition_penalty", 50.0)

    with proxies.gateway(fault_server.server.http, request=penalise_the_entry_model) as url:
        record = fault_server.smoke(MODEL, url=url, baseline=baseline, **ONLY)["baseline"]
    assert (record["status"], record["agreement"]) == ("fail", 1)
    assert "penalty on by default" in record["cause"]


def test_a_long_prompt_that_a_penalty_spoils_is_not_put_down_to_position(fault_server):
    def penalise_long_prompts(body):
        if len(body.get("text_input", "")) > 1000:
            body.setdefault("repetition_penalty", 50.0)

    with proxies.gateway(fault_server.server.http, request=penalise_long_prompts) as url:
        records = fault_server.smoke(MODEL, url=url, only=["long-prompt", "whole-prompt"])
    for probe in ("long-prompt", "whole-prompt"):
        assert records[probe]["status"] == "fail"
        assert "penalty on by default" in records[probe]["cause"]


def in_another_template(text):
    def reply(document, body):
        if "messages" in body and "choices" in document:
            is_bare = "machine learning" in str(body["messages"])
            document["choices"][0]["message"]["content"] = "" if is_bare else text
            document["usage"]["prompt_tokens"] -= 9

    return {"reply": reply}


@pytest.mark.parametrize(
    ("text", "probe"),
    [("<|assistant|>", "blank"), ("<|assistant|> Hi", "garbage"), ("Hi", "naive-client")],
)
def test_what_a_wrong_template_does_is_put_down_to_it(fault_server, text, probe):
    records = through(fault_server, in_another_template(text), only=[probe])
    assert records[probe]["status"] == "pass"
    assert re.match("(Completions.*)?Check the chat template", records[f"{probe} (chat)"]["cause"])


def test_a_guess_gives_way_to_what_another_probe_shows(fault_server, openai_baseline):
    options = {"only": ["known-answers"], "baseline": openai_baseline}
    records = through(fault_server, in_another_template("Hi"), **options)
    cause = records["known-answers (chat)"]["cause"]
    assert cause.startswith("The probe baseline shows another chat template")
    assert records["baseline (chat)"]["cause"].startswith("The chat template differs")
    assert records["known-answers"]["status"] == "pass"


@pytest.mark.parametrize(("instead", "status"), [("€", "skip"), ("", "fail")])
def test_a_stream_with_other_whole_characters_has_not_split_any(fault_server, instead, status):
    gateway = hooks.editing_replies(
        lambda text: re.sub("[🦊猫]", instead, text), when=lambda body: body.get("stream")
    )
    with proxies.gateway(fault_server.server.http, **gateway) as url:
        record = fault_server.smoke(MODEL, url=url, only=["stream-characters"])["stream-characters"]
    assert record["status"] == status
