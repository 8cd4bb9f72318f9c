"""A `tensorrtllm` backend that answers at once with the first tokens of the prompt."""

import threading
import time
from queue import SimpleQueue

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(ids, arrival=None, is_last=True):
    """With the two times that the backend sends where `return_perf_metrics` is set."""
    arrays = {
        "output_ids": ids.reshape(1, 1, -1),
        "sequence_length": np.array([[len(ids)]], np.int32),
    }
    if arrival:
        arrays["arrival_time_ns"] = np.array([[arrival]])
        arrays["last_token_time_ns"] = np.array([[arrival * is_last]])
    return pb_utils.InferenceResponse([pb_utils.Tensor(*item) for item in arrays.items()])


class TritonPythonModel:
    def initialize(self, args):
        self.streams = SimpleQueue()
        threading.Thread(target=self.take_turns, daemon=True).start()

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            sender = request.get_response_sender()
            if "stop" in inputs:
                sender.send(flags=FINAL)
                continue
            ids = np.resize(inputs["input_ids"], inputs["request_output_len"].item())
            if "streaming" in inputs and inputs["streaming"].item():
                self.streams.put((sender, ids, "return_perf_metrics" in inputs and time.time_ns()))
            else:
                sender.send(response(ids), FINAL)

    def take_turns(self):
        """One token for each stream in turn, as in-flight batching gives them."""
        while True:
            sender, ids, arrival = self.streams.get()
            sender.send(response(ids[:1], arrival, len(ids) == 1), 0 if len(ids) > 1 else FINAL)
            if len(ids) > 1:
                self.streams.put((sender, ids[1:], arrival))
