"""Windows, timestamps and retries, over a scripted engine and a vocabulary of a few words."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tritongen.runtime.inputs import RequestError
from tritongen.runtime.speech.prompts import DecoderPrompts
from tritongen.runtime.speech.segments import segments_of
from tritongen.runtime.speech.settings import SpeechSettings
from tritongen.runtime.speech.transcription import Transcription
from tritongen.runtime.speech.windows import Window, windows
from tritongen.runtime.vocabulary import Vocabulary

NAMES = "endoftext startoftranscript en de translate transcribe startofprev nospeech notimestamps"
END, START, EN, DE, _, TRANSCRIBE, _, NO_SPEECH, NO_TIMESTAMPS, ZERO = range(10, 20)
# Without a feature dtype the engine is sent the waveform, which a script can read.
SETTINGS = SpeechSettings(1520, 80, None, 14, 114, 8, {"en": EN, "de": DE}, [], [], ["seed"], "bls")


def prompts_for(settings=SETTINGS):
    words = [*"abcdefghij", *(f"<|{name}|>" for name in NAMES.split())]
    merges = models.BPE({word: n for n, word in enumerate(words)}, [])
    tokenizer = Tokenizer(merges)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(words[END:])
    return DecoderPrompts(Vocabulary(Tokenizer.from_str(tokenizer.to_str())), settings)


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
        if tensors["decoder_input_ids"].tolist() == [[START]]:
            return [probe(heard)]
        sent.append(tensors)
        return reply(len(heard) / 16000)[: tensors["request_output_len"].item()]

    work = Transcription(prompts, prompts.prompt(request_of(**fields), 0), generate)
    with ThreadPoolExecutor(4) as pool:
        return work.run(windows([samples]), pool, 4), work, sent


@pytest.mark.parametrize("seed", range(20))
def test_malformed_timestamps_lose_no_word_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    choices = [*range(10), NO_TIMESTAMPS, *map(at, (0, 0, 1, 4.98, 9.98, 10, 29))]
    tokens = rng.choice(choices, 30).tolist()
    segments = segments_of(tokens, Window(160000, bursts(10)), prompts_for().control)
    assert [t for segment in segments for t in segment.tokens] == [t for t in tokens if t < END]
    assert all(10 <= segment.start < segment.end <= 20 for segment in segments)
    assert all(first.end <= second.start for first, second in pairwise(segments))


def test_a_segment_begins_where_its_sound_does():
    window = Window(0, np.pad(bursts(2), (5 * 16000, 16000)))
    [segment] = segments_of([1, at(8)], window, prompts_for().control)
    assert (segment.start, segment.end) == pytest.approx((5, 6.5), abs=0.25)


@pytest.mark.parametrize("fields", [{}, {"language": "de"}])
def test_windows_without_speech_are_skipped_and_do_not_set_the_language(fields):
    samples = np.concatenate([bursts(29, 0.1), np.zeros(16000, np.float32), bursts(20)])
    transcript, work, [sent] = transcribe(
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


def test_max_tokens_counts_text_across_windows_and_leaves_the_duration_whole():
    transcript, work, _ = transcribe(
        bursts(200), lambda _: [1, at(1), at(1), 2, at(2)], timestamps=True, max_tokens=3
    )
    assert (transcript.tokens, transcript.incomplete, work.seconds) == ([1, 2, 1], True, 200)


def test_only_a_temperature_makes_the_engine_sample():
    _, _, [greedy] = transcribe(bursts(1), lambda _: [1], temperature=0.0)
    _, _, [sampled] = transcribe(bursts(1), lambda _: [1], temperature=0.5)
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
