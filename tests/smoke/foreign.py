"""Recorded models that tritongen did not render, with the tensors of NVIDIA's and sherpa's.

One `model.py` serves them all. Each passes its request on to a rendered model, through the
runtime's client: a plain threaded BLS hangs or crashes now and then (docs/python-backend.md).
"""

import json
import threading

import numpy as np
import triton_python_backend_utils as pb_utils

from tritongen.runtime.bls.calls import EngineClient
from tritongen.runtime.bls.settings import EngineLink
from tritongen.runtime.inputs import EngineError
from tritongen.runtime.triton import Reply, tensors_of

RENAMED = {"streaming": "stream", "sampling_param_stop": "stop_words"}


class TritonPythonModel:
    def initialize(self, args):
        config = json.loads(args["model_config"])
        self.settings = {k: v["string_value"] for k, v in config["parameters"].items()}
        self.output = config["output"][0]["name"]
        link = EngineLink(
            self.settings.get("calls", ""),
            decoupled=True,
            echoes=False,
            inputs={},
            outputs=[],
            longest_pause_ms=0,
        )
        self.client = EngineClient(link)

    def execute(self, requests):
        self.client.free_finished()
        for request in requests:
            # The arrays are views of memory that Triton reuses once `execute` returns.
            inputs = {name: array.copy() for name, array in tensors_of(request).items()}
            threading.Thread(target=self.answer, args=(inputs, Reply(request))).start()

    def finalize(self):
        self.client.free_finished(everything=True)

    def answer(self, inputs, reply):
        try:
            texts = list(self.texts(inputs))
        except (EngineError, pb_utils.TritonModelException) as error:
            reply.fail(EngineError(str(error)))
            return
        for number, text in enumerate(texts, 1):
            reply.send({self.output: np.array([text], object)}, ends_part=number == len(texts))

    def texts(self, inputs):
        tensors = []
        for name, value in inputs.items():
            name = RENAMED.get(name, name).removeprefix("sampling_param_")
            value = value.astype(np.int32) if value.dtype == np.uint32 else value
            if name == "text_input":
                value = np.array(
                    [self.settings.get("template", "").encode() + value.item()], object
                )
            tensors.append(pb_utils.Tensor(name, value.reshape(1, -1)))
        if "text_input" in inputs and not any("max_tokens" in name for name in inputs):
            tensors.append(pb_utils.Tensor("max_tokens", np.array([[32]], np.int32)))
        call = pb_utils.InferenceRequest(
            model_name=self.settings["calls"], inputs=tensors, requested_output_names=[self.output]
        )
        with self.client.slot():
            bursts = self.client.bursts(call.exec(decoupled=True))
        so_far = b""
        # All are read first: Triton holds the responses until then, even after an error.
        for response in [response for burst in bursts for response in burst]:
            if response.has_error():
                raise EngineError(response.error().message())
            if (tensor := pb_utils.get_output_tensor_by_name(response, self.output)) is None:
                continue
            text = tensor.as_numpy().flat[0]
            pieces = [b" " + word for word in text.split()] if "WAV" in inputs else [text]
            for piece in pieces:
                so_far += piece
                yield so_far if "cumulative" in self.settings else piece
