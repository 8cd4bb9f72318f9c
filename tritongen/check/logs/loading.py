"""What Triton and the `tensorrtllm` backend print when a model does not load."""

from tritongen.check.logs.signature import LogRole, Signature, Stage, at

_CHECK_REPOSITORY = "`tritongen check REPOSITORY` names the file and the line."
_SAME_IMAGE = "build the engine inside the image that serves it. `tritongen check ENGINE` names it."

# Inside a quoted string, a placeholder loads and fails a request.
PLACEHOLDER = Signature(
    "log-placeholder",
    LogRole.CAUSE,
    (
        r"expected [\w ]{1,40}, got: \$",
        r"backend library for backend .{1,2}\$\{",
        r"invalid value for boolean field .{0,80}\$",
        r"(?:error|failed|invalid|unavailable).{0,300}\$\{\w{1,60}\}",
    ),
    "A ${...} placeholder was left in a config.pbtxt.",
    f"fill it in. {_CHECK_REPOSITORY}",
    "tensorrtllm_backend #210, #526; TensorRT-LLM #2758",
)
SIGNATURES = at(
    Stage.LOAD,
    Signature(
        "log-config-syntax",
        LogRole.CAUSE,
        (r"error parsing text-format",),
        "A config.pbtxt does not parse. The numbers are its line and column.",
        f"correct it. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
    Signature(
        "log-backend-missing",
        LogRole.CAUSE,
        (
            r"unable to find backend library for backend",
            r"unable to find .tensorrtllm/model\.py",
        ),
        "The server has no backend of this name.",
        "use a Triton image whose tag ends in -trtllm-python-py3, and check the name's spelling. "
        "Without a GPU, try `tritongen serve --rehearse`.",
        "server #7950; tensorrtllm_backend #66",
    ),
    Signature(
        "log-engine-other-gpu",
        LogRole.CAUSE,
        (r"generated on an incompatible device",),
        "The engine was built on another GPU architecture than this one.",
        "build it again on the kind of GPU that serves it.",
        "TensorRT-LLM #3031",
    ),
    Signature(
        "log-engine-other-release",
        LogRole.CAUSE,
        (
            r"version tag does not match",
            r"not compatible with this version of tensorrt",
            r"using different tensorrt.llm version",
            r"serialization assertion \w{0,40}versionread",
            r"assertion failed: d == a \+ length",
        ),
        "The engine was built with another TensorRT than the server's.",
        _SAME_IMAGE,
        "tensorrtllm_backend #194, #531; tensorrtllm_backend #191; TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-engine-damaged",
        LogRole.CAUSE,
        (
            r"magic tag does not match",
            r"size specified in header does not match",
            r"plan.{1,2}header\.(?:size == blobsize|magictag ==)",
        ),
        "The engine file is cut off, is a Git LFS pointer, or is not this TensorRT's.",
        "copy it again. `tritongen check ENGINE` reads its header.",
        "NVIDIA/TensorRT #1384, #2915, #3848; TensorRT's message, as quoted in public repositories",
    ),
    Signature(
        "log-not-an-engine",
        LogRole.CAUSE,
        (r"key .{1,2}builder_config.{1,2} not found",),
        "The path holds a checkpoint or a Hugging Face model, or the server is older than the "
        "engine.",
        "point gpt_model_path at the --output_dir of trtllm-build, from the server's release.",
        "runtime source; tensorrtllm_backend #337",
    ),
    Signature(
        "log-engine-config-skew",
        LogRole.CAUSE,
        (
            r"json\.exception\.out_of_range.{0,20}key .{1,100} not found",
            r"keyerror: .(?:builder|build|pretrained|plugin)_config",
            r"remaining_buffer_size",
            r"json\.exception\.type_error",
        ),
        "The engine or its config.json does not fit this runtime: a key is missing, or a value has "
        "another type or size. Their releases likely differ (unverified).",
        _SAME_IMAGE,
        "server #7362; tensorrtllm_backend #679; TensorRT-LLM #1247, #4241, #10450",
    ),
    Signature(
        "log-engine-path",
        LogRole.CAUSE,
        (
            r"both encoder and decoder model paths are empty",
            r"parse error at line 1, column 1\b",
            r"syntax error while parsing value - unexpected end of input",
            r"model path at .{1,400} does not exist",
            r"error opening engine file",
            r"file does not exist: .{0,400}config\.json",
            r"no such file or directory.{1,400}\.engine",
        ),
        "The backend found no engine at gpt_model_path. A path that does not exist counts as "
        "unset.",
        "set it to the folder that holds config.json and every rank's engine as the server sees "
        "it, and check the mount.",
        "tensorrtllm_backend #207, #500; TensorRT-LLM #2440; backend source; TensorRT-LLM #693; "
        "TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-guided-decoding-files",
        LogRole.CAUSE,
        (r"tokenizer info path at .{1,400} does not exist",),
        "The tokenizer file for guided decoding is not at its path. A rendered repository gives "
        "it relative to its own root.",
        "start tritonserver with the repository as its working directory, as `tritongen serve` "
        "and `stack` do, or render with `--set guided_decoding_backend=`.",
        "tensorrtllm_backend 0.19 source",
    ),
    Signature(
        "log-engine-without-inflight-batching",
        LogRole.CAUSE,
        (r"inflightbatching requires gpt attention",),
        "The engine lacks something that in-flight batching needs.",
        "build it with the GPT attention plugin, packed input and a paged KV cache: the defaults.",
        "TensorRT-LLM #89",
    ),
    Signature(
        "log-kv-cache-reuse-disabled",
        LogRole.NOTICE,
        (r"kv cache reuse disabled because",),
        "The backend switched KV cache reuse off, because the engine cannot do it.",
        "build with --use_paged_context_fmha enable, or set enable_kv_cache_reuse to false.",
        "runtime source",
    ),
    Signature(
        "log-paged-fmha-needed",
        LogRole.CAUSE,
        (r"chunked context requires", r"has to be built with paged context fmha"),
        "Chunked context and KV cache reuse need an engine with paged context FMHA.",
        "build with --use_paged_context_fmha enable, or set enable_chunked_context and "
        "enable_kv_cache_reuse to false.",
        "runtime source; tensorrtllm_backend #271",
    ),
    Signature(
        "log-cross-kv-cache-fraction",
        LogRole.CAUSE,
        (r"(?:must|do not) set crosskvcachefraction",),
        "cross_kv_cache_fraction is required with an encoder, and forbidden without one.",
        "set it to 0.5 or so for Whisper, T5 and BART, and remove it otherwise. A mistyped "
        "encoder_model_path makes a model decoder-only.",
        "TensorRT-LLM #2419, #2814",
    ),
    Signature(
        "log-window-with-beams",
        LogRole.CAUSE,
        (
            r"cyclic kv cache with beam search",
            r"detachblock does not support beamwidth > 1",
        ),
        "An attention window below the sequence length does not work with beams.",
        "remove max_attention_window_size, or set max_beam_width to 1.",
        "TensorRT-LLM's C++ source, in excerpts",
    ),
    Signature(
        "log-speculative-mismatch",
        LogRole.CAUSE,
        (r"\d != \d{1,9} \(\S{0,300}lookaheaddecodinglayer", r"lookahead requires beam width"),
        "Speculative decoding is not set up alike in the engine, the config and the request, or "
        "is used with something that it excludes, such as beams.",
        "match decoding_mode to the engine's --speculative_decoding_mode, and keep max_beam_width "
        "at 1. For lookahead, build with the --max_draft_len that its three sizes give.",
        "tensorrtllm_backend #710; TensorRT-LLM 0.16 source; tensorrtllm_backend 0.19 source",
    ),
    Signature(
        "log-parameter-refused",
        LogRole.CAUSE,
        (
            r"cannot find parameter with name",
            r"must not exceed engine max",
            r"invalid gpt_model_type",
            r"block reuse must be enabled for speculative",
            r"max context length \(\d+\) needs to be less",
            r"not enough space allocated to \w+ lora cache",
            r"worker_path parameter is specified",
            r"invalid guided_decoding_backend",
            r"static batching type is deprecated",
        ),
        "A parameter of the tensorrt_llm model is missing, or does not fit the engine.",
        "correct it. `tritongen check REPOSITORY --engine DIR` names the line.",
        "backend source; TensorRT-LLM's C++ source, in excerpts",
    ),
    Signature(
        "log-llm-arguments",
        LogRole.CAUSE,
        (r"validation errors? for \w{0,20}llmargs", r"llm got invalid argument"),
        "The LLM API rejects an argument of the model. A speculative_config given as a plain "
        "mapping is one such.",
        "remove it, or spell it as this release does.",
        "observed in 1.3.0rc3 with TensorRT stubbed; TensorRT-LLM 1.3.0rc3 source",
    ),
    Signature(
        "log-kv-cache-too-small",
        LogRole.CAUSE,
        (
            r"must be large enough to process at least \d+ sequence",
            r"impossible to fit in any sequence in kvcache",
        ),
        "The KV cache cannot hold one sequence of the engine's full length.",
        "raise kv_cache_free_gpu_mem_fraction or max_tokens_in_paged_kv_cache, or build with a "
        "smaller --max_seq_len.",
        "tensorrtllm_backend #366; TensorRT-LLM 1.3.0rc3 source",
    ),
    Signature(
        "log-tokenizer",
        LogRole.CAUSE,
        (
            r"t instantiate the backend tokenizer",
            r"t load tokenizer for",
            r"hfvalidationerror",
            r"expected value at line 1 column 1",
            r"incorrect path_or_model_id",
            r"data did not match any variant of untagged enum",
            r"tokenizer class \w{1,80} does not exist",
            r"sentencepiece_processor\.cc",
        ),
        "The tokenizer could not be loaded.",
        "check that tokenizer_dir holds the tokenizer's files as the server sees it, and that "
        "the image's tokenizers package is new enough for them.",
        "tensorrtllm_backend #109; triton_cli #55; the messages of transformers and tokenizers, "
        "as quoted in public repositories",
    ),
    Signature(
        "log-ensemble-wiring",
        LogRole.CAUSE,
        (
            r"originated from different decoupled models",
            r"for ensemble .{1,200} is not (?:written|used)",
            r"in ensemble .{1,200}(?:inconsistent|non-existing|is not mapped)",
            r"in ensemble .{1,200} are mapped to the same ensemble tensor",
            r"allows maximum batch size",
            r"ensemble tensor .{1,200} (?:is unused|can appear in an output map only)",
        ),
        "An ensemble's steps do not fit together.",
        f"correct the ensemble. {_CHECK_REPOSITORY}",
        "observed on Triton; server #5943; Triton's core source",
    ),
    Signature(
        "log-config-invalid",
        LogRole.CAUSE,
        (
            r"model (?:input|output) .{0,200}(?:must specify|dimension must be|reshape)",
            r"dynamic batching preferred size must",
            r"priority level (?:must|is allowed)",
            r"unexpected platform type",
            r"has kind kind_\w{1,9} but",
            r"response cache does not",
        ),
        "A config.pbtxt parses, but Triton refuses one of its values.",
        f"correct it. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
    Signature(
        "log-repository-layout",
        LogRole.CAUSE,
        (
            r"at least one version must be available",
            r"directory name must equal model name",
            r"could not determine backend for model",
            r"failed to open text file for read",
            r"model\.py does not exist",
            r"python model file not found",
        ),
        "A folder in the repository is not a complete model, or has another name than its config.",
        "give each model a config.pbtxt and a version folder such as 1/, and keep other folders "
        f"out. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
)
