"""Whether transcripts say what the clips say."""

from dataclasses import replace

from tritongen.smoke.analysis import symptoms, transcripts
from tritongen.smoke.analysis.transcripts import MAX_ERROR_RATE
from tritongen.smoke.clips import SAMPLE_RATE, WINDOW_SECONDS, Clip
from tritongen.smoke.excerpts import quoted
from tritongen.smoke.probes import content
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.session import Answer, Session
from tritongen.smoke.verdicts import ProbeVerdict, failed, passed, warned

_OWN_CLIPS = (
    "If this is a fine-tune for another language, use your own clips: --no-bundled-clips, with "
    "--audio FILE or, to have the words checked too, --cases FILE."
)
_WRONG_WORDS = (
    "Check the task tokens against the model's vocabulary, the mel count, the padding of the "
    f"features, and any quantisation. {_OWN_CLIPS}"
)
_LOOP = (
    "The decoder has lost the audio: suspect its cross-attention cache, the padding of the "
    f"features, or the end token. {_OWN_CLIPS}"
)
_FEW_WORDS = 2


def error_rate(answer: Answer) -> float:
    return transcripts.error_rate(answer.clip.transcript, answer.text)


def is_wrong(answer: Answer) -> bool:
    # One slip in a clip of four words is no fault.
    said = transcripts.normalised(answer.clip.transcript)
    return error_rate(answer) > max(MAX_ERROR_RATE, 1 / len(said))


def garbage(session: Session) -> ProbeVerdict:
    """Fails on a looping tail, runs of one character, U+FFFD and control tokens."""
    for answer in session.opening:
        if loop := symptoms.loop(answer.text):
            ending = f"ends in {quoted(loop.unit)}, {loop.repeats} times"
            return failed(f"the transcript of {answer.label} {ending}", _LOOP, answer.exchange)
    clean = passed(f"{len(session.opening)} transcripts are clean")
    return content.find_corruption(session, session.opening) or clean


def transcript(session: Session) -> ProbeVerdict:
    """Fails on a word error rate over 25% on a bundled clip, ignoring case and punctuation."""
    answers = session.built_in
    if session.model.takes("audio") and session.model.takes("WAV"):
        answers = [
            *answers,
            session.ask(answers[0].question, audio=answers[0].clip.as_base64()),
        ]
    wrong = [answer for answer in answers if is_wrong(answer)]
    worst = max(wrong or answers, key=error_rate)
    rate = f"{error_rate(worst):.0%}"
    if not wrong:
        return passed(f"the worst word error rate of {len(answers)} clips is {rate}")
    said = quoted(worst.clip.transcript)
    message = f"the word error rate on {worst.label} is {rate}: {quoted(worst.text)}, not {said}"
    return failed(message, _WRONG_WORDS, worst.exchange)


def cut_short(session: Session) -> ProbeVerdict:
    """Fails on a transcript that starts right and ends early."""
    for answer in session.built_in:
        missing = transcripts.missing_tail(answer.clip.transcript, answer.text)
        if missing >= _FEW_WORDS:
            return failed(
                f"the transcript of {answer.label} lacks its last {missing} words",
                "A token limit is too low, or the audio is cut before the encoder."
                + on(TRITON, "NVIDIA's whisper_bls asks for 50 tokens. Look at max_seq_len too."),
                answer.exchange,
            )
    return passed("every transcript reaches the end of its clip")


def silence(session: Session) -> ProbeVerdict:
    """Fails on words heard in hiss and hum, or none in speech at 1% volume. Words in noise only
    warn on another project's OpenAI server."""
    import numpy as np

    seconds = np.arange(3 * SAMPLE_RATE) / SAMPLE_RATE
    hiss = np.random.default_rng(0).normal(0, 0.003, len(seconds))
    noise = Clip("hiss and hum", (hiss + 0.01 * np.sin(2 * np.pi * 50 * seconds)).astype("float32"))
    named = replace(noise, name=f"{noise.name}, said to be English", fields={"language": "en"})
    quiet = [
        replace(clip, name=f"{clip.name} at 1% volume", samples=clip.samples / 100)
        for clip in session.clips[:1]
    ]
    for answer in session.ask_all([noise, named, *quiet]):
        if answer.clip.transcript and answer.is_blank:
            cause = "Silence is judged by loudness. Whisper's own no-speech token tells it better."
            return failed(f"nothing is heard in {answer.label}", cause, answer.exchange)
        if not answer.clip.transcript and not answer.is_blank:
            cause = "Whisper invents words unless its no-speech token is read, window by window."
            judge = failed if session.model.detects_silence else warned
            return judge(
                f"{quoted(answer.text)} is heard in {answer.label}", cause, answer.exchange
            )
    return passed("noise gives no words" + ", and quiet speech does" * len(quiet))


def long_audio(session: Session) -> ProbeVerdict:
    """Fails on wrong words in 41 s of audio. Warns if its end is dropped in silence. Refusing it as
    too long passes."""
    import numpy as np

    # The long clip first and the short ones twice, so that words lie on both sides of 30 s.
    parts = [session.clips[-1], *session.clips[:-1] * 2]
    pause = np.zeros(8000, "float32")
    clip = Clip(
        "the bundled clips, joined",
        np.concatenate([samples for part in parts for samples in (part.samples, pause)]),
        " ".join(part.transcript for part in parts),
    )
    answer = session.try_ask(clip, timeout_factor=2)
    if answer.refused_as_too_long:
        return passed(f"it refuses {clip.seconds:.0f} s of audio with an error")
    missing = transcripts.missing_tail(clip.transcript, answer.required().text)
    if missing > 2 * _FEW_WORDS:
        return warned(
            f"the last {missing} words of {clip.seconds:.0f} s of audio are silently dropped",
            f"Whisper hears {WINDOW_SECONDS} s at a time, so longer audio needs windows."
            + on(TRITON, "the models of `tritongen render` cut it into windows."),
            answer.exchange,
        )
    rate = f"the word error rate on {clip.seconds:.0f} s of audio is {error_rate(answer):.0%}"
    if is_wrong(answer):
        return failed(rate, "Windows are lost, repeated or joined out of order.", answer.exchange)
    return passed(rate)
