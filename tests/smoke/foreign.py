"""Recorded models that tritongen did not render, with the tensors of NVIDIA's and sherpa's.

One `model.py` serves them all. Each passes its request on to a rendered model.
"""

import json
import threading

import numpy as np
import triton_python_backend_utils as pb_utils

RENAMED = {"streaming": "stream", "sampling_param_stop": "stop_words"}


class TritonPythonModel:
    def initialize(self, args):
        config = json.loads(args["model_config"])
        self.settings = {k: v["string_value"] for k, v in config["parameters"].items()}
        self.output = config["output"][0]["name"]

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            threading.Thread(
                target=self.answer, args=(inputs, request.get_response_sender())
            ).start()

    def answer(self, inputs, sender):
        final = pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
        try:
            texts = list(self.texts(inputs))
        except pb_utils.TritonModelException as error:
            sender.send(pb_utils.InferenceResponse([], pb_utils.TritonError(str(error))), final)
            return
        for number, text in enumerate(texts, 1):
            tensor = pb_utils.Tensor(self.output, np.array([text], object))
            sender.send(pb_utils.InferenceResponse([tensor]), final * (number == len(texts)))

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
        so_far = b""
        for response in call.exec(decoupled=True):
            if response.has_error():
                raise pb_utils.TritonModelException(response.error().message())
            if (tensor := pb_utils.get_output_tensor_by_name(response, self.output)) is None:
                continue
            text = tensor.as_numpy().flat[0]
            pieces = [b" " + word for word in text.split()] if "WAV" in inputs else [text]
            for piece in pieces:
                so_far += piece
                yield so_far if "cumulative" in self.settings else piece
