"""A synthetic repository in the shape of NVIDIA's, small enough to read, and edits to it."""

import shutil

MODEL_PY = '''\
class TritonPythonModel:
    """Loads at once. A real one would read tokenizer_dir."""

    def execute(self, requests):
        return []
'''


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}\n'


CONFIGS = {
    "preprocessing": """\
name: "preprocessing"
backend: "python"
max_batch_size: 8
input [
  { name: "QUERY" data_type: TYPE_STRING dims: [1] },
  { name: "STOP" data_type: TYPE_STRING dims: [-1] optional: true }
]
output [{ name: "INPUT_ID" data_type: TYPE_INT32 dims: [-1] }]
"""
    + parameter("tokenizer_dir", "/only/on/the/server"),
    "tensorrt_llm": """\
name: "tensorrt_llm"
backend: "tensorrtllm"
max_batch_size: 8
model_transaction_policy { decoupled: true }
input [
  { name: "input_ids" data_type: TYPE_INT32 dims: [-1] allow_ragged_batch: true },
  { name: "request_output_len" data_type: TYPE_INT32 dims: [1] reshape { shape: [] } },
  { name: "end_id" data_type: TYPE_INT32 dims: [1] optional: true }
]
output [
  { name: "output_ids" data_type: TYPE_INT32 dims: [-1, -1] },
  { name: "sequence_length" data_type: TYPE_INT32 dims: [-1] }
]
instance_group { count: 1 kind: KIND_CPU }
"""
    + parameter("gpt_model_type", "inflight_fused_batching")
    + parameter("gpt_model_path", "/only/on/the/server/llama")
    + parameter("exclude_input_in_output", "true")
    + parameter("tokenizer_dir", "${tokenizer_dir}")
    + parameter("xgrammar_tokenizer_info_path", "${xgrammar_tokenizer_info_path}")
    + parameter("guided_decoding_backend", "${guided_decoding_backend}"),
    "postprocessing": """\
name: "postprocessing"
backend: "python"
max_batch_size: 8
input [
  { name: "TOKENS" data_type: TYPE_INT32 dims: [-1, -1] },
  { name: "PROMPT" data_type: TYPE_INT32 dims: [-1] optional: true }
]
output [{ name: "TEXT" data_type: TYPE_STRING dims: [-1] }]
instance_group { count: 1 kind: KIND_CPU }
""",
    "ensemble": """\
name: "ensemble"
platform: "ensemble"
max_batch_size: 8
input [
  { name: "text_input" data_type: TYPE_STRING dims: [1] },
  { name: "max_tokens" data_type: TYPE_INT32 dims: [1] }
]
output [{ name: "text_output" data_type: TYPE_STRING dims: [-1] }]
ensemble_scheduling {
  step {
    model_name: "preprocessing" model_version: -1
    input_map { key: "QUERY" value: "text_input" }
    output_map { key: "INPUT_ID" value: "_ids" }
  }
  step {
    model_name: "tensorrt_llm" model_version: -1
    input_map { key: "input_ids" value: "_ids" }
    input_map { key: "request_output_len" value: "max_tokens" }
    output_map { key: "output_ids" value: "_tokens" }
  }
  step {
    model_name: "postprocessing" model_version: -1
    input_map { key: "TOKENS" value: "_tokens" }
    output_map { key: "TEXT" value: "text_output" }
  }
}
""",
}
PRE, LLM, POST, ENSEMBLE = CONFIGS


def write_repository(root, *edits):
    for name, text in CONFIGS.items():
        (root / name / "1").mkdir(parents=True)
        (root / name / "config.pbtxt").write_text(text)
        if '"python"' in text:
            (root / name / "1" / "model.py").write_text(MODEL_PY)
    for edit in edits:
        edit(root)
    return root


def rewrite(model, change):
    def edit(root):
        path = root / model / "config.pbtxt"
        before = path.read_bytes()
        after = change(before.decode())
        path.write_bytes(after if isinstance(after, bytes) else after.encode())
        assert path.read_bytes() != before

    return edit


def swap(model, old, new):
    return rewrite(model, lambda text: text.replace(old, new, 1))


def add(model, text):
    return rewrite(model, lambda before: f"{before}{text}\n")


def setting(key, value, model=LLM):
    """Of two parameters with one key, Triton keeps the later."""
    return add(model, parameter(key, value))


def create(path):
    """A folder where the path ends in a slash, else a Python model."""

    def edit(root):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).mkdir() if path.endswith("/") else (root / path).write_text(MODEL_PY)

    return edit


def remove(path):
    return lambda root: (
        shutil.rmtree(root / path) if (root / path).is_dir() else (root / path).unlink()
    )


def move(old, new):
    return lambda root: (root / old).rename(root / new)


def clone(model, name):
    def edit(root):
        shutil.copytree(root / model, root / name)
        swap(name, f'"{model}"', f'"{name}"')(root)

    return edit


def both(*edits):
    return lambda root: [edit(root) for edit in edits]
