"""The limit of any gateway on these libraries: a constant event for each unread gRPC response.

python -m benchmarks.gateway_parts.idle_gateway HOST:PORT
"""

import json
import socket
import sys

import grpc
import uvicorn
from tritonclient.grpc import service_pb2

EVENT = b'data: {"choices":[{"index":0,"delta":{"content":" word"}}]}\n\n'
channels = []


def request(max_tokens):
    message = service_pb2.ModelInferRequest(model_name="tensorrt_llm_bls")
    for name, datatype, raw in (
        ("max_tokens", "INT32", max_tokens.to_bytes(4, "little")),
        ("stream", "BOOL", b"\1"),
    ):
        message.inputs.add(name=name, datatype=datatype, shape=[1, 1])
        message.raw_input_contents.append(raw)
    return message.SerializeToString()


async def app(scope, receive, send):
    if not channels:
        channels.append(grpc.aio.insecure_channel(sys.argv[1]))
    body = b""
    while not body.endswith(b"}"):
        body += (await receive())["body"]
    infer = channels[0].stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")
    call = infer([request(json.loads(body)["max_tokens"])])
    await send({"type": "http.response.start", "status": 200})
    while await call.read() is not grpc.aio.EOF:
        await send({"type": "http.response.body", "body": EVENT, "more_body": True})
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


if __name__ == "__main__":
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(256)
    print(f"listening: http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning")).run([listener])
