"""The limit of any BLS model: it sends a constant chunk for each token, which it never reads."""

import threading
import time
from collections import deque

import numpy as np
import triton_python_backend_utils as pb_utils

from .runtime.bls.response_iterator import ResponseQueue

FINAL = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
PROMPT = {
    "input_ids": np.arange(1000, 1040, dtype=np.int32)[np.newaxis],
    "input_lengths": np.array([[40]], np.int32),
}
WORD = np.array([b" word"], object)


def chunk():
    return pb_utils.InferenceResponse([pb_utils.Tensor("text_output", WORD)])


class TritonPythonModel:
    def initialize(self, args):
        self.streams, self.finished = {}, deque(maxlen=512)
        threading.Thread(target=self.relay, daemon=True).start()

    def execute(self, requests):
        for request in requests:
            given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            options = {"request_output_len": given["max_tokens"], "streaming": given["stream"]}
            call = pb_utils.InferenceRequest(
                model_name="tensorrt_llm",
                inputs=[pb_utils.Tensor(*item) for item in (PROMPT | options).items()],
                requested_output_names=["output_ids", "sequence_length"],
            )
            self.streams[request.get_response_sender()] = ResponseQueue(call.exec(decoupled=True))

    def relay(self):
        while True:
            time.sleep(0.01)
            for sender, queue in self.streams.copy().items():
                for _ in queue.take():
                    sender.send(chunk())
                if queue.finished:
                    del self.streams[sender]
                    sender.send(chunk(), FINAL)
                    # Triton must not be the last to hold it: see the runtime's calls.py.
                    self.finished.append(queue)
