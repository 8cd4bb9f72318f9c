"""What converting, quantising and `trtllm-build` print when they fail or overrule a flag."""

from tritongen.check.logs.signature import Role, Signature

_CHECK_FLAGS = "`tritongen check CHECKPOINT --build 'FLAGS'` lists every such conflict at once."

SIGNATURES = (
    Signature(
        "log-build-option-overridden",
        Role.NOTICE,
        r"context fmha is (?:disabled(?:,| because)|enabled (?:by default )?to support)"
        r"|overriding (?:reduce_fusion|user_buffer|norm_quant_fusion) to false"
        r"|option --\w{1,60} is deprecated",
        "The builder overruled an option or calls it deprecated, and went on.",
        f"if you need the option, remove what it conflicts with. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-sequence-beyond-positions",
        Role.NOTICE,
        # A Whisper encoder always draws this warning, for its 3000 frames and 1500 positions.
        r"^(?!.{0,300}\b3000\b.{0,100}\b1500\b).{0,600}the model accuracy might be affected",
        "max_seq_len is beyond the positions that the model was trained on.",
        "lower --max_seq_len, unless the model is known to extrapolate.",
        "builder source",
    ),
    Signature(
        "log-paged-fmha-int8-kv-cache",
        Role.CAUSE,
        r"paged context fmha does(?:n.{1,2}t| not) work with (?:fp8/)?int8 kv cache",
        "Paged context FMHA cannot be built with this quantised KV cache.",
        "quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or build with "
        "--use_paged_context_fmha disable. Do not edit the label in config.json.",
        "TensorRT-LLM #2112, #2166",
    ),
    Signature(
        "log-fp8-fmha-without-fp8-kv-cache",
        Role.CAUSE,
        r"getIdx\(\) should not be used with entry",
        "This has come from --use_fp8_context_fmha on FP8 weights whose KV cache is not FP8.",
        "quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or drop the flag.",
        "TensorRT-LLM #2112, #2447",
    ),
    Signature(
        "log-fp8-fmha-unavailable",
        Role.CAUSE,
        r"fp8 (?:paged )?(?:context )?fmha (?:must be used together|only works with|cannot be "
        r"enabled)",
        "FP8 context FMHA needs FP8 weights, context FMHA, and an Ada or Hopper GPU.",
        f"turn --use_fp8_context_fmha and --use_paged_context_fmha off. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-qserve-range",
        Role.CAUSE,
        r"stage \d: quantized weight out of range",
        "QServe conversion left its range, as when the files use another zero-point convention "
        "than the release reads.",
        "use lmquant checkpoints with 0.15.0, and DeepCompressor's with 0.16.0 or later "
        "(inferred). `tritongen check DIR` tells which these are.",
        "TensorRT-LLM #2507",
    ),
    Signature(
        "log-build-flag",
        Role.CAUSE,
        r"trtllm-build: error: |error: unrecognized arguments: --",
        "trtllm-build does not take one of its flags. They change between releases.",
        f"correct the flag. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-build-conflict",
        Role.CAUSE,
        r"gather context logits is not support|multiple_profiles is enabled, while"
        r"|gemmswiglu plugin requires|encodermodel should have same|managed weights is not supp"
        r"|streamingllm is (?:only|no longer) supported|pp reduce scatter is only supported"
        r"|is not supported for eagle|tokensperblock must be power of 2"
        r"|num_attention_heads must be divisible|world_size must equal",
        "Two build options, or an option and the model, exclude each other.",
        f"change one of the two. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-gpu-unsupported",
        Role.CAUSE,
        r"is not supported on sm ?(?:>=)? ?\d|pre sm ?\d+ gpus do not support",
        "This GPU does not support the dtype, the quantisation or a plugin.",
        "convert or quantise for this GPU. `tritongen check CHECKPOINT --gpu NAME` "
        "tells what fits.",
        "builder source",
    ),
    Signature(
        "log-checkpoint-mismatch",
        Role.CAUSE,
        r"required but not provided tensors|\w{0,40}config.{1,2} object has no attribute"
        r" .{1,2}n_audio_ctx|PretrainedConfig.{1,2} object has no attribute",
        "The checkpoint lacks something that the builder expects, as when its converter is from "
        "another release or its config.json was edited.",
        "convert again, with the example scripts at the tag of the installed tensorrt_llm.",
        "builder source; TensorRT-LLM #2449",
    ),
)
