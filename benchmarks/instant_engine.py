"""A `tensorrtllm` backend that answers at once with the first tokens of the prompt."""

import threading
from queue import SimpleQueue

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL


def response(ids):
    return pb_utils.InferenceResponse(
        [
            pb_utils.Tensor("output_ids", ids.reshape(1, 1, -1)),
            pb_utils.Tensor("sequence_length", np.array([[len(ids)]], np.int32)),
        ]
    )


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
                self.streams.put((sender, ids))
            else:
                sender.send(response(ids), FINAL)

    def take_turns(self):
        """One token for each stream in turn, as in-flight batching gives them."""
        while True:
            sender, ids = self.streams.get()
            sender.send(response(ids[:1]), 0 if len(ids) > 1 else FINAL)
            if len(ids) > 1:
                self.streams.put((sender, ids[1:]))
