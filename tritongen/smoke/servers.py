"""The servers that smoke knows by name, and advice that only one of them is given."""

import re

TRITON, LLAMA_CPP, VLLM = "Triton", "llama.cpp", "vLLM"
BY_OWNER = {
    "tritongen": TRITON,
    "Triton Inference Server": TRITON,
    "llamacpp": LLAMA_CPP,
    "vllm": VLLM,
    "sglang": "SGLang",
    "tensorrt_llm": "trtllm-serve",
}
"""By the `owned_by` of its models in `/v1/models`."""
_ADVICE = re.compile(f"On ({'|'.join(map(re.escape, BY_OWNER.values()))}): ")


def on(server: str, advice: str) -> str:
    """A line of a cause that is shown only to the users of `server`."""
    return f"\nOn {server}: {advice}\n"


def cause_for(server: str, cause: str) -> str:
    """`cause` without the advice for other servers."""
    lines = filter(None, map(str.strip, cause.split("\n")))
    return "\n".join(x for x in lines if not (named := _ADVICE.match(x)) or named[1] == server)
