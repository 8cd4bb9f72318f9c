"""What `trtllm-build` prints when it fails or overrules a flag."""

from tritongen.check.logs.signature import LogRole, Signature, Stage

_CHECK_FLAGS = "`tritongen check CHECKPOINT --build 'FLAGS'` lists every such conflict at once."

SIGNATURES = (
    Signature(
        "log-build-option-overridden",
        LogRole.NOTICE,
        (
            r"context fmha is (?:disabled(?:,| because)|enabled (?:by default )?to support)",
            r"overriding (?:reduce_fusion|user_buffer|norm_quant_fusion) to false",
            r"option --\w{1,60} is deprecated",
        ),
        "The builder overruled an option or calls it deprecated, and went on.",
        f"if you need the option, remove what it conflicts with. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-sequence-beyond-positions",
        LogRole.NOTICE,
        # A Whisper encoder always draws this warning, for its 3000 frames and 1500 positions.
        (r"^(?!.{0,300}\b3000\b.{0,100}\b1500\b).{0,600}the model accuracy might be affected",),
        "max_seq_len is beyond the positions that the model was trained on.",
        "lower --max_seq_len, unless the model is known to extrapolate.",
        "builder source",
    ),
    Signature(
        "log-paged-fmha-int8-kv-cache",
        LogRole.CAUSE,
        (r"paged context fmha does(?:n.{1,2}t| not) work with (?:fp8/)?int8 kv cache",),
        "Paged context FMHA cannot be built with this quantised KV cache.",
        "quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or build with "
        "--use_paged_context_fmha disable. Do not edit the label in config.json.",
        "TensorRT-LLM #2112, #2166",
        stage=Stage.BUILD,
    ),
    Signature(
        "log-fp8-fmha-without-fp8-kv-cache",
        LogRole.CAUSE,
        (r"getidx\(\) should not be used with entry",),
        "This has come from --use_fp8_context_fmha on FP8 weights whose KV cache is not FP8.",
        "quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or drop the flag.",
        "TensorRT-LLM #2112, #2447",
    ),
    Signature(
        "log-fp8-fmha-unavailable",
        LogRole.CAUSE,
        (
            r"fp8 (?:paged )?(?:context )?fmha (?:must be used together|only works with)",
            r"fp8 (?:paged )?(?:context )?fmha can(?:not| only) be enabled",
        ),
        "FP8 context FMHA needs FP8 weights, context FMHA, and an Ada or Hopper GPU.",
        f"turn --use_fp8_context_fmha and --use_paged_context_fmha off. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-build-flag",
        LogRole.CAUSE,
        (r"trtllm-build: error: ", r"error: unrecognized arguments: --", r"\.py: error: "),
        "trtllm-build, or a script, does not take one of its flags. They change between releases.",
        f"correct the flag. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-build-conflict",
        LogRole.CAUSE,
        (
            r"gather context logits is not support",
            r"multiple_profiles is enabled, while",
            r"gemmswiglu plugin requires",
            r"encodermodel should have same",
            r"managed weights is not supp",
            r"streamingllm is (?:only|no longer) supported",
            r"pp reduce scatter is only supported",
            r"is not supported for eagle",
            r"tokensperblock must be power of 2",
            r"num_attention_heads must be divisible",
            r"world_size must equal",
            r"tp_size must equal",
            r"cannot be shared for pipeline parallelism",
            r"plugin \w{1,60} expects ",
        ),
        "Two build options, or an option and the model, exclude each other.",
        f"change one of the two. {_CHECK_FLAGS}",
        "builder source",
    ),
    Signature(
        "log-checkpoint-mismatch",
        LogRole.CAUSE,
        (
            r"config.{1,2} object has no attribute .{1,2}n_audio_ctx",
            r"pretrainedconfig.{1,2} object has no attribute",
            r"required but not provided tensors",
            r"provided tensor names are different",
            r"value updated is not the same shape",
            r"provided but not (?:required|expected) tensors",
            r"keyerror: .architecture\W",
            r"required keyword-only arguments?: .architecture",
        ),
        "The checkpoint lacks something that the builder expects, as when its converter is from "
        "another release or its config.json was edited.",
        "convert again, with the example scripts at the tag of the installed tensorrt_llm.",
        "builder source; TensorRT-LLM #1109, #2449, #6360",
    ),
    Signature(
        "log-tensor-too-large",
        LogRole.CAUSE,
        (r"tensor volume exceeds",),
        "At these limits, one tensor has more elements than TensorRT allows.",
        "lower --max_batch_size, --max_num_tokens or --max_seq_len.",
        "TensorRT-LLM #2204, #2422",
    ),
    Signature(
        "log-gemm-unsupported",
        LogRole.CAUSE,
        (
            r"not found any valid gemm config",
            r"no valid .{0,40}gemm tactic",
            r"must be multiple of threadblock",
            r"rows and cols must be a multiple of",
            r"failed to run cutlass",
        ),
        "No GEMM kernel fits this GPU, quantisation and sizes, or one failed. A split can leave "
        "sizes that are no multiple of the kernel's tile.",
        "use a smaller --tp_size or another quantisation, or a later release.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM #456",
    ),
    Signature(
        "log-no-tactic",
        LogRole.CAUSE,
        (r"could not find any implementation for node",),
        "TensorRT found no way to run a layer. Most often each one needed more GPU memory than "
        "was free, which the warnings before this line then say.",
        "free the GPU, lower --max_batch_size and --max_num_tokens, and keep the attention and "
        "GEMM plugins on.",
        "NVIDIA/TensorRT #1766; onnx-tensorrt #758",
        stage=Stage.BUILD,
    ),
    Signature(
        "log-network-invalid",
        LogRole.CAUSE,
        (
            r"assertionerror: tensor \S{1,300} has an invalid shape",
            r"must have same input types",
            r"could not find any supported formats consistent with",
            r"buildserializednetwork: error code 3: api usage error",
        ),
        "The checkpoint and the flags do not make a valid network, as when a plugin's dtype is "
        "not the model's or the flags are another release's.",
        f"set the plugins to `auto`, and use the commands of the installed release. {_CHECK_FLAGS}",
        "TensorRT-LLM 0.16 source; TensorRT-LLM #1077, #2386; TensorRT's message, as quoted in "
        "public repositories",
        stage=Stage.BUILD,
    ),
)
