"""The synthetic configs of the models in foreign.py."""

import shutil
from pathlib import Path

TEXT, SPEECH = "text_output", "TRANSCRIPTS"
# A trailing ! marks a required input, and [] an open dimension.
MODELS = {
    "llm_api": (
        "text_input:STRING[]! streaming:BOOL sampling_param_max_tokens:INT32 "
        "sampling_param_top_k:INT32 sampling_param_temperature:FP32 sampling_param_seed:UINT64 "
        "sampling_param_stop:STRING[]",
        TEXT,
        {"calls": "tensorrt_llm_bls", "cumulative": "yes"},
    ),
    "legacy": (
        "text_input:STRING[]! max_tokens:UINT32[]! bad_words:STRING[]! stop_words:STRING[]!",
        TEXT,
        {"calls": "tensorrt_llm_bls"},
    ),
    "templated": (
        "text_input:STRING! max_tokens:INT32!",
        TEXT,
        {"calls": "ensemble_echo", "template": "Please continue.\\n"},
    ),
    "searcher": (
        "text_input:STRING! max_tokens:INT32! beam_width:INT32",
        TEXT,
        {"calls": "tensorrt_llm_bls_beams", "tensorrt_llm_model_name": "tensorrt_llm_beams"},
    ),
    "streaming_whisper": (
        "TEXT_PREFIX:STRING! WAV:FP32[]! WAV_LENS:INT32",
        SPEECH,
        {"calls": "ensemble_speech", "cumulative": "yes"},
    ),
    "needs_tenant": ("text_input:STRING! tenant:STRING!", TEXT, {}),
    "guardrail": ("TEXT:STRING!", "CATEGORY", {}),
}
NOT_DECOUPLED = ("legacy", "templated", "searcher")


def write_foreign_models(repository):
    for name, (inputs, output, parameters) in MODELS.items():
        lines = [
            'backend: "python"',
            f"max_batch_size: {int(name != 'llm_api')}",
            f"model_transaction_policy {{ decoupled: {name not in NOT_DECOUPLED} }}",
            "instance_group { kind: KIND_CPU }",
            f'output {{ name: "{output}" data_type: TYPE_STRING dims: -1 }}',
            *map(_input, inputs.split()),
            *(
                f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'
                for key, value in parameters.items()
            ),
        ]
        (repository / name / "1").mkdir(parents=True)
        (repository / name / "config.pbtxt").write_text("\n".join(lines))
        shutil.copy(Path(__file__).with_name("foreign.py"), repository / name / "1/model.py")


def _input(spec):
    name, kind = spec.split(":")
    return (
        f'input {{ name: "{name}" data_type: TYPE_{kind.rstrip("[]!")} '
        f"dims: {-1 if '[]' in kind else 1} optional: {not kind.endswith('!')} }}"
    )
