"""What only some releases have or do, by name: `release.series in features.WHISPER_ON_TRITON`.

Tensors, parameters, build flags and architectures have their releases in their own tables.
"""

from dataclasses import dataclass

from tritongen.trtllm.releases import OLDEST, Series, series_text


@dataclass(frozen=True)
class Span:
    """From the series `first` to the series `last`, both included."""

    first: Series = (0, 0)
    last: Series = (999, 0)

    def __contains__(self, series: Series) -> bool:
        return self.first <= series <= self.last

    @property
    def since(self) -> str:
        return series_text(self.first)


# Triton's `tensorrtllm` backend.
KNOWN_BACKEND = Span(OLDEST)
"""Its source was read from here on."""
WHISPER_ON_TRITON = Span((0, 15))
CROSS_CACHE_FRACTION_REQUIRED = Span((0, 15))
STREAMED_BEAMS = Span((0, 13))
ATTENTION_WINDOW_BY_LAYER = Span((0, 13))
KV_REUSE_BY_DEFAULT = Span((0, 19))
LOOKAHEAD_SIZES_REQUIRED = Span((0, 19))
FILLER_OUTPUTS = Span(last=(0, 13))
FILLER_SPANS_PROMPT = Span(last=(0, 12))
SEQUENCE_INDEX_ALWAYS_SENT = Span((0, 14), (0, 15))

# The PyTorch runtime.
PYTORCH_RUNTIME = Span((1, 2))
"""Earlier releases have one, whose interface tritongen's engine model does not speak."""
PYTORCH_BY_DEFAULT = Span((1, 0))
"""`LLM()` and `trtllm-serve` mean the PyTorch runtime unless they are told otherwise."""
MODELOPT_EXPORT_READ = Span((1, 2), (1, 2))
"""These releases hold the ModelOpt whose export script was read."""

# The images.
FREES_ABANDONED_STREAMS = Span((1, 2))
"""Before Triton 26.03, an ensemble whose step is cancelled keeps every later engine response."""
MERGES_AS_PAIRS = Span((0, 15))
"""The image's `tokenizers` reads a BPE merge that is written as a list of two tokens."""
EXAMPLES_IN_IMAGE = Span((0, 17))

# The converters.
CONVERTERS_READ = Span((0, 12), (0, 16))
CONVERTERS_IN_CORE_FOLDER = Span((0, 20))
TIED_HEAD_NEEDS_FLAG = Span((0, 13), (0, 15))

# `trtllm-build`.
BLOCKS_OF_64_TOKENS = Span(last=(0, 18))
LLAMA3_ROPE_STRETCHES_DEFAULT_LENGTH = Span(last=(0, 15))
LENGTHS_DERIVED = Span((0, 11))
"""The builder works the lengths out from `--max_seq_len` and the model."""
ENCODER_LENGTHS_MUST_AGREE = Span((0, 12))
WHISPER_LENGTH_IN_FRAMES = Span((0, 13))
"""Earlier releases counted the encoder's input in positions, of two frames each."""
CONTEXT_LOGITS_EXCLUDE_DRAFTS = Span((0, 10))
FUSED_MLP_BY_DEFAULT = Span((0, 13))
FUSIONS_SWITCHED_OFF = Span((0, 13))
"""The builder switches off a fusion that does not suit the model."""
REDUCE_FUSION_BEYOND_LLAMA = Span((0, 16))
REDUCE_FUSION_EXCLUDES_STAGES = Span((0, 14), (0, 15))
FAST_BUILD_EXCLUDES_INTEGER_WEIGHTS = Span(last=(0, 15))
STREAMINGLLM_KNOWN_GONE = Span((1, 3))
PAGED_FMHA_BY_DEFAULT = Span((0, 19))
PAGED_FMHA_REFUSES_CACHES = Span((0, 9), (0, 18))
PAGED_FMHA_WITH_FP8_CACHE = Span((0, 10))
FP8_FMHA_CHECKS_GPU = Span((0, 16))
FP8_FMHA_SEEN_TO_ABORT = Span((0, 12), (0, 14))
FMHA_CONFLICTS_OVERRIDDEN = Span((0, 19))
"""The builder switches an attention option off and warns, where earlier ones stop."""
FMHA_OVERRIDES_READ = Span((1, 3))
