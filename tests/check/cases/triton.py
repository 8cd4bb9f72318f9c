"""Edits that Triton itself refuses, each beside one that it takes.

`scripts/referee.py` gives every one of them to the real server.
"""

from tests.check.repository import (
    ENSEMBLE,
    LLM,
    POST,
    PRE,
    add,
    both,
    create,
    move,
    remove,
    rewrite,
    setting,
    swap,
    write_repository,
)
from tests.check.support import Case

SIZE = "max_batch_size: 8"
NOT_DECOUPLED = swap(LLM, "decoupled: true", "decoupled: false")
TOKENS = 'input_map { key: "TOKENS" value: "_tokens" }'
PROMPT_TO_POST = swap(ENSEMBLE, TOKENS, TOKENS + ' input_map { key: "PROMPT" value: "_ids" }')
IDS_TO_CLIENT = add(ENSEMBLE, 'output { name: "_ids" data_type: TYPE_INT32 dims: -1 }')
STOP_INPUT = add(ENSEMBLE, 'input { name: "stop" data_type: TYPE_STRING dims: -1 optional: true }')
QUERY = 'input_map { key: "QUERY" value: "text_input" }'
IDS = 'output_map { key: "output_ids" value: "_tokens" }'
LENGTHS = swap(ENSEMBLE, IDS, IDS + ' output_map { key: "sequence_length" value: "_n" }')


def batching(text):
    return add(PRE, f"dynamic_batching {{ {text} }}")


def tensor(text):
    return add(PRE, f'output {{ name: "EXTRA" {text} }}')


def integers(text):
    return tensor(f"data_type: TYPE_INT32 {text}")


def size(model, text):
    return swap(model, SIZE, f"max_batch_size: {text}")


# By what check says of the first edit: a name, the refused edit and the harmless one.
EDITS = {
    "config-syntax": [
        (
            "a byte order mark",
            rewrite(LLM, lambda text: "\ufeff" + text),
            rewrite(LLM, lambda text: text.replace("\n", "\r\n")),
        ),
        (
            "UTF-16",
            rewrite(LLM, lambda text: text.encode("utf-16")),
            rewrite(LLM, lambda text: b"# caf\xe9\n" + text.encode()),
        ),
        ("a no-break space", size(PRE, "\xa08"), add(PRE, "# a\xa0comment, ${x} and \\q")),
        ("a NUL byte", add(PRE, "# \0"), add(PRE, "\f")),
        ("a plus sign", size(PRE, "+8"), size(PRE, "0x8;")),
        ("a Python number", size(PRE, "1_0"), swap(PRE, "[-1]", "[- 1]")),
        ("a Windows path", setting("dir", r"C:\models", PRE), setting("dir", r"C:\\\xe9", PRE)),
        ("a field twice", add(PRE, SIZE), rewrite(PRE, lambda text: "max_batch_size: 0 " + text)),
        ("a trailing comma", swap(PRE, "[1]", "[1,]"), swap(PRE, "[1]", "1,")),
        ("a misspelt field", swap(LLM, "decoupled", "decouple"), swap(LLM, "true", "True")),
        ("a misspelt type", tensor("data_type: TYPE_FLOAT dims: 1"), integers("dims: 1")),
        ("an open brace", add(PRE, "dynamic_batching {"), add(PRE, "dynamic_batching < >")),
        ("a C comment", add(PRE, "// note"), add(PRE, "# note")),
    ],
    "placeholder": [
        ("in a number", size(LLM, "${size}"), setting("max_beam_width", "${max_beam_width}")),
        ("as the backend", swap(LLM, "tensorrtllm", "${backend}"), setting("x", "${x}", PRE)),
    ],
    "backend-unknown": [
        (
            "a typo",
            swap(LLM, '"tensorrtllm"', '"tensorrt_llm"'),
            swap(PRE, 'backend: "python"', ""),
        ),
        ("as a platform", swap(PRE, "backend", "platform"), swap(PRE, '"python"', "'python'")),
    ],
    "tensor-invalid": [
        ("no type", tensor("dims: 1"), integers("dims: [-1, 2, 2] reshape { shape: [-1, 4] }")),
        ("no dims", integers("dims: []"), integers("dims: [1, 1] reshape { shape: [] }")),
        ("a size of 0", integers("dims: 0"), integers("dims: -1")),
        (
            "a reshape of another size",
            integers("dims: [-1, 2] reshape { shape: [2, -1] }"),
            integers("dims: 4 reshape { shape: [2, 2] }"),
        ),
    ],
    "scheduling-invalid": [
        ("preferred", batching("preferred_batch_size: 9"), batching("preferred_batch_size: 8")),
        ("no default level", batching("priority_levels: 2"), batching("default_priority_level: 1")),
        (
            "ordering and priorities",
            batching("priority_levels: 2 default_priority_level: 1 preserve_ordering: true"),
            batching("priority_levels: 2 default_priority_level: 1"),
        ),
        ("GPUs", swap(LLM, "KIND_CPU", "KIND_CPU gpus: 0"), swap(LLM, "count: 1", "count: 0")),
        ("a cache", add(LLM, "response_cache { enable: true }"), add(LLM, "response_cache { }")),
    ],
    "stray-folder": [
        ("no config", remove(f"{PRE}/config.pbtxt"), create(f"{PRE}/config.pbtxt.orig")),
        ("an engine", create("engines/"), create("README.md")),
        ("a hidden one", create(".ipynb_checkpoints/"), create(f"{PRE}/1/__pycache__/")),
    ],
    "model-name": [("another", swap(PRE, PRE, "pre"), swap(PRE, f'name: "{PRE}"', ""))],
    "version-missing": [
        ("an ensemble's", remove(f"{ENSEMBLE}/1"), move(f"{ENSEMBLE}/1", f"{ENSEMBLE}/7")),
        ("a leading zero", move(f"{PRE}/1", f"{PRE}/01"), create(f"{PRE}/assets/")),
        (
            "by policy",
            add(PRE, "version_policy { specific { versions: 2 } }"),
            add(PRE, "version_policy { specific { versions: [1, 2] } }"),
        ),
    ],
    "model-file-missing": [
        ("an empty newer version", create(f"{PRE}/2/"), create(f"{PRE}/0/")),
        ("a backup", create(f"{PRE}/2.bak/model.py"), create(f"{PRE}/1.bak/model.py")),
    ],
    "ensemble-invalid": [
        ("instances", add(ENSEMBLE, "instance_group { count: 2 }"), setting("x", "1", ENSEMBLE)),
        (
            "a backend",
            add(ENSEMBLE, 'backend: "python"'),
            add(ENSEMBLE, "version_policy { all {} }"),
        ),
    ],
    "ensemble-model-missing": [
        ("a model", remove(POST), create(f"{POST}/2/model.py")),
        (
            "a version",
            swap(ENSEMBLE, "model_version: -1", "model_version: 2"),
            swap(ENSEMBLE, "model_version: -1", "model_version: 1"),
        ),
        (
            "no model_version",
            swap(ENSEMBLE, "model_version: -1", ""),
            both(swap(ENSEMBLE, "model_version: -1", ""), move(f"{PRE}/1", f"{PRE}/0")),
        ),
    ],
    "ensemble-wiring": [
        (
            "an unused input",
            STOP_INPUT,
            both(
                STOP_INPUT, swap(ENSEMBLE, QUERY, QUERY + 'input_map { key: "STOP" value: "stop" }')
            ),
        ),
        (
            "an unread tensor",
            LENGTHS,
            both(LENGTHS, add(ENSEMBLE, 'output { name: "_n" data_type: TYPE_INT32 dims: -1 }')),
        ),
        (
            "an unwritten output",
            add(ENSEMBLE, 'output { name: "x" data_type: TYPE_INT32 dims: 1 }'),
            swap(ENSEMBLE, "dims: [1] },", "dims: [1] optional: true },"),
        ),
    ],
    "ensemble-step-mismatch": [
        (
            "an output twice",
            add(POST, 'output { name: "TEXT" data_type: TYPE_STRING dims: -1 }'),
            both(
                add(POST, 'input { name: "TOKENS" data_type: TYPE_INT32 dims: [-1, -1] }'),
                add(LLM, 'output { name: "sequence_length" data_type: TYPE_INT32 dims: -1 }'),
                add(ENSEMBLE, 'output { name: "text_output" data_type: TYPE_STRING dims: -1 }'),
            ),
        ),
        ("an unknown output", swap(POST, '"TEXT"', '"OUT"'), swap(POST, '"PROMPT"', '"OTHER"')),
        (
            "a required input",
            swap(PRE, " optional: true", ""),
            swap(LLM, 'len" ', 'len" optional: true '),
        ),
    ],
    "ensemble-tensor-mismatch": [
        ("a type", swap(POST, "TYPE_INT32", "TYPE_INT64"), swap(POST, "[-1, -1]", "[1, -1]")),
        (
            "a reshape",
            swap(ENSEMBLE, "INT32 dims: [1]", "INT32 dims: [1] reshape { shape: [] }"),
            swap(ENSEMBLE, "INT32 dims: [1]", "INT32 dims: [1, 1] reshape { shape: [1] }"),
        ),
        ("a rank", swap(POST, "[-1, -1]", "[-1]"), swap(PRE, "dims: [1]", "dims: [-1]")),
    ],
    "ensemble-batch-size": [
        ("above a step's", size(POST, "4"), size(ENSEMBLE, "4")),
        (
            "above every step's but one",
            both(size(ENSEMBLE, "9"), size(PRE, "9"), size(LLM, "9")),
            size(POST, "0"),
        ),
    ],
    "ensemble-decoupled": [
        (
            "a cache",
            add(ENSEMBLE, "response_cache { enable: true }"),
            add(ENSEMBLE, "model_transaction_policy { decoupled: true }"),
        ),
        ("the prompt goes round", PROMPT_TO_POST, both(PROMPT_TO_POST, NOT_DECOUPLED)),
        ("an output goes round", IDS_TO_CLIENT, both(IDS_TO_CLIENT, NOT_DECOUPLED)),
    ],
}


def edited(*edits):
    return lambda folder: [write_repository(folder, *edits)]


CASES = [
    Case(f"{rule}, {name}", rule, edited(refused), edited(harmless))
    for rule, edits in EDITS.items()
    for name, refused, harmless in edits
]
