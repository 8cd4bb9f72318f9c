"""The limit of any text path: models that do no work. Triton's own cost is all that is left."""

import json
import threading
import time
from collections import deque

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
PROMPT = {
    "input_ids": np.arange(1000, 1500, dtype=np.int32)[np.newaxis],
    "input_lengths": np.array([[500]], np.int32),
    "request_output_len": np.array([[128]], np.int32),
}
TEXT = {"text_output": np.array([b" word"], object)}


def tensors(arrays):
    return [pb_utils.Tensor(name, array) for name, array in arrays.items()]


class TritonPythonModel:
    def initialize(self, args):
        self.name = json.loads(args["model_config"])["name"]
        self.streams, self.finished = [], deque(maxlen=64)
        if self.name == "tensorrt_llm_bls":
            # Only this model ships the module.
            from .runtime.bls.response_iterator import ResponseQueue

            self.queue_of = ResponseQueue
            threading.Thread(target=self.discard_tokens, daemon=True).start()

    def execute(self, requests):
        arrays = PROMPT if self.name == "preprocessing" else TEXT
        if self.name != "tensorrt_llm_bls":
            return [pb_utils.InferenceResponse(tensors(arrays)) for _ in requests]
        for request in requests:
            self.relay(request)
        return None

    def relay(self, request):
        given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        options = {"streaming": given["stream"]}
        call = pb_utils.InferenceRequest(
            model_name="tensorrt_llm",
            inputs=tensors(PROMPT | options),
            requested_output_names=["output_ids", "sequence_length"],
        )
        sender, responses = request.get_response_sender(), call.exec(decoupled=True)
        if given["stream"].item():
            sender.send(pb_utils.InferenceResponse(tensors(TEXT)))
            self.streams.append((sender, self.queue_of(responses)))
        else:
            next(responses)
            self.finish(sender, responses)

    def finish(self, sender, responses):
        sender.send(pb_utils.InferenceResponse(tensors(TEXT)), FINAL)
        # Triton must not be the last to hold it: see `EngineClient` in the runtime's calls.py.
        self.finished.append(responses)

    def discard_tokens(self):
        """A stream gets a first chunk and a last. Its tokens are taken, and never looked at."""
        while True:
            time.sleep(0.02)
            for stream in self.streams.copy():
                sender, queue = stream
                queue.take()
                if queue.finished:
                    self.streams.remove(stream)
                    self.finish(sender, queue)
