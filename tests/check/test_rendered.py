"""Whatever `render` writes passes `check`."""

import random
import shutil

import pytest
from tokenizers import Tokenizer, models

from tests.check.repository import LLM, setting
from tests.check.support import found
from tests.support.cli import tritongen
from tests.support.engines import write_encoder_decoder, write_engine, write_whisper
from tests.support.tokenizers import EOS, SMALL_VOCABULARY, write_model

RELEASES = [
    "0.12.0",
    "0.13.0",
    "0.14.0",
    "0.15.0",
    "0.16.0",
    "0.17.0.post1",
    "0.18.2",
    "0.19.0",
    "0.20.0",
    "0.21.0",
]
RELEASES += ["1.0.0", "1.1.0", "1.2.1"]
SETTINGS = (
    "triton_max_batch_size=3",
    "postprocessing_instance_count=4",
    "preprocessing_instance_count=2",
    "bls_instance_count=2",
    "max_queue_size=16",
    "max_queue_delay_microseconds=100",
)
TEXT_SETTINGS = ("engine_instance_count=2", "batch_scheduler_policy=max_utilization")
ENGINE_SETTINGS = (
    "kv_cache_host_memory_bytes=45000000000",
    "multi_block_mode=false",
    "max_tokens_in_paged_kv_cache=100000",
)
WHISPER_SIZE = {"vocab_size": 1512}


@pytest.fixture(scope="module")
def hugging_face(tmp_path_factory):
    """A synthetic model of each family."""
    root = tmp_path_factory.mktemp("models")
    pair = {"is_encoder_decoder": True, "decoder_start_token_id": EOS}
    whisper = write_model(root / "whisper", config=pair | WHISPER_SIZE | {"model_type": "whisper"})
    names = "endoftext startoftranscript en translate transcribe startofprev nospeech notimestamps"
    tokenizer = Tokenizer(models.WordLevel({"a": 0, "b": 1, "c": 2}, "a"))
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names.split()])
    tokenizer.save(str(whisper / "tokenizer.json"))
    (whisper / "tokenizer_config.json").write_text("{}")
    text, t5 = write_model(root / "text"), write_model(root / "t5", config=pair)
    return {"text": text, "pytorch": text, "t5": t5, "whisper": whisper}


def text_engine(folder, release, rng):
    ranks, paged = rng.choice([1, 3]), rng.random() < 0.5
    model = {"mapping": {"world_size": ranks, "tp_size": ranks}, **SMALL_VOCABULARY}
    model["logits_dtype"] = rng.choice(["float16", "float32"])
    build = {"max_beam_width": rng.choice([1, 4]), "max_batch_size": rng.choice([4, 256])}
    build |= {f"gather_{kind}_logits": rng.random() < 0.3 for kind in ("context", "generation")}
    build["lora_config"] = {"lora_target_modules": ["attn_q"]}
    plugins = {"use_paged_context_fmha": paged, "lora_plugin": rng.choice([None, "auto"])}
    write_engine(folder, release, model, build, plugins)
    return ["enable_chunked_context=true"] * (paged and rng.random() < 0.5)


def deployment(family, release, folder, rng):
    """The flags of one `render`."""
    settings = rng.sample(SETTINGS, rng.randrange(3))
    flags = rng.choice([[], ["--streaming"], ["--no-streaming"]])
    if family == "pytorch":
        flags += ["--runtime", "pytorch"]
    elif family == "text" and rng.random() < 0.25:
        flags += ["--trtllm", release, *rng.choice([[], ["--engine-path", "/on/the/server"]])]
    else:
        if family == "text":
            settings += text_engine(folder, release, rng)
        elif family == "t5":
            write_encoder_decoder(folder, release, SMALL_VOCABULARY)
        else:
            write_whisper(folder, release, WHISPER_SIZE, WHISPER_SIZE)
        settings += rng.sample(
            ENGINE_SETTINGS + TEXT_SETTINGS * (family == "text"), rng.randrange(3)
        )
        flags += ["--engine", folder, *rng.choice([[], ["--engine-path", "/on/the/server"]])]
    return [*flags, *(word for setting in settings for word in ("--set", setting))]


def families_of(release):
    index = RELEASES.index(release)
    whisper, pytorch = index >= RELEASES.index("0.15.0"), release == "1.2.1"
    return ["text", "t5", *["whisper"] * whisper, *["pytorch"] * pytorch]


@pytest.mark.parametrize(
    ("release", "family"), [(each, family) for each in RELEASES for family in families_of(each)]
)
def test_what_render_writes_has_no_findings(release, family, hugging_face, tmp_path):
    rng, output = random.Random(f"{release} {family}"), tmp_path / "models"
    for name in ("", "second") if family in ("text", "pytorch") else ("",):
        flags = deployment(family, release, tmp_path / f"engine{name}", rng)
        flags += ["--name", name] if name else []
        tritongen("render", "--hf-model", hugging_face[family], "-o", output, *flags)
        old_beams = {"beams-with-streaming?"} if release == "0.12.0" else set()
        assert set(found(output)) <= old_beams


@pytest.mark.parametrize("second", ["t5", "whisper", "pytorch"])
def test_what_one_server_cannot_run_is_refused_unless_it_is_for_rehearsal_only(
    second, hugging_face, tmp_path
):
    def render(family, *flags, status=0):
        model = hugging_face[family]
        return tritongen("render", "--hf-model", model, "-o", output, *flags, status=status)

    output = tmp_path / "models"
    flags = ["--name", "b", *deployment(second, "1.2.1", tmp_path / "engine", random.Random(0))]
    render("text", "--engine-path", "/on/the/server")
    assert "a repository of its own" in render(second, *flags, status=1)
    assert not (output / "ensemble_b").exists()
    render(second, *flags, "--allow", "server-conflict")
    assert found(output) == ["server-conflict"]
    assert "could not be served on a GPU as it is" in render("text")
    assert found(output) == ["server-conflict?"]


def test_an_edit_is_held_against_the_recorded_engine_where_the_engine_is_elsewhere(
    hugging_face, tmp_path
):
    engine, output = write_engine(tmp_path / "engine", model=SMALL_VOCABULARY), tmp_path / "models"
    tritongen("render", "--hf-model", hugging_face["text"], "-o", output, "--engine", engine)
    shutil.rmtree(engine)
    assert found(output) == []
    setting("max_beam_width", "2", LLM)(output)
    assert found(output) == ["parameter-refused"]
