"""What a loaded server prints, or answers, when it crashes or refuses a request."""

from tritongen.check.logs.signature import Role, Signature

SIGNATURES = (
    Signature(
        "log-illegal-memory-access",
        Role.CAUSE,
        r"illegal memory access|device-side assert triggered",
        "A GPU kernel crashed. The engine stays dead, although the health endpoints may stay "
        "green. The line alone does not prove a cause.",
        "restart the server and run `tritongen check ENGINE`. With Whisper, suspect a quantised KV "
        "cache, or a beam width of 3 or more.",
        "TensorRT-LLM #2748, #2767; server #3627, #5765",
    ),
    Signature(
        "log-out-of-memory",
        Role.CAUSE,
        r"out of memory|OutOfMemory|cudaErrorMemoryAllocation",
        "Memory ran out.",
        "free the GPU of other work, lower kv_cache_free_gpu_mem_fraction, or build with a smaller "
        "--max_batch_size and --max_num_tokens.",
        "tensorrtllm_backend #281; TensorRT-LLM #260",
    ),
    Signature(
        "log-fmha-kernels-missing",
        Role.CAUSE,
        r"fmha kernels (?:are )?not found",
        "There is no attention kernel for this engine on this GPU. It has been seen with AWQ, an "
        "FP8 KV cache and paged context FMHA; the cause is unverified.",
        "try a build with --use_paged_context_fmha disable.",
        "TensorRT-LLM #9253",
    ),
    Signature(
        "log-whisper-encoder-length",
        Role.REQUEST,
        r"encoder length \(\d+\) exceeds maximum encoder input length",
        "The input is longer than the encoder was built for.",
        "build a Whisper encoder with --max_input_len 3000 --max_seq_len 3000, and send at most "
        "30 s at a time.",
        "tensorrtllm_backend #804",
    ),
    Signature(
        "log-prompt-too-long",
        Role.REQUEST,
        r"prompt length \(\d+\) exceeds maximum input length",
        "The prompt is longer than the engine takes, which is usually the smaller of "
        "max_seq_len - 1 and max_num_tokens.",
        "shorten it, turn enable_chunked_context on, or build with larger limits. For T5 and BART, "
        "check encoder_model_path.",
        "runtime source; tensorrtllm_backend #565",
    ),
    Signature(
        "log-needs-decoupled",
        Role.REQUEST,
        r"streaming is only supported (?:if|in) |requires the \w{1,60} backend to be "
        r"using decoupled",
        "Streaming and batches of prompts need a decoupled model, and this one is not.",
        "render with --streaming, or send one prompt at a time with stream off.",
        "backend source",
    ),
    Signature(
        "log-needs-stream",
        Role.REQUEST,
        r"support models with decoupled transaction policy"
        r"|generate expects model to produce exactly \d+ response",
        "A call that takes one response was made to a model that streams.",
        "use /generate_stream or a gRPC stream, or render with --no-streaming.",
        "observed on Triton; tensorrtllm_backend #177",
    ),
    Signature(
        "log-beam-width",
        Role.REQUEST,
        r"beam width \(?\d+\)? (?:differs from|is (?:not equal|larger)|exceeds)"
        r"|must have (?:the )?same beam width",
        "The request's beam width does not fit the model's, or that of the requests in flight.",
        "send the same beam_width with every request, at most the model's max_beam_width.",
        "tensorrtllm_backend #154; TensorRT-LLM #1282",
    ),
    Signature(
        "log-unknown-input",
        Role.REQUEST,
        r"unexpected inference input|invalid tensor name: ",
        "The request has an input that the model or the backend does not know. Names "
        "change between "
        "releases: 0.20 renamed random_seed and min_length.",
        "compare the request with /v2/models/NAME/config, and the config with the "
        "server's release.",
        "backend source; tensorrtllm_backend #508",
    ),
    Signature(
        "log-malformed-request",
        Role.REQUEST,
        r"data-type is .{1,40}but model|invalid size for tensor|parameter .{1,100} has invalid type"
        r"|non-existing object member|request has 0 inputs|expected batch dimension to be 1"
        r"|unexpected shape for input",
        "The request does not have the names, types or shapes that the model declares.",
        "compare it with /v2/models/NAME/config. /infer takes an `inputs` list, and "
        "/generate takes "
        "plain keys.",
        "tensorrtllm_backend #45, #358, #683",
    ),
    Signature(
        "log-queue-full",
        Role.REQUEST,
        r"exceeds maximum queue size|maximum queue size of",
        "The model's queue was full.",
        "send fewer requests at once, or raise max_queue_size; 0 means no limit.",
        "backend source",
    ),
    Signature(
        "log-local-model-missing",
        Role.CAUSE,
        r"provided by --source does not exist",
        "NVIDIA's triton CLI did not find the local model.",
        "check the path. `tritongen render --hf-model DIR` takes a local folder as it is.",
        "triton_cli #125",
    ),
)

# Tried after every other signature, since these lines often quote their cause.
SYMPTOMS = (
    Signature(
        "log-process-died",
        Role.SYMPTOM,
        r"stub process .{1,200} is (?:not healthy|unhealthy)|free\(\): invalid pointer"
        r"|segmentation fault|signal \(?(?:6|11)\)? received|exited on signal \d",
        "A process of the server or the build died. Triton's health endpoints can stay green over "
        "a dead model.",
        "read the log just before this line, look for an out-of-memory kill, and restart.",
        "observed on Triton; TensorRT-LLM #1197",
    ),
    Signature(
        "log-executor-error",
        Role.SYMPTOM,
        r"executor failed process request|encountered an error in forward(?:sync|async)"
        r"|assertion failed: ",
        "TensorRT-LLM failed, for a reason that tritongen does not know.",
        "run `tritongen check` on the engine and the repository, and search TensorRT-LLM's issues "
        "for the quoted text.",
        "backend source",
    ),
)

# Tried last of all. Not every error is fatal, so one that is not understood is only a warning.
UNRECOGNISED = Signature(
    "log-unrecognized-error",
    Role.NOTICE,
    r"(?-i:\bE\d{4} \d\d:\d\d|\[(?:E|ERROR)\]|^(?:[\w.-]{1,80} {0,40}\| )?[\w.]{0,80}Error\b)",
    "An error that tritongen does not know.",
    "read the log around this line.",
    "the line's own level",
)
