"""Small repositories in the style of NVIDIA's, written from its tensor and parameter names."""

import json
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import tritongen
from tests.support.engines import write_engine
from tests.support.tokenizers import SMALL_VOCABULARY, write_model
from tritongen.formats.spec import read_spec

INPUTS = ["text_input STRING 1 required", "max_tokens INT32 1 required", "temperature FP32 1"]
OUTPUTS = ["text_output STRING -1"]


def tensors(kind, declarations):
    """Each is a name, a type, its dims between commas, and perhaps `required`."""
    for name, dtype, dims, *required in map(str.split, declarations):
        optional = "optional: true" if kind == "input" and not required else ""
        yield f'{kind} {{ name: "{name}" data_type: TYPE_{dtype} dims: [{dims}] {optional} }}'


def write_config(folder, *lines, inputs=(), outputs=(), batch=8, **parameters):
    pairs = (
        f"parameters {{ key: {json.dumps(key)} value {{ string_value: {json.dumps(value)} }} }}"
        for key, value in parameters.items()
        if value is not None
    )
    head = [f'name: "{folder.name}"', f"max_batch_size: {batch}", *lines]
    (folder / "1").mkdir(parents=True, exist_ok=True)
    text = [*head, *tensors("input", inputs), *tensors("output", outputs), *pairs]
    (folder / "config.pbtxt").write_text("\n".join(text) + "\n")


def step(model, inputs, outputs):
    maps = [f'input_map {{ key: "{key}" value: "{value}" }}' for key, value in inputs.items()]
    maps += [f'output_map {{ key: "{key}" value: "{value}" }}' for key, value in outputs.items()]
    return f'step {{ model_name: "{model}" {" ".join(maps)} }}'


@dataclass
class Move:
    """An old repository, with its engine and model, and the spec that replaces it."""

    root: Path

    def __post_init__(self):
        self.old, self.spec = self.root / "old", self.root / "tritongen.yaml"
        self.new = self.root / "model_repos" / "old"
        self.model = write_model(self.root / "model")
        self.engine = write_engine(self.root / "engine", model=SMALL_VOCABULARY)

    def write_engine_model(self, name="tensorrt_llm", *lines, decoupled="true", **parameters):
        stock = {"gpt_model_type": "inflight_fused_batching", "gpt_model_path": str(self.engine)}
        write_config(
            self.old / name,
            'backend: "tensorrtllm"',
            f"model_transaction_policy {{ decoupled: {decoupled} }}",
            *lines,
            inputs=["input_ids INT32 -1"],
            outputs=["output_ids INT32 -1,-1"],
            **stock | parameters,
        )

    def write_steps(
        self, names=("preprocessing", "postprocessing"), marks=None, add=None, skip=None
    ):
        """`marks` are the inputs of preprocessing that show its age."""
        python, marks = 'backend: "python"', marks or ["DECODER_QUERY STRING 1"]
        first, last = (self.old / name for name in names)
        tokenizer = {"tokenizer_dir": str(self.model)}
        write_config(first, python, inputs=marks, add_special_tokens=add, **tokenizer)
        write_config(last, python, skip_special_tokens=skip, **tokenizer)

    def write_ensemble(
        self,
        name="ensemble",
        steps=("preprocessing", "tensorrt_llm", "postprocessing"),
        **declared,
    ):
        first, engine, last, *further = steps
        wired = [
            step(first, {"QUERY": "text_input"}, {"INPUT_ID": "ids"}),
            step(engine, {"input_ids": "ids"}, {"output_ids": "tokens"}),
            step(last, {"TOKENS_BATCH": "tokens"}, {"OUTPUT": "text_output"}),
            *(step(each, {"TEXT": "text_output"}, {}) for each in further),
        ]
        lines = ('platform: "ensemble"', f"ensemble_scheduling {{ {' '.join(wired)} }}")
        write_config(self.old / name, *lines, **{"inputs": INPUTS, "outputs": OUTPUTS} | declared)

    def write_bls(self, name="tensorrt_llm_bls", *lines, decoupled="true", **declared):
        lines += ('backend: "python"', f"model_transaction_policy {{ decoupled: {decoupled} }}")
        write_config(self.old / name, *lines, **{"inputs": INPUTS, "outputs": OUTPUTS} | declared)

    def write_all(self):
        self.write_engine_model()
        self.write_steps()
        self.write_ensemble()
        self.write_bls()
        return self

    def run(self, *flags, status=0):
        return tritongen("import", self.old, "-o", self.spec, "--force", *flags, status=status)

    def report(self, *flags, status=0):
        return json.loads(self.run(*flags, "--format", "json", status=status))

    @property
    def entry(self):
        [entry] = read_spec(self.spec).deployments.values()
        return entry
