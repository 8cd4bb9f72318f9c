"""LoRA weights in bfloat16, which NumPy cannot hold, on their way through both entry models."""

import queue
from pathlib import Path

import numpy as np
from tritonclient import grpc

from tests.support.engines import write_engine
from tests.support.tokenizers import KINDS, SMALL_VOCABULARY, write_model
from tests.support.triton import TIMEOUT, rendered, row, serving


def inputs(weights):
    lora = grpc.InferInput("lora_weights", [1, 1, 2], "BF16")
    lora._raw_content = weights  # The client's own conversion differs between its versions.
    config = np.array([[[1, 0, 1]]], np.int32)
    return [
        grpc.InferInput("text_input", [1, 1], "BYTES").set_data_from_numpy(row("Hello")),
        grpc.InferInput("max_tokens", [1, 1], "INT32").set_data_from_numpy(row(9)),
        grpc.InferInput("lora_config", [1, 1, 3], "INT32").set_data_from_numpy(config),
        lora,
    ]


def test_bfloat16_weights_reach_the_engine_unchanged(tmp_path):
    model = {**SMALL_VOCABULARY, "dtype": "bfloat16"}
    build = {"lora_config": {"lora_target_modules": ["attn_q"]}}
    engine = write_engine(tmp_path / "engine", "0.19.0", model, build, {"lora_plugin": "auto"})
    repository = rendered(tmp_path / "repository", write_model(tmp_path / "model"), engine=engine)
    tokenizer, replies = KINDS["byte_level"](), queue.SimpleQueue()
    asked = [(m, f"{n:04}") for m in ("ensemble", "tensorrt_llm_bls") for n in range(40)]
    with (
        serving(repository, Path(__file__).with_name("reports_lora.py")) as server,
        grpc.InferenceServerClient(server.grpc) as client,
    ):
        client.start_stream(lambda result, error: replies.put(error or result))
        for entry, digits in asked:
            weights = bytes(map(tokenizer.token_to_id, digits))
            client.async_stream_infer(entry, inputs(weights), request_id=digits)
        for reply in (replies.get(timeout=TIMEOUT) for _ in asked):
            assert not isinstance(reply, Exception), str(reply)
            assert reply.as_numpy("text_output")[0].decode() == reply.get_response().id
