"""A backend that says what it got: its reply is the bytes of `lora_weights`, as token ids."""

import ctypes

import numpy as np
import triton_python_backend_utils as pb_utils


def first_bytes(tensor, count):
    """NumPy has no BF16, so they are read through DLPack, whose first field points to them."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = tensor.to_dlpack()
    return ctypes.string_at(
        ctypes.c_void_p.from_address(pointer_of(capsule, b"dltensor")).value, count
    )


class TritonPythonModel:
    def execute(self, requests):
        for request in requests:
            ids = list(first_bytes(pb_utils.get_input_tensor_by_name(request, "lora_weights"), 4))
            outputs = {"output_ids": [[ids]], "sequence_length": [[len(ids)]]}
            tensors = [pb_utils.Tensor(n, np.array(v, np.int32)) for n, v in outputs.items()]
            request.get_response_sender().send(
                pb_utils.InferenceResponse(tensors), pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            )
