"""Our data about the backend, held against an independent reading of NVIDIA's templates."""

import json
from pathlib import Path

import pytest

from tritongen.trtllm.parameters import INERT_KEYS, PARAMETERS
from tritongen.trtllm.releases import Release
from tritongen.trtllm.tensors import RENAMED, inputs_of, outputs_of

_VERSIONS = {"0.20-dev": "0.20.0", "1.x": "1.2.0"}


@pytest.fixture(scope="module")
def facts():
    return json.loads(Path(__file__).with_name("tensors.json").read_text())


def upstream(facts, section, label):
    at = facts["release_order"].index
    entries = facts["tensorrt_llm"][section]
    return {e["name"]: e for e in entries if at(e["first"]) <= at(label) <= at(e["last"])}


@pytest.mark.parametrize(("section", "ours"), [("inputs", inputs_of), ("outputs", outputs_of)])
def test_every_tensor_has_upstreams_name_type_shape_and_releases(facts, section, ours):
    releases = {
        label: Release.parse(_VERSIONS.get(label, label)) for label in facts["release_order"]
    }
    known = {name for release in releases.values() for name in ours(release)}
    for label, release in releases.items():
        theirs, tensors = upstream(facts, section, label), ours(release)
        if label == "0.19.0":
            tensors = {n: t for n, t in tensors.items() if n not in RENAMED.values()}
        assert tensors.keys() == theirs.keys() & known, label
        for name, tensor in tensors.items():
            entry = theirs[name]
            assert entry["dtype"] in (f"TYPE_{tensor.dtype}", "configurable"), name
            assert (entry["dims"], entry["reshape"] == []) == (list(tensor.dims), tensor.scalar), (
                name
            )
            if section == "inputs":
                assert (entry["optional"], entry["allow_ragged_batch"]) == (
                    tensor.optional,
                    tensor.ragged,
                )


def test_every_parameter_of_upstreams_templates_is_known_from_its_release(facts):
    # The templates had these before the backend read them, or after it read them again.
    exceptions = {
        "multi_block_mode",
        "enable_context_fmha_fp32_acc",
        "enable_trt_overlap",
        *INERT_KEYS,
    }
    for entry in facts["tensorrt_llm"]["parameters"]:
        if entry["name"] not in exceptions:
            assert PARAMETERS[entry["name"]].since == Release.parse(entry["first"]).series


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("kv_cache_host_memory_bytes", "8GB", 8),
        ("max_tokens_in_paged_kv_cache", "1e9", 1),
        ("kv_cache_free_gpu_mem_fraction", "0.5x", 0.5),
        ("kv_cache_free_gpu_mem_fraction", "${fraction}", None),
        ("enable_kv_cache_reuse", "yes", None),
        ("enable_kv_cache_reuse", "TRUE", True),
    ],
)
def test_values_are_read_as_the_backend_reads_them(key, text, value):
    assert PARAMETERS[key].as_backend_reads(text) == value


@pytest.mark.parametrize(
    ("version", "series", "tag"),
    [
        ("0.12", (0, 12), "24.08"),
        ("0.17.0.post1", (0, 17), "25.02"),
        ("0.18.0.dev2025020400", (0, 19), None),
        ("1.2.0rc6", (1, 2), None),
        ("1.2.1+local", (1, 2), "26.07"),
    ],
)
def test_a_version_has_its_series_and_only_an_exact_image(version, series, tag):
    release = Release.parse(version)
    assert release.series == series
    assert release.image == (tag and f"nvcr.io/nvidia/tritonserver:{tag}-trtllm-python-py3")
