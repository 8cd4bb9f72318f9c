import pytest

from tests.support.cli import tritongen

SPEC = """\
version: 1
deployments:
  chat:
    hf-model: model
    engine: engine
    trtllm: 0.20
    streaming: no
    set:
      max_queue_size: 7
      gpu_device_ids: [1]
  draft:
    tokenizer: ./model
    name: draft
    engine_path: /srv/draft
    output: model_repos/chat
    set: [max_queue_size=9]
"""
GROWING_ALIASES = "      x0: &a0 a\n" + "".join(
    f"      x{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


def render(shop, text, status=0, encoding="utf-8"):
    shop.engine("0.20.0")
    shop.output = shop.root / "model_repos/chat"
    (shop.root / "tritongen.yaml").write_bytes(text.encode(encoding))
    return tritongen("render", shop.root / "tritongen.yaml", status=status)


def test_a_spec_is_the_flags_with_paths_relative_to_itself(shop):
    render(shop, SPEC)
    flags = [
        "--trtllm",
        "0.20",
        "--no-streaming",
        "--set",
        "max_queue_size=7",
        "--set",
        "gpu_device_ids=1",
    ]
    assert "no drift" in shop.render("--engine", shop.root / "engine", *flags, "--check")
    assert shop.parameters("tensorrt_llm_draft")["gpt_model_path"] == "/srv/draft"


def test_merge_keys_and_a_version_of_one_point_zero_are_read(shop):
    text = "version: 1.0\ndeployments:\n  chat: &base {hf-model: model, name: a}\n"
    render(shop, text + "  b: {<<: *base, name: b, output: model_repos/chat, engine: null}\n")
    assert {"ensemble_a", "ensemble_b"} <= {path.name for path in shop.output.iterdir()}


def test_the_default_spec_is_in_the_current_folder(shop, monkeypatch):
    monkeypatch.chdir(shop.root)
    assert "there is no tritongen.yaml here" in tritongen("render", status=2)
    assert "or --hf-model" in tritongen("render", "meta-llama/Llama-3.1-8B", status=2)
    render(shop, SPEC)
    assert "no drift" in tritongen("render", "--check")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_give_the_same_repository(shop, encoding):
    render(shop, SPEC)
    for path in [shop.root / "tritongen.yaml", *shop.root.glob("[em]*/*.json")]:
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert "no drift" in tritongen("render", shop.root / "tritongen.yaml", "--check")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "engine: engine",
            "engin: engine",
            "chat: unknown key 'engin'\n  fix: did you mean engine?",
        ),
        ("version: 1", "version: 2", "format version '2' is unknown"),
        ("  draft:", "  chat:", "tritongen.yaml:11: 'chat' is given twice"),
        ("  draft:", "  ../draft:", "cannot name a folder"),
        ("streaming: no", "streaming: maybe", "streaming must be true or false"),
        ("    name: draft\n", "", "both have a model named ensemble"),
        ("    hf-model: model\n", "", "chat: hf-model is missing"),
        ("    engine: engine", "\tengine: engine", "tritongen.yaml:5: not valid YAML"),
        ("max_queue_size=9", "max_queue_size=many", "must be an integer"),
        ("version: 1", "version:\xa01", "no-break spaces"),
        ("engine: engine", "engine: ~nosuchuser/e", "chat: engine: ~nosuchuser is no user's"),
        ("output: model_repos/chat", 'output: "a\\0b"', "draft: output: holds a NUL"),
        ("max_queue_size: 7", 'max_queue_size: "7\\0"', "max_queue_size: holds a NUL"),
        ("engine: engine", "engine: [a, b]", "chat: engine takes one value"),
        ("      max_queue_size: 7\n", GROWING_ALIASES, "aliases expand past the limit"),
        (SPEC, "- a\n", "expected a mapping of deployments"),
    ],
)
def test_a_mistake_in_a_spec_is_named_and_nothing_is_written(shop, old, new, message):
    assert message in render(shop, SPEC.replace(old, new), status=2)
    assert not (shop.root / "model_repos").exists()


def test_the_runtime_flag_upgrades_a_whole_spec(shop):
    render(shop, SPEC.replace("      gpu_device_ids: [1]\n", ""))
    spec = shop.root / "tritongen.yaml"
    tritongen("render", spec, "--runtime", "pytorch", "--trtllm", "1.3.0")
    assert {shop.config(m).backend for m in ("tensorrt_llm", "tensorrt_llm_draft")} == {"python"}
    assert "only --runtime" in tritongen("render", spec, "--name", "x", status=2)
