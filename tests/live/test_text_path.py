"""Both text entry points on real Triton, over an engine that says the prompt back."""

import json
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from tests.support.engines import write_engine
from tests.support.tokenizers import KINDS, SMALL_VOCABULARY, write_model
from tests.support.triton import (
    TIMEOUT,
    events_of,
    generate,
    infer,
    joined,
    open_stream,
    rendered,
    row,
    serving,
    stream,
)
from tests.support.waiting import until
from tritongen.runtime import error_codes
from tritongen.runtime.sampling_limits import NO_TOKEN_LIMIT
from tritongen.trtllm.tensors import PERF_METRICS

BLS = "tensorrt_llm_bls"
both = pytest.mark.parametrize("model", ["ensemble", BLS])
THREE_STEPS = ("ensemble", "ensemble_unary")
ENDLESS = {"text_input": "one two three ", "max_tokens": 8000, "end_id": -1}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("text")
    repository = root / "repository"

    def add(name, kind="byte_level", version="0.19.0", build=None, **options):
        build = {"max_seq_len": 8192, "max_batch_size": 64, **(build or {})}
        engine = write_engine(root / f"engine-{name}", version, SMALL_VOCABULARY, build)
        rendered(repository, write_model(root / kind, kind), engine=engine, name=name, **options)

    template = root / "chat.jinja"
    template.write_text("{{ bos_token }}{% for m in messages %}{{ m.content }}<|eot|>{% endfor %}")
    add("", chat_template=template)
    add("beams", version="0.17.0", build={"max_beam_width": 2})
    add("byte_fallback", "byte_fallback", "0.12.0", settings={"exclude_input_in_output": "false"})
    gathers = {"gather_context_logits": True, "gather_generation_logits": True}
    add("unigram", "unigram", "1.2.1", gathers, settings={"ensemble_outputs": "output_ids"})
    twins = {"engine_instance_count": "2", "ensemble_perf_metrics": "true"}
    add("twins", settings=twins)
    evicts = {"wrap_text_input": "true", "batch_scheduler_policy": "max_utilization"}
    add("wrapped", build={"max_num_tokens": 64}, settings=evicts, chat_template=template)
    add("unary", streaming=False, build={"max_seq_len": 12})
    with serving(repository) as server:
        yield server


def reply(server, model, text, **fields):
    return generate(server, model, text_input=text, **{"max_tokens": 200, **fields})


@both
def test_the_request_of_the_blank_output_report_is_accepted_as_it_stands(server, model):
    fields = {
        "bad_words": "",
        "stop_words": "",
        "pad_id": 128004,
        "end_id": 128009,
        "beam_width": 1,
    }
    text = "What is machine learning?"
    assert reply(server, model, text, **fields)["text_output"] == text


def texts_of_split_characters(seed, count):
    rng, parts = random.Random(seed), ["你好", "世界", "🙂", "   ", " ", "world", "é"]
    return ["Hello" + "".join(rng.choices(parts, k=12)) for _ in range(count)]


@both
@pytest.mark.parametrize("suffix", ["", "_byte_fallback", "_unigram"], ids=["0.19", "0.12", "1.2"])
def test_the_joined_stream_equals_the_plain_reply_with_many_at_once(server, model, suffix):
    def ask(text):
        # 17 tokens end some replies within a character.
        for fields in ({"max_tokens": 17}, {"max_tokens": 200}):
            fields |= {"text_input": text, "exclude_input_in_output": True}
            plain = generate(server, model + suffix, **fields)["text_output"]
            assert joined(stream(server, model + suffix, **fields)) == plain
        assert plain.removeprefix(" ") == text

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, texts_of_split_characters(suffix, 8)))


@both
def test_the_sequences_and_rows_of_one_request_keep_their_own_characters(server, model):
    texts = texts_of_split_characters(0, 3)
    inputs = {
        "text_input": np.array([[text.encode()] for text in texts], object),
        "max_tokens": np.full((3, 1), 200, np.int32),
        "num_return_sequences": np.full((3, 1), 2, np.int32),
        "stream": np.full((3, 1), True),
    }
    streams = defaultdict(bytes)
    for chunk in infer(server, model, inputs):
        streams[chunk["batch_index"].item(), chunk["sequence_index"].item()] += chunk[
            "text_output"
        ][0]
    assert streams == {(at, n): texts[at].encode() for at in range(3) for n in range(2)}


@pytest.mark.parametrize(("model", "asks"), [(BLS, True), ("ensemble_unigram", False)])
def test_token_ids_come_with_the_text(server, model, asks):
    events = stream(server, model, text_input="Hello big", max_tokens=9, return_output_ids=asks)
    ids = np.hstack([event.get("output_ids", []) for event in events]).astype(int).tolist()
    assert KINDS["byte_level" if asks else "unigram"]().decode(ids) == "Hello big"
    assert "ensemble_outputs" in reply(server, "ensemble", "Hi", return_output_ids=True)["error"]


@pytest.mark.parametrize("model", ["ensemble", "ensemble_byte_fallback", "ensemble_unigram"])
def test_spaces_survive_the_ensembles_stream(server, model):
    text = "Hello big  world on the mat"
    assert joined(stream(server, model, text_input=text, max_tokens=50)).removeprefix(" ") == text


@both
def test_64_streams_at_once_neither_block_nor_cross_nor_lose_their_order(server, model):
    texts = [" ".join(str(100 * client + n) for n in range(12)) for client in range(64)]
    with ThreadPoolExecutor(64) as pool:
        streams = pool.map(lambda t: stream(server, model, text_input=t, max_tokens=99), texts)
    assert list(map(joined, streams)) == texts


@both
def test_a_short_request_is_answered_while_an_endless_one_runs(server, model):
    with open_stream(server, BLS, **ENDLESS) as endless:
        lines = endless.iter_lines()
        next(lines)
        assert reply(server, model, "Hello")["text_output"] == "Hello"
        assert b"finish_reason" not in next(lines)


@both
def test_a_second_end_token_ends_the_reply_unseen(server, model):
    assert reply(server, model, "Hello<|eot|> world")["text_output"] == "Hello"
    assert joined(stream(server, model, text_input="Hello<|eot|> world", max_tokens=9)) == "Hello"


@both
def test_a_clients_end_id_is_honoured(server, model):
    end_id = KINDS["byte_level"]().token_to_id("Ġbig")
    assert reply(server, model, "Hello big world", end_id=end_id)["text_output"] == "Hello"


@pytest.mark.parametrize("text", ["one User two", "one\nUser two"])
def test_the_ensemble_matches_words_with_and_without_a_leading_space(server, text):
    assert reply(server, "ensemble", text, stop_words="User")["text_output"] == text[:8]
    assert "User" not in reply(server, "ensemble", text, bad_words="User")["text_output"]


@pytest.mark.parametrize("model", [BLS, f"{BLS}_unary"])
@pytest.mark.parametrize(("stop", "expected"), [("User", "one "), ("ser t", "one U"), ("o", "")])
def test_the_bls_leaves_out_a_stop_word_however_it_was_tokenised(server, model, stop, expected):
    answer = reply(server, model, "one User two", stop_words=["END", stop])
    assert (answer["text_output"], answer["finish_reason"]) == (expected, "stop")


@pytest.mark.parametrize("model", [BLS, f"{BLS}_unary"])
def test_a_stop_word_that_begins_in_the_prompt_does_not_count(server, model):
    assert reply(server, model, "!one?", stop_words="?!")["text_output"] == "!one?"


@pytest.mark.parametrize(
    ("model", "max_tokens", "reason"),
    [(BLS, 9, "stop"), (BLS, 2, "length"), (f"{BLS}_unary", 99, "length")],
)
def test_finish_reason_tells_an_end_from_a_limit(server, model, max_tokens, reason):
    text = "one two three the cat sat on mat"
    assert reply(server, model, text, max_tokens=max_tokens)["finish_reason"] == reason


def engine_steps_once_idle(server):
    """The marks that endless jobs have left, once none has come for a while."""
    marks, seen = server.log.with_name("steps"), -1
    marks.touch()
    while seen != (seen := marks.stat().st_size):
        time.sleep(0.4)
    return seen


@pytest.mark.parametrize(
    "how", ["stop word", "two instances", "disconnect", "disconnect before any reply"]
)
def test_the_engine_itself_stops(server, how):
    before = engine_steps_once_idle(server)
    if how in ("stop word", "two instances"):
        model = BLS if how == "stop word" else f"{BLS}_twins"
        assert joined(stream(server, model, **ENDLESS, stop_words="ree on")) == "one two th"
    elif how == "disconnect":
        with open_stream(server, BLS, **ENDLESS) as response:
            next(response.iter_lines())
    else:
        from tritonclient import grpc, utils

        with grpc.InferenceServerClient(server.grpc) as client:
            inputs = [
                grpc.InferInput(
                    n, [1, 1], utils.np_to_triton_dtype(row(v).dtype)
                ).set_data_from_numpy(row(v))
                for n, v in ENDLESS.items()
            ]
            client.start_stream(lambda result, error: None)
            client.async_stream_infer(BLS, inputs)
            until(lambda: server.log.with_name("steps").stat().st_size != before)
            client.stop_stream(cancel_requests=True)
    assert 0 < engine_steps_once_idle(server) - before < ENDLESS["max_tokens"] / 2


@both
def test_a_bad_request_fails_alone_and_says_why(server, model):
    cases = {
        "not valid UTF-8": (b"\xff", 5),
        "text_input is empty": (b"", 5),
        "exceeds maximum input length": (b"x" * 9000, 5),
        "max_tokens must be positive": (b"x", -1),
        "Hello": (b"Hello", 5),
    }

    def send(expected):
        text, max_tokens = cases[expected]
        [answer] = infer(server, model, {"text_input": row(text), "max_tokens": row(max_tokens)})
        assert isinstance(answer, dict) == (expected == "Hello")
        return expected in str(answer)

    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(send, list(cases) * 6))


@both
def test_a_request_without_max_tokens_runs_until_the_model_ends(server, model):
    assert generate(server, model, text_input="Hello big")["text_output"] == "Hello big"


@both
def test_a_batch_of_prompts_gives_one_tagged_reply_each(server, model):
    texts = [b"one", b"Hello big world", b"the cat"]
    inputs = {
        "text_input": np.array(texts, object).reshape(3, 1),
        "max_tokens": np.full((3, 1), 9, np.int32),
    }
    answers = {a["batch_index"].item(): a["text_output"][0] for a in infer(server, model, inputs)}
    assert answers == dict(enumerate(texts))
    assert "Batch size > 1 requires" in infer(server, f"{model}_unary", inputs)[0]


@both
def test_beams_sequences_sampling_and_log_probs_work(server, model):
    beams = reply(server, f"{model}_beams", "Hello big", beam_width=2, return_log_probs=True)
    assert beams["text_output"][0] == "Hello big" != beams["text_output"][1]
    assert 0 > beams["cum_log_probs"][0] > beams["cum_log_probs"][1]
    hot = {"top_p": 1.0, "temperature": 9.0, "max_tokens": 8}
    sampled = [reply(server, model, "Hello", seed=s, **hot)["text_output"] for s in (1, 1, 2)]
    assert sampled[0] == sampled[1] != sampled[2]
    hot.pop("top_p")
    assert reply(server, model, "Hello", seed=1, **hot)["text_output"] == sampled[0]
    assert len({reply(server, model, "Hello", **hot)["text_output"] for _ in range(3)}) == 3
    several = stream(server, model, text_input="one", num_return_sequences=2, stream=False, **hot)
    assert sorted(event["sequence_index"] for event in several) == [0, 1]
    assert several[0]["text_output"] != several[1]["text_output"]


@both
def test_a_request_of_another_width_waits_for_a_beam_search_and_does_not_end_it(server, model):
    def ask(width):
        fields = {"end_id": -1, "max_tokens": 1001 if width == 2 else 2, "beam_width": width}
        return reply(server, f"{model}_beams", "Hello big", **fields)

    before = engine_steps_once_idle(server)
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(ask, 2)
        until(lambda: server.log.with_name("steps").stat().st_size != before)
        assert ask(1)["text_output"] == "Hello big"
    assert len(search.result()["text_output"]) == 2


def test_one_request_leaves_half_of_the_engines_batch_to_others(server):
    assert (
        "at most 32 sequences" in reply(server, "ensemble", "Hi", num_return_sequences=33)["error"]
    )
    with open_stream(server, BLS, **ENDLESS, num_return_sequences=128) as greedy:
        events, begun = events_of(greedy), set()
        while len(begun) < 32:
            begun.add(next(events)["sequence_index"])
        assert reply(server, BLS, "Hello")["text_output"] == "Hello"
        assert begun | {next(events)["sequence_index"] for _ in range(64)} == set(range(32))
    answers = stream(
        server, BLS, text_input="Hi", max_tokens=9, num_return_sequences=70, stream=False
    )
    assert sorted(answer["sequence_index"] for answer in answers) == list(range(70))


@both
@pytest.mark.parametrize("suffix", ["", "_byte_fallback", "_unigram"], ids=["0.19", "0.12", "1.2"])
def test_both_spellings_of_the_renamed_inputs_take_effect_on_every_release(server, model, suffix):
    def text(**fields):
        return reply(server, model + suffix, "Hello", max_tokens=6, **fields)["text_output"]

    hot = {"top_p": 1.0, "temperature": 9.0}
    assert text(seed=5, **hot) == text(random_seed=5, **hot) != text(**hot)
    assert text(min_tokens=4) == text(min_length=4) != text()


@both
@pytest.mark.parametrize("suffix", ["", "_byte_fallback", "_unigram"], ids=["0.19", "0.12", "1.2"])
def test_what_stock_clients_send_is_accepted_on_every_release(server, model, suffix):
    common = {"text_input": row("Hello big"), "max_tokens": row(9), "stream": row(True)}
    openai_frontend = {
        **dict.fromkeys(["return_num_input_tokens", "return_num_output_tokens"], row(True)),
        **dict.fromkeys(["frequency_penalty", "presence_penalty"], row(0.0)),
        "temperature": row(0.1),
        "top_p": row(1.0),
        "seed": row(1, np.uint64),
        "stop_words": row(["END"], object),
    }
    genai_perf = {"exclude_input_in_output": row(True), "min_length": row(1)}
    example_client = {
        "beam_width": row(1),
        "temperature": row(0.1),
        "num_return_sequences": row(1),
        "exclude_input_in_output": row(False),
        "return_context_logits": row(False),
        "return_generation_logits": row(False),
    }
    for fields in (openai_frontend, genai_perf, example_client):
        chunks = infer(server, model + suffix, common | fields)
        assert {chunk["text_output"].shape for chunk in chunks} == {(1,)}
        assert b"".join(chunk["text_output"][0] for chunk in chunks).strip() == b"Hello big"


@pytest.mark.parametrize("model", ["ensemble_unigram", BLS])
def test_token_counts_add_up_over_a_stream(server, model):
    counts = {"return_num_input_tokens": True, "return_num_output_tokens": True}
    events = stream(server, model, text_input="Hello big world", max_tokens=9, **counts)
    assert events[0]["num_input_tokens"] == 4
    assert sum(event["num_output_tokens"] for event in events) == 3


@both
def test_the_prompt_is_echoed_only_when_asked(server, model):
    asked = reply(server, model, "Hello big", exclude_input_in_output=False)
    assert asked["text_output"] == "Hello bigHello big"
    by_default = reply(server, f"{model}_byte_fallback", "Hello big")
    assert by_default["text_output"] == "Hello big Hello big"


@both
def test_logits_come_from_an_engine_that_gathers_them(server, model):
    wanted = dict.fromkeys(["return_context_logits", "return_generation_logits"], row(True))
    inputs = {"text_input": row("Hello big"), "max_tokens": row(2), **wanted}
    [answer] = infer(server, f"{model}_unigram", inputs)
    assert answer["context_logits"].shape == (1, 3, 512)
    assert answer["generation_logits"].shape == (1, 1, 2, 512)


def test_the_ensemble_says_where_to_get_performance_metrics(server):
    assert (
        "ask tensorrt_llm_bls" in reply(server, "ensemble", "Hi", return_perf_metrics=True)["error"]
    )
    assert reply(server, "ensemble", "Hi", return_perf_metrics=False)["text_output"] == "Hi"


@pytest.mark.parametrize("model", ["ensemble_twins", BLS])
def test_performance_metrics_come_complete(server, model):
    answer = reply(server, model, "Hello big", return_perf_metrics=True)
    assert {tensor.name for tensor in PERF_METRICS} <= answer.keys()
    assert answer["arrival_time_ns"] < answer["first_token_time_ns"] < answer["last_token_time_ns"]


@both
def test_an_older_release_gives_its_cache_statistics_under_their_own_flag(server, model):
    answer = reply(server, f"{model}_beams", "Hi", return_kv_cache_reuse_stats=True)
    assert "kv_cache_reused_blocks" in answer.keys() - reply(server, f"{model}_beams", "Hi").keys()


@both
def test_a_control_token_in_a_message_does_not_end_the_turn(server, model):
    text = "Hello<|eot|> 你好"
    messages = json.dumps([{"role": "user", "content": text}, {"role": "user", "content": "two"}])
    assert generate(server, model, messages=messages, max_tokens=99)["text_output"] == text
    assert (
        "no chat template"
        in generate(server, f"{model}_unary", messages=messages, max_tokens=9)["error"]
    )


@both
def test_text_input_is_a_user_message_only_where_it_is_wrapped(server, model):
    text = "Hello<|eot|> world"
    assert reply(server, f"{model}_wrapped", text)["text_output"] == text
    assert reply(server, f"{model}_wrapped", text, raw_text=True)["text_output"] == "Hello"


@both
def test_under_max_utilization_only_a_stream_must_fit_the_prompt_limit(server, model):
    fields = {"text_input": "Hello big", "raw_text": True, "stop_words": "END"}
    assert joined(stream(server, f"{model}_wrapped", **fields, max_tokens=62)) == "Hello big"
    [refusal] = stream(server, f"{model}_wrapped", **fields, max_tokens=63)
    assert "at most 65 tokens" in refusal["error"]
    assert (
        generate(server, f"{model}_wrapped", **fields, max_tokens=63)["text_output"] == "Hello big"
    )


@pytest.mark.parametrize(("suffix", "tokens"), [("_unary", 9), ("_wrapped", 62)])
@pytest.mark.parametrize("limit", [2**31 - 1, NO_TOKEN_LIMIT], ids=["documented", "the gateway's"])
def test_with_no_token_limit_the_reply_fills_the_engines_room(server, suffix, tokens, limit):
    fields = {"text_input": "Hello big", "raw_text": True, "end_id": -1, "max_tokens": limit}
    fields |= {"return_num_output_tokens": True, "stream": suffix == "_wrapped"}
    events = stream(server, BLS + suffix, **fields)
    assert sum(event["num_output_tokens"] for event in events) == tokens
    assert events[-1]["finish_reason"] == "length"


@pytest.mark.parametrize("streams", [False, True])
def test_token_log_probs_cover_the_text_and_not_the_stop_word(server, streams):
    fields = {"text_input": "Hello 你 big world", "max_tokens": 20, "stop_words": " world"}
    events = stream(server, BLS, **fields, stream=streams, return_token_log_probs=True)
    log = [entry for event in events for entry in json.loads(event["token_log_probs"])]
    assert (
        b"".join(bytes(entry["bytes"]) for entry in log).decode()
        == joined(events)
        == "Hello 你 big"
    )
    assert all(-1 < entry["logprob"] < 0 for entry in log)
    assert "output_log_probs" not in events[-1]


@both
def test_a_logit_bias_reaches_the_engine(server, model):
    bias = {
        "logit_bias_ids": [KINDS["byte_level"]().token_to_id("cat")],
        "logit_bias_weights": [100],
    }
    assert reply(server, model, "Hello", max_tokens=2, **bias)["text_output"] == "catcat"


@both
@pytest.mark.parametrize(
    ("suffix", "fields", "error"),
    [
        ("", {"top_p": 2}, "top_p must be at most 1, not 2"),
        ("", {"top_k": -1}, "top_k must not be negative"),
        ("", {"length_penalty": -1}, "length_penalty must not be negative"),
        ("", {"num_return_sequences": 257}, "at most 256"),
        ("", {"return_context_logits": True}, "--gather_context_logits"),
        ("_byte_fallback", {"guided_decoding_guide_type": "json"}, "needs TensorRT-LLM 0.19"),
        ("_unary", {"num_return_sequences": 2}, "and so does num_return_sequences"),
        ("_unary", {"stream": True}, "decoupled mode"),
    ],
)
def test_what_would_harm_the_engine_never_reaches_it(server, model, suffix, fields, error):
    before = engine_executions(server, suffix)
    message, code = error_codes.split(reply(server, model + suffix, "Hello", **fields)["error"])
    assert error in message
    assert code == (None if model + suffix in THREE_STEPS else error_codes.INVALID_REQUEST)
    assert engine_executions(server, suffix) == before


@both
def test_a_guide_is_enforced_by_default_and_a_misspelt_one_is_refused(server, model):
    guide = {"guided_decoding_guide": "(cat){2}"}
    answer = reply(server, model, "Hello", guided_decoding_guide_type="regex", **guide)
    assert answer["text_output"] == "catcat"
    refusal = reply(server, model, "Hello", guided_decoding_guide_type="regexp", **guide)
    assert "guided_decoding_guide_type must be one of" in refusal["error"]


SHARE = json.dumps({"type": "number", "minimum": 0, "maximum": 1})


@both
def test_a_guide_that_xgrammar_cannot_compile_fails_alone(server, model):
    guide = {"guided_decoding_guide_type": "regex", "guided_decoding_guide": "(|a)b"}
    with open_stream(server, BLS, **ENDLESS) as other:
        events = events_of(other)
        next(events)
        assert "cannot be compiled as a regex" in reply(server, model, "ab", **guide)["error"]
        assert all("text_output" in next(events) for _ in range(50))


def test_a_reply_that_breaks_its_schema_is_an_error(server):
    guide = {"guided_decoding_guide_type": "json_schema", "guided_decoding_guide": SHARE}
    assert reply(server, BLS, "0.5", **guide)["text_output"] == "0.5"
    *_, last = stream(server, BLS, text_input="1.5", max_tokens=9, **guide)
    assert last["error"].endswith("1.5 is greater than the maximum of 1 [invalid_output]")
    assert reply(server, BLS, "1.5", max_tokens=2, **guide)["finish_reason"] == "length"
    assert "ask tensorrt_llm_bls" in reply(server, "ensemble", "1.5", **guide)["error"]


def test_failures_are_counted_and_logged_without_the_clients_text(server):
    def count():
        lines = requests.get(f"http://{server.metrics}/metrics", timeout=TIMEOUT).text.splitlines()
        name = f'tritongen_request_failures_total{{code="prompt_too_long",model="{BLS}_twins"}}'
        return next(int(line.split()[-1]) for line in lines if line.startswith(name))

    assert count() == 0
    for _ in range(3):
        infer(
            server,
            f"{BLS}_twins",
            {"text_input": row("secret" * 2000), "max_tokens": row(1)},
            None,
            "r7",
        )
    until(lambda: count() == 3)
    until(lambda: "request 'r7' ended with prompt_too_long" in server.log.read_text())
    assert "secret" not in server.log.read_text()


def engine_executions(server, suffix=""):
    url = f"http://{server.http}/v2/models/tensorrt_llm{suffix}/stats"
    [statistics] = requests.get(url, timeout=TIMEOUT).json()["model_stats"]
    return sum(statistics["inference_stats"][end]["count"] for end in ("success", "fail"))


def test_no_stop_is_sent_for_a_request_that_has_ended(server):
    engine_steps_once_idle(server)
    before = engine_executions(server)
    for _ in range(10):
        events = stream(server, BLS, text_input="one User two", max_tokens=9, stop_words="User")
        assert joined(events) == "one "
    engine_steps_once_idle(server)
    assert engine_executions(server) - before == 10


def test_the_last_of_thousands_of_stop_words_ends_a_stream(server):
    words = [*(f"w{n}" for n in range(4095)), "User"]
    events = stream(server, BLS, text_input="one User two", max_tokens=9, stop_words=words)
    assert (joined(events), events[-1]["finish_reason"]) == ("one ", "stop")


def test_a_batch_may_mix_streams_only_on_the_bls(server):
    inputs = {
        "text_input": np.array([[b"one"], [b"two"]], object),
        "max_tokens": np.full((2, 1), 9, np.int32),
        "stream": np.array([[True], [False]]),
    }
    assert "stream must be the same" in infer(server, "ensemble", inputs)[0]
    assert sum("finish_reason" in answer for answer in infer(server, BLS, inputs)) == 2


def test_an_over_long_prompt_has_its_own_code(server):
    error = reply(server, f"{BLS}_unary", "x" * 20)["error"]
    assert error == "Prompt length (21) exceeds maximum input length (11). [prompt_too_long]"


def test_a_stop_request_ends_the_generation_of_the_same_id(server):
    required = {"input_ids": row([9]), "input_lengths": row(1), "request_output_len": row(8000)}
    before = engine_steps_once_idle(server)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(infer, server, "tensorrt_llm", required, request_id="mine")
        until(lambda: server.log.with_name("steps").stat().st_size != before)
        assert infer(
            server, "tensorrt_llm", {**required, "stop": row(True)}, request_id="mine"
        ) == [{}]
    assert 0 < running.result()[0]["sequence_length"].item() < 4000
