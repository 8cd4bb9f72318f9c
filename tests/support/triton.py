"""Rendering a repository and serving it on the real Triton, for tests."""

import json
import queue
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import requests

from tritongen.render.options import Options
from tritongen.render.run import render
from tritongen.serve.server import Launch, running

LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"
T5 = "google-t5/t5-small"

ECHO_BACKEND = Path(__file__).with_name("echo_backend.py")
TIMEOUT = 120


def rendered(output, hf_model, **options):
    """Renders one deployment into `output`. The options are those of `Options`."""
    render([Options(str(hf_model), output, **options)])
    return output


@contextmanager
def serving(repository, backend=ECHO_BACKEND, weights=None):
    """`backend` is a file that defines `TritonPythonModel`, or None for the real weights.

    A backend file can import `tests.support` and subclass any layer of the rehearsal, as
    echo_backend.py does: `network(role)`, `producer(role)` or `open(args)`.
    """
    launch = Launch(repository, rehearse=True, weights=weights, backend=backend)
    with running(launch, timeout=300) as server:
        yield server


def generate(server, model, **fields):
    url = f"http://{server.http}/v2/models/{model}/generate"
    return requests.post(url, json=fields, timeout=TIMEOUT).json()


def open_stream(server, model, **fields):
    url = f"http://{server.http}/v2/models/{model}/generate_stream"
    return requests.post(url, json={"stream": True, **fields}, timeout=TIMEOUT, stream=True)


def events_of(response):
    return (json.loads(line.removeprefix(b"data: ")) for line in response.iter_lines() if line)


def stream(server, model, **fields):
    """The events of `generate_stream`."""
    with open_stream(server, model, **fields) as response:
        return list(events_of(response))


def joined(events):
    assert all("text_output" in event for event in events), events
    return "".join(event["text_output"] for event in events)


def infer(server, model, inputs, outputs=None, request_id=""):
    """Every response on a gRPC stream, as a dict of arrays or as the error's text."""
    from tritonclient import grpc, utils

    tensors = []
    for name, value in inputs.items():
        tensor = grpc.InferInput(name, value.shape, utils.np_to_triton_dtype(value.dtype))
        tensors.append(tensor.set_data_from_numpy(value))
    events = queue.SimpleQueue()
    with grpc.InferenceServerClient(server.grpc) as client:
        client.start_stream(
            lambda result, error: events.put(error or result), stream_timeout=TIMEOUT
        )
        wanted = outputs and [grpc.InferRequestedOutput(name) for name in outputs]
        client.async_stream_infer(model, tensors, outputs=wanted, request_id=request_id)
        client.stop_stream()
    return [
        str(event)
        if isinstance(event, Exception)
        else {out.name: event.as_numpy(out.name) for out in event.get_response().outputs}
        for event in (events.get() for _ in range(events.qsize()))
    ]


def row(value, dtype=None):
    """A batch of one."""
    dtype = dtype or {str: object, bytes: object, bool: bool, float: np.float32}.get(type(value))
    return np.array([value if isinstance(value, list | np.ndarray) else [value]], dtype or np.int32)
