"""Values as the tensors of Triton's gRPC messages, and back."""

import asyncio
import io
import shutil
import struct
from collections.abc import Mapping
from typing import Any

from tritonclient.grpc.service_pb2 import ModelInferRequest

Inputs = Mapping[str, Any]
"""One row of a request: for each tensor a value, a list of values, or an open binary file."""
Outputs = dict[str, Any]
"""The first value of each tensor of a response, which of several beams is the best."""

_NUMBERS = {
    "BOOL": "?",
    "INT32": "i",
    "UINT32": "I",
    "INT64": "q",
    "UINT64": "Q",
    "FP16": "e",
    "FP32": "f",
    "FP64": "d",
}
_READERS = {datatype: struct.Struct(f"<{code}").unpack_from for datatype, code in _NUMBERS.items()}
_LENGTH = struct.Struct("<I")
# Protobuf's tag for a field of bytes.
_CONTENTS_TAG = ModelInferRequest.RAW_INPUT_CONTENTS_FIELD_NUMBER << 3 | 2


async def request_message(
    model: str, request_id: str, types: Mapping[str, str], inputs: Inputs
) -> bytes:
    """A serialised `ModelInferRequest`.

    The contents are appended as further fields, where protobuf would copy an upload twice more.
    """
    rows = {name: value if isinstance(value, list) else [value] for name, value in inputs.items()}
    head = ModelInferRequest(model_name=model, id=request_id)
    for name, row in rows.items():
        head.inputs.add(name=name, datatype=types[name], shape=[1, len(row)])
    message = io.BytesIO()
    message.write(head.SerializeToString())
    for name, row in rows.items():
        if hasattr(file := row[0], "read"):
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            message.write(_field_head(_LENGTH.size + size) + _LENGTH.pack(size))
            await asyncio.to_thread(shutil.copyfileobj, file, message)
        else:
            contents = _contents(types[name], row)
            message.writelines([_field_head(len(contents)), contents])
    return message.getvalue()


def _contents(datatype: str, row: list[Any]) -> bytes:
    if datatype != "BYTES":
        return struct.pack(f"<{len(row)}{_NUMBERS[datatype]}", *row)
    strings = (value.encode() if isinstance(value, str) else value for value in row)
    return b"".join(part for string in strings for part in (_LENGTH.pack(len(string)), string))


def _field_head(size: int) -> bytes:
    """The tag, and the size as a varint: seven bits to a byte, the lowest first."""
    head = [_CONTENTS_TAG]
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def outputs_of(response: Any) -> Outputs:
    outputs = {}
    for tensor, raw in zip(response.outputs, response.raw_output_contents, strict=True):
        if not raw:
            continue
        if read := _READERS.get(tensor.datatype):
            outputs[tensor.name] = read(raw)[0]
        else:
            outputs[tensor.name] = raw[_LENGTH.size : _LENGTH.size + _LENGTH.unpack_from(raw)[0]]
    return outputs
