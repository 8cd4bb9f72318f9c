"""A `tensorrtllm` backend that gives each stream a token every 20 ms, one that tells the time.

Step n of the machine's clock gives token n of the prompt, counted round and round.
"""

import itertools
import threading
import time

import numpy as np
import triton_python_backend_utils as pb_utils

STEP_S = 0.02
ONE = np.array([[1]], np.int32)


class TritonPythonModel:
    def initialize(self, args):
        self.streams = {}
        threading.Thread(target=self.keep_pace, daemon=True).start()

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            steps_left = iter(reversed(range(inputs["request_output_len"].item())))
            self.streams[request.get_response_sender()] = inputs["input_ids"][0].copy(), steps_left

    def keep_pace(self):
        for step in itertools.count(int(time.monotonic() / STEP_S) + 1):
            time.sleep(max(step * STEP_S - time.monotonic(), 0))
            for sender, (ids, steps_left) in self.streams.copy().items():
                outputs = [
                    pb_utils.Tensor("output_ids", ids[step % len(ids)].reshape(1, 1, 1)),
                    pb_utils.Tensor("sequence_length", ONE),
                ]
                flags = 0 if next(steps_left) else pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
                sender.send(pb_utils.InferenceResponse(outputs), flags)
                if flags:
                    del self.streams[sender]
