"""Windows, timestamps and retries, over a scripted engine and a vocabulary of a few words."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tritongen.runtime.hooks import HookError, Hooks
from tritongen.runtime.inputs import Overloaded, RequestError
from tritongen.runtime.speech.memory import MemoryBudget, request_bytes
from tritongen.runtime.speech.prompts import DecoderPrompts
from tritongen.runtime.speech.segments import Generation, segments_of
from tritongen.runtime.speech.settings import SpeechSettings
from tritongen.runtime.speech.transcription import Transcription
from tritongen.runtime.speech.transcripts import redistribute, transcript_tensors
from tritongen.runtime.speech.windows import Window, windows
from tritongen.runtime.vocabulary import Vocabulary

NAMES = "endoftext startoftranscript en de translate transcribe startofprev nospeech notimestamps"
END, START, EN, DE, _, TRANSCRIBE, _, NO_SPEECH, NO_TIMESTAMPS, ZERO = range(10, 20)
# Without a feature dtype the engine is sent the waveform, which a script can read.
SETTINGS = SpeechSettings(1520, 80, None, 14, 114, 8, {"en": EN, "de": DE}, [], [], ["seed"], 1, "")
NO_HOOKS = Hooks(Path(__file__).parent)


def prompts_for(settings=SETTINGS, hooks=NO_HOOKS):
    words = [*"abcdefghij", *(f"<|{name}|>" for name in NAMES.split())]
    merges = models.BPE({word: n for n, word in enumerate(words)}, [])
    tokenizer = Tokenizer(merges)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(words[END:])
    return DecoderPrompts(Vocabulary(Tokenizer.from_str(tokenizer.to_str())), settings, hooks)


def request_of(**fields):
    encoded = {name: v.encode() if isinstance(v, str) else v for name, v in fields.items()}
    return {name: np.array([[value]], object) for name, value in encoded.items()}


def at(seconds):
    return ZERO + round(seconds * 50)


def bursts(seconds, level=0.5):
    """Half a second of sound in every second."""
    time = np.arange(seconds * 16000) / 16000
    return (level * np.sin(3000 * time) * (time % 1 < 0.5)).astype(np.float32)


def transcribe(samples, reply, probe=lambda samples: EN, **fields):
    """The transcript, the finished work, and the engine's requests other than probes."""
    prompts, sent = prompts_for(), []

    def generate(tensors):
        heard = tensors["encoder_input_waveform"][0]
        scored = "return_log_probs" in tensors
        if tensors["decoder_input_ids"].tolist() == [[START]]:
            # The language has a probability of 0.6, and "no speech" of 0.25.
            chance = 0.6 / 0.75 if "bad_words_list" in tensors else 0.6
            return Generation([probe(heard)], [math.log(chance)] * scored)
        sent.append(tensors)
        tokens = reply(len(heard) / 16000)[: tensors["request_output_len"].item()]
        return Generation(tokens, [-token / 10 for token in tokens if scored])

    work = Transcription(prompts, prompts.prompt(request_of(**fields), 0), generate)
    with ThreadPoolExecutor(4) as pool:
        return work.run(windows([samples]), pool, 4), work, sent


@pytest.mark.parametrize("seed", range(20))
def test_malformed_timestamps_lose_no_word_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    choices = [*range(10), NO_TIMESTAMPS, *map(at, (0, 0, 1, 4.98, 9.98, 10, 29))]
    tokens = rng.choice(choices, 30).tolist()
    segments = segments_of(
        Generation(tokens), Window(160000, bursts(10)), prompts_for().control, None
    )
    assert [t for segment in segments for t in segment.tokens] == [t for t in tokens if t < END]
    assert all(10 <= segment.start < segment.end <= 20 for segment in segments)
    assert all(first.end <= second.start for first, second in pairwise(segments))


def test_a_segment_begins_where_its_sound_does():
    window = Window(0, np.pad(bursts(2), (5 * 16000, 16000)))
    [segment] = segments_of(Generation([1, at(8)]), window, prompts_for().control, None)
    assert (segment.start, segment.end) == pytest.approx((5, 6.5), abs=0.25)


@pytest.mark.parametrize("fields", [{}, {"language": "de"}])
def test_windows_without_speech_are_skipped_and_do_not_set_the_language(fields):
    samples = np.concatenate([bursts(29, 0.1), np.zeros(16000, np.float32), bursts(20)])
    transcript, work, [sent, *_] = transcribe(
        samples, lambda _: [1], lambda heard: DE if heard.max() > 0.2 else NO_SPEECH, **fields
    )
    assert (transcript.tokens, work.seconds) == ([1], 50)
    assert sent["decoder_input_ids"].tolist() == [[START, DE, TRANSCRIBE, NO_TIMESTAMPS]]


@pytest.mark.parametrize("loop", [[1, 2] * 30, [1, 2] * 99], ids=["that ends", "to the limit"])
def test_a_loop_is_tried_again_in_halves_and_reported_if_it_persists(loop):
    cured, _, _ = transcribe(bursts(20), lambda seconds: loop if seconds > 16 else [3])
    assert (cured.tokens, cured.incomplete) == ([3, 3], False)
    assert transcribe(bursts(6), lambda _: loop)[0].incomplete


def test_speech_that_the_model_leaves_for_a_next_window_is_not_lost():
    def reply(seconds):
        return [1, at(5), at(5)] if seconds > 16 else [2, at(seconds)]

    assert transcribe(bursts(20), reply, timestamps=True)[0].tokens == [2, 2]
    finished = transcribe(bursts(20), lambda _: [1, at(19.6), at(19.6)], timestamps=True)
    assert finished[0].tokens == [1]


@pytest.mark.parametrize(("tail", "tokens"), [(EN, [1, 2]), (NO_SPEECH, [1])])
def test_sound_after_the_last_timestamp_gets_another_pass_if_it_is_speech(tail, tokens):
    transcript, _, _ = transcribe(
        bursts(20),
        lambda seconds: [1, at(5)] if seconds == 20 else [2, at(seconds)],
        lambda heard: EN if len(heard) == 20 * 16000 else tail,
        timestamps=True,
    )
    assert transcript.tokens == tokens
    assert [s.start for s in transcript.segments] == pytest.approx([0, 5][: len(tokens)], abs=0.1)


def test_too_few_words_for_the_sound_are_checked_with_timestamps():
    replies = iter([[1], [1, at(5)], list(range(10)) * 2])
    transcript, _, sent = transcribe(bursts(10), lambda _: next(replies))
    assert [s["decoder_input_ids"][0, -1] for s in sent] == [NO_TIMESTAMPS, ZERO, NO_TIMESTAMPS]
    assert len(transcript.tokens) == 21


def outputs_for(tokens, hooks=NO_HOOKS):
    transcript, work, _ = transcribe(bursts(4), lambda _: tokens, segment_details=True)
    tensors = transcript_tensors(transcript, work.prompt, work.prompts.vocabulary, hooks)
    return tensors["text_output"][0].decode(), json.loads(tensors["segments"][0])


def hooks_of(folder, source):
    (folder / "hooks.py").write_text(source)
    return Hooks(folder)


def test_a_segments_figures_come_from_the_engines_log_probs():
    _, segments = outputs_for([1, 3, at(2), at(2), 5, at(4)])
    assert [segment["tokens"] for segment in segments] == [[1, 3], [5]]
    assert [segment["avg_logprob"] for segment in segments] == pytest.approx([-0.2, -0.5])
    assert [segment["no_speech_prob"] for segment in segments] == pytest.approx([0.25, 0.25])
    with pytest.raises(RequestError, match="need log-probs, but they are off"):
        prompts = prompts_for(replace(SETTINGS, no_log_probs="they are off"))
        prompts.prompt(request_of(segment_details=True), 0)


def test_what_postprocess_removes_across_two_segments_is_in_neither(tmp_path):
    hooks = hooks_of(tmp_path, "def postprocess(text): return text.replace('c d', 'j')")
    text, segments = outputs_for([1, 2, at(2), at(2), 3, 4, at(4)], hooks)
    assert text == " ".join(segment["text"] for segment in segments) == "b j e"
    assert [token for segment in segments for token in segment["tokens"]] == [1, 9, 4]
    with pytest.raises(HookError):
        outputs_for([1], hooks_of(tmp_path, "def postprocess(text): return 1 / 0"))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("ONE TWO. THREE FOUR.", ["ONE TWO.", " THREE FOUR."]),
        ("Note: one two. three four. End", ["Note: one two.", " three four. End"]),
        ("three four.", ["", "three four."]),
        ("", ["", ""]),
    ],
)
def test_edited_text_stays_with_its_segment(text, parts):
    assert redistribute(text, [" one two.", " three four."]) == parts


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "a"},
        {"TEXT_PREFIX": "a"},
        {"TEXT_PREFIX": "<|startofprev|>a<|startoftranscript|>"},
    ],
)
def test_preprocess_sees_the_clients_text_and_no_control_token(tmp_path, fields):
    hooks = hooks_of(tmp_path, "def preprocess(text): return {'a': 'b'}[text]")
    prompts = prompts_for(replace(SETTINGS, feature_dtype="float16"), hooks)
    assert prompts.control.text_of(prompts.prompt(request_of(**fields), 0).ids) == [1]


def test_every_call_has_the_deployments_beam_width_and_beams_cannot_sample():
    prompts = prompts_for(replace(SETTINGS, beam_width=4))
    prompt = prompts.prompt(request_of(language="en"), 0)
    for tensors in (prompts.tensors({}, prompt), prompts.probe_tensors({}, prompt, spoken=False)):
        assert tensors["beam_width"].item() == 4
    with pytest.raises(RequestError, match="searches beams"):
        prompts.prompt(request_of(temperature=0.5), 0)


def test_audio_past_the_memory_budget_is_refused_until_there_is_room():
    budget, size = MemoryBudget(1000), request_bytes(request_of(audio=bytes(5000)))
    with budget.hold(size), budget.hold(250), pytest.raises(Overloaded, match="try again"):
        budget.hold(1).__enter__()
    with budget.hold(size):
        assert size == 5000


def test_max_tokens_counts_text_across_windows_and_leaves_the_duration_whole():
    transcript, work, _ = transcribe(
        bursts(200),
        lambda seconds: [1, at(1), at(1), 2, at(seconds)],
        timestamps=True,
        max_tokens=3,
    )
    assert (transcript.tokens, transcript.incomplete, work.seconds) == ([1, 2, 1], True, 200)


def test_only_a_temperature_makes_the_engine_sample():
    _, _, [greedy, *_] = transcribe(bursts(1), lambda _: [1], temperature=0.0)
    _, _, [sampled, *_] = transcribe(bursts(1), lambda _: [1], temperature=0.5)
    assert sampled.keys() - greedy.keys() == {"temperature", "runtime_top_p", "seed"}
    for wrong in (-1.0, 3.0, np.nan):
        with pytest.raises(RequestError, match="temperature must be from 0 to 2"):
            transcribe(bursts(1), None, temperature=wrong)


@pytest.mark.parametrize("fields", [{}, {"language": "en"}, {"timestamps": True}])
def test_a_hint_may_fill_the_decoders_limit_and_not_pass_it(fields):
    prompts = prompts_for(replace(SETTINGS, feature_dtype="float16"))
    fits = prompts.prompt(request_of(prompt="a" * 9, **fields), 0)
    assert len(prompts.completed(fits, [EN]).ids) == 14
    with pytest.raises(RequestError, match=r"\(15\) exceeds .* \(14\).* max_input_len"):
        prompts.prompt(request_of(prompt="a" * 10, **fields), 0)


def test_the_pytorch_runtime_takes_no_hint():
    with pytest.raises(RequestError, match="hint in prompt cannot be honoured"):
        prompts_for().prompt(request_of(prompt="abc"), 0)
