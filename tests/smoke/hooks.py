"""The pieces that faults are made of. `faults.Fault` says where each kind is called."""

import json
import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np

from tritongen.smoke.prompts import VARIED

END, START = 2, 1  # SmolLM2's <|im_end|> and <|im_start|>.
ILLEGAL_ACCESS = (
    "Encountered an error in forwardSync function: CUDA runtime error in "
    "::cudaEventSynchronize(get()): an illegal memory access was encountered"
)
_FIRST_PARENT = os.getppid()


def refuse(message, when=lambda job, planting: True):
    def hook(job, planting):
        if when(job, planting):
            raise RuntimeError(message)
        return job

    return hook


def die(when):
    return lambda job, planting: os._exit(1) if when(job, planting) else job


def die_soon(job, planting):
    if len(job.prompt) > 900:
        threading.Timer(0.15, os._exit, [1]).start()
    return job


def stay_broken_after(when):
    """As after a CUDA error: the process lives on, and fails every request."""
    return refuse(ILLEGAL_ACCESS, lambda job, planting: any(map(when, planting.jobs)))


def without(**fields):
    return lambda job, planting: replace(job, **fields)


def say(text, after=0, when=lambda job, planting: True):
    """From token `after` on, `text` over and over."""

    def hook(generated, job, planting):
        ids = planting.ids(text)
        if len(generated) >= after and when(job, planting):
            return ids[(len(generated) - after) % len(ids)]
        return None

    return hook


def end(after, when=lambda job, planting: True):
    return lambda generated, job, planting: (
        job.end_id if len(generated) >= after and when(job, planting) else None
    )


def streamed(edit):
    def hook(progress, job, planting):
        if job.streaming:
            progress.beams[0].tokens[:] = edit(progress.beams[0].tokens, progress.done)

    return hook


def swapped(tokens, done):
    return [*tokens[:2], *tokens[3:1:-1], *tokens[4:]] if len(tokens) > 3 or done else tokens[:2]


def nan_log_probs(progress, job, planting):
    progress.beams[0].log_probs[:] = [np.nan] * len(progress.beams[0].log_probs)


def crowded(least):
    def when(job, planting):
        time.sleep(0.002)
        return len(planting.active) >= least

    return when


def crossed(job, planting):
    return replace(job, prompt=planting.active[0].prompt) if planting.active else job


def pace(generated, job, planting):
    time.sleep(0.005)


def seen_before(job, planting):
    return len(job.prompt) > 64 and sum(j.prompt == job.prompt for j in planting.jobs) > 1


def longer_than(tokens):
    return lambda job, planting: len(job.prompt) > tokens


def beams(job, planting):
    return job.beam_width > 1


def beams_stop_at_44(job, planting):
    # Two inputs in five, as reported.
    hit = job.beam_width > 1 and sum(job.prompt) % 5 < 2
    return replace(job, max_tokens=min(job.max_tokens, 44)) if hit else job


def shifted_ids(job, planting):
    return replace(job, prompt=[(token * 7 + 300) % 40_000 for token in job.prompt])


def muffled(job, planting):
    return replace(job, encoder_input=np.ascontiguousarray(job.encoder_input[:, ::-1]))


def kill_triton(job, planting):
    # Once Triton is dead, some other process is the stub's parent.
    if job.bad_words and os.getppid() == _FIRST_PARENT:
        os.kill(_FIRST_PARENT, signal.SIGKILL)
    return job


def first_window_is_lost(job, planting):
    """No single clip has sound after 22 s."""
    return replace(job, max_tokens=1) if np.ptp(job.encoder_input[2200:], axis=0).any() else job


def drift_with_reuse(generated, job, planting):
    """From the third token on the cache is wrong, and a later prompt is served those blocks."""
    context = (*job.prompt, *generated)
    if len(generated) >= 2:
        planting.blocks[context] = 300 + sum(context) % 5000
    return planting.blocks.get(context)


def random_past_position_24(generated, job, planting):
    """As with broken position embeddings, the context phase goes just as wrong."""
    context = (*job.prompt, *generated)
    return 1000 + hash(context) % 48_000 if len(context) > 24 else None


def editing_prompts(edit):
    def request(body):
        if "text_input" in body:
            body["text_input"] = edit(body["text_input"])

    return {"request": request}


def editing_replies(edit, when=lambda body: True):
    def reply(document, body):
        if isinstance(document.get("text_output"), str) and when(body):
            document["text_output"] = edit(document["text_output"])

    return {"reply": reply}


def hiding_steps(gateway):
    return {**gateway, "allows": lambda path: "processing" not in path}


def editing_choices(**fields):
    def reply(document, body):
        for choice in document.get("choices", ()):
            choice.update({key: value for key, value in fields.items() if choice.get(key)})

    return {"reply": reply}


def editing_usage(edit):
    def reply(document, body):
        if usage := document.get("usage"):
            edit(usage, body)
            usage["total_tokens"] = usage["prompt_tokens"] + usage["completion_tokens"]

    return {"reply": reply}


def editing_segments(edit):
    def reply(document, body):
        if "segments" in document:
            document["segments"] = json.dumps(edit(json.loads(document["segments"])))

    return {"reply": reply}


def last_turn_only(body):
    if "messages" in body:
        body["messages"] = json.dumps(json.loads(body["messages"])[-1:])


def doubled_with_end_id(progress, job, planting):
    if progress.done and job.end_id != END:
        progress.beams[0].tokens.extend(progress.beams[0].tokens[-1:])


def one_position_in(count):
    """Another top token at some positions after the baseline's varied prompts, and only there."""

    def hook(generated, job, planting):
        text = planting.tokenizer.decode(job.prompt)
        is_hit = (len(job.prompt) + len(generated)) % count == 0
        return planting.ids(" zoo")[0] if is_hit and text.startswith(VARIED) else None

    return hook


def default_penalty(body):
    """A request that names no penalty gets the server's."""
    if "text_input" in body or "input_ids" in body:
        body.setdefault("repetition_penalty", 50.0)


def with_a_system_turn(body):
    if "messages" in body:
        turns = [{"role": "system", "content": "Be nice."}, *json.loads(body["messages"])]
        body["messages"] = json.dumps(turns)


def one_token_more(document, body):
    if "num_input_tokens" in document:
        document["num_input_tokens"] += 1
