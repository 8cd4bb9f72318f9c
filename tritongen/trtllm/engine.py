"""An engine's `config.json`, read into the facts that a deployment depends on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tritongen.documents import read_json
from tritongen.errors import InputError
from tritongen.trtllm.checkpoint import model_from
from tritongen.trtllm.fields import Fields
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.releases import Release

Family = Literal["decoder", "encoder-decoder", "whisper"]

_REBUILD = "build it again with trtllm-build from TensorRT-LLM 0.12 to 1.2."
_NOT_AN_ENGINE = {
    Kind.LEGACY_ENGINE: _REBUILD,
    Kind.CHECKPOINT: "build it with `trtllm-build --checkpoint_dir`, and give its --output_dir.",
    Kind.HUGGING_FACE: "give it as --hf-model. --engine takes the --output_dir of trtllm-build.",
    Kind.UNKNOWN: "give the --output_dir of trtllm-build, which holds config.json and "
    "rank0.engine, or a folder with encoder/ and decoder/.",
}


@dataclass(frozen=True)
class Build:
    """One output of `trtllm-build`. Manifests store these fields: a new one needs a default."""

    version: str
    architecture: str
    dtype: str
    vocab_size: int
    max_batch_size: int
    max_input_len: int
    max_seq_len: int
    max_num_tokens: int | None = None
    max_beam_width: int = 1
    max_encoder_input_len: int | None = None
    model_type: str | None = None
    logits_dtype: str = "float32"
    hidden_size: int | None = None
    num_hidden_layers: int | None = None
    n_mels: int | None = None
    world_size: int = 1
    pp_size: int = 1
    quant_algo: str | None = None
    kv_cache_quant_algo: str | None = None
    kv_cache_type: str = "paged"
    gpt_attention_plugin: bool = True
    remove_input_padding: bool = True
    context_fmha: bool = True
    use_paged_context_fmha: bool = False
    gather_context_logits: bool = False
    gather_generation_logits: bool = False
    lora: bool = False
    max_prompt_embedding_table_size: int = 0
    speculative_decoding_mode: int = 1
    weight_streaming: bool = False
    num_key_value_heads: int | None = None
    head_size: int | None = None

    @property
    def batches_in_flight(self) -> bool:
        packed = self.gpt_attention_plugin and self.remove_input_padding
        return packed and self.kv_cache_type != "continuous"

    def longest_prompt(self, chunked_context: bool = False) -> int:
        if chunked_context:
            return self.max_seq_len - 1
        if self.context_fmha and self.remove_input_padding:
            return min(self.max_seq_len - 1, self.max_num_tokens or self.max_seq_len)
        return self.max_input_len


@dataclass(frozen=True)
class Engine:
    """What one `tensorrt_llm` model serves: a decoder, and for T5, BART and Whisper an encoder."""

    decoder: Build
    encoder: Build | None = None

    @property
    def family(self) -> Family:
        if self.encoder is None:
            return "decoder"
        return "whisper" if self.encoder.architecture == "WhisperEncoder" else "encoder-decoder"

    @property
    def is_one_half(self) -> bool:
        halves = ("WhisperEncoder", "EncoderModel", "DecoderModel")
        return self.encoder is None and self.decoder.architecture in halves

    @property
    def release(self) -> Release:
        return Release.parse(self.decoder.version)

    @property
    def max_batch_size(self) -> int:
        return min(self.decoder.max_batch_size, (self.encoder or self.decoder).max_batch_size)

    @property
    def longest_encoder_input(self) -> int | None:
        """In tokens, or for Whisper in feature frames."""
        if self.encoder is None:
            return None
        if self.family == "whisper" or not self.decoder.max_encoder_input_len:
            return self.encoder.max_input_len
        return min(self.encoder.max_input_len, self.decoder.max_encoder_input_len)

    @property
    def encoder_positions(self) -> int:
        """What one request takes of the cross cache. Whisper's encoder halves its frames."""
        return (self.longest_encoder_input or 0) // (2 if self.family == "whisper" else 1)


def read_engine(folder: Path) -> Engine:
    if kind_of(folder) is Kind.ENCODER_DECODER:
        return Engine(read_build(folder / "decoder"), read_build(folder / "encoder"))
    return Engine(read_build(folder))


def read_build(folder: Path) -> Build:
    kind = kind_of(folder)
    if kind is not Kind.ENGINE:
        what = "is a file, not a folder" if folder.exists() else "does not exist"
        what = f"is {kind.value}" if folder.is_dir() else what
        raise InputError(f"{folder} {what}", _NOT_AN_ENGINE.get(kind, _NOT_AN_ENGINE[Kind.UNKNOWN]))
    path = folder / "config.json"
    return _build_from(Fields(path, read_json(path)))


def _build_from(root: Fields) -> Build:
    model, build = root.section("pretrained_config"), root.section("build_config")
    plugins, quantization = build.section("plugin_config"), model.section("quantization")
    version = root.require("version", str)
    try:
        Release.parse(version)
    except InputError as error:
        raise InputError(f"{root.path}: version {error.message}") from None
    architecture = model.require("architecture", str)
    max_input_len = build.size("max_input_len")
    # Until 0.10 the output had a limit of its own.
    max_output_len = build.get("max_output_len", int)
    paged = plugins.flag("paged_kv_cache")
    sizes = model_from(model)
    return Build(
        version=version,
        architecture=architecture,
        dtype=model.require("dtype", str),
        vocab_size=model.size("vocab_size", default=0 if "Encoder" in architecture else None),
        max_batch_size=build.size("max_batch_size"),
        max_input_len=max_input_len,
        max_seq_len=build.size("max_seq_len", max_output_len and max_input_len + max_output_len),
        max_num_tokens=build.size("max_num_tokens", default=0) or None,
        max_beam_width=build.size("max_beam_width", default=1),
        max_encoder_input_len=build.get("max_encoder_input_len", int),
        model_type=model.get("model_type", str),
        logits_dtype=model.get("logits_dtype", str) or "float32",
        hidden_size=model.get("hidden_size", int),
        num_hidden_layers=model.get("num_hidden_layers", int),
        n_mels=model.size("n_mels") if architecture == "WhisperEncoder" else None,
        world_size=model.section("mapping").size("world_size", default=1),
        pp_size=model.section("mapping").size("pp_size", default=1),
        quant_algo=quantization.get("quant_algo", str),
        kv_cache_quant_algo=quantization.get("kv_cache_quant_algo", str),
        kv_cache_type=(
            "paged" if paged else (build.get("kv_cache_type", str) or "continuous").lower()
        ),
        gpt_attention_plugin=bool(plugins.values.get("gpt_attention_plugin")),
        remove_input_padding=plugins.flag("remove_input_padding"),
        context_fmha=plugins.flag("context_fmha"),
        use_paged_context_fmha=plugins.flag("use_paged_context_fmha"),
        gather_context_logits=build.flag("gather_context_logits"),
        gather_generation_logits=build.flag("gather_generation_logits"),
        lora=bool(
            plugins.values.get("lora_plugin")
            and build.section("lora_config").get("lora_target_modules", list)
        ),
        max_prompt_embedding_table_size=build.get("max_prompt_embedding_table_size", int) or 0,
        speculative_decoding_mode=build.get("speculative_decoding_mode", int) or 1,
        weight_streaming=build.flag("weight_streaming"),
        num_key_value_heads=max(sizes.kv_heads_by_layer, default=0) or None,
        head_size=sizes.head_size or None,
    )
