"""What a server prints, or answers, when it refuses one request."""

from tritongen.check.logs.signature import LogRole, Signature, Stage, at

SIGNATURES = at(
    Stage.REQUEST,
    Signature(
        "log-whisper-encoder-length",
        LogRole.REQUEST,
        (r"encoder length \(\d+\) exceeds maximum encoder input length",),
        "The input is longer than the encoder was built for.",
        "build a Whisper encoder with --max_input_len 3000 --max_seq_len 3000, and send at most "
        "30 s at a time.",
        "tensorrtllm_backend #804",
    ),
    Signature(
        "log-prompt-too-long",
        LogRole.REQUEST,
        (
            r"prompt length \(\d+\) exceeds maximum input length",
            r"(?:length|tokens) \(\d+\) exceeds the (?:engine or specified limit|limit value)",
            r"must be less than max sequence length",
            r"max_context_len <= mmaxcontextlength",
            r"should not exceed max_(?:num_tokens|seq_len|input_len)",
        ),
        "The prompt is longer than the engine takes, which is usually the smaller of max_seq_len "
        "- 1 and max_num_tokens.",
        "shorten it, turn enable_chunked_context on, or build with larger limits. For T5 and "
        "BART, check encoder_model_path.",
        "runtime source; tensorrtllm_backend #565",
    ),
    Signature(
        "log-needs-decoupled",
        LogRole.REQUEST,
        (
            r"streaming is only supported (?:if|in) ",
            r"requires the \w{1,60} backend to be using decoupled",
        ),
        "Streaming and batches of prompts need a decoupled model, and this one is not.",
        "render with --streaming, or send one prompt at a time with stream off.",
        "backend source",
    ),
    Signature(
        "log-needs-stream",
        LogRole.REQUEST,
        (
            r"support models with decoupled transaction policy",
            r"generate expects model to produce exactly \d+ response",
        ),
        "A call that takes one response was made to a model that streams.",
        "use /generate_stream or a gRPC stream, or render with --no-streaming.",
        "observed on Triton; tensorrtllm_backend #177",
    ),
    Signature(
        "log-beam-width",
        LogRole.REQUEST,
        (
            r"beam width \(?\d+\)? (?:differs from|is (?:not equal|larger)|exceeds)",
            r"must have (?:the )?same beam width",
            r"num beams \(\d+\) exceeds",
            r"must be smaller than maxbeamwidth",
            r"if streaming and beam search are used",
        ),
        "The request's beam width does not fit the model's, or that of the requests in flight. "
        "Older executors end all of those for it.",
        "send the same beam_width with every request, at most the model's max_beam_width. "
        "Older releases do not stream beams.",
        "tensorrtllm_backend #154; TensorRT-LLM #1282; TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-unknown-input",
        LogRole.REQUEST,
        (r"unexpected inference input", r"invalid tensor name: ", r"unexpected inference output"),
        "The request has an input that the model or the backend does not know. Names change "
        "between releases: 0.20 renamed random_seed and min_length.",
        "compare the request with /v2/models/NAME/config, and the config with the server's "
        "release.",
        "backend source; tensorrtllm_backend #508",
    ),
    Signature(
        "log-sampling-value",
        LogRole.REQUEST,
        (
            r"incorrect sampling config",
            r"samplingconfig\.cpp",
            r"numreturnsequences should be",
            r"endid \(-?\d+\) is not within acceptable range",
            r"assertion failed: \W{0,3}(?:top[pk]|temperature|mmaxnewtokens|\w{0,20}penalty)",
        ),
        "A sampling value or a token id is out of its range.",
        "correct the value that the line names.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts",
    ),
    Signature(
        "log-lora-request",
        LogRole.REQUEST,
        (
            r"expected +lora (?:weights|keys)",
            r"lora_(?:weights|keys|task_id) (?:has|must|tensor)",
            r"lora module .{0,40}not enabled",
            r"lora task \d+ not found",
            r"invalid low_rank",
        ),
        "The request's LoRA adapter does not fit the engine, or is not in its cache.",
        "send the weights in the engine's dtype, for modules and a rank that it was built with, "
        "and send them again after an eviction.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts",
    ),
    Signature(
        "log-feature-not-enabled",
        LogRole.REQUEST,
        (
            r"need to build engine with gather_",
            r"gather_generation_logits must be enabled",
            r"guideddecoder is not setup",
            r"guided decoding does not support",
            r"extra ids must be provided",
            r"cannot set the request lookahead",
            r"draft tokens (?:length )?\(\d+\) (?:exceeds|is larger)",
        ),
        "The request needs something that the engine or the model's config does not have, or "
        "lacks an input that they need.",
        "drop that field, or enable what the line names. With KV cache reuse, a prompt table "
        "needs prompt_table_extra_ids.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts",
    ),
    Signature(
        "log-unknown-model",
        LogRole.REQUEST,
        (r"request for unknown model",),
        "No model of this name is ready.",
        "take the name from /v2/repository/index, which also says why a model did not load.",
        "Triton's core source",
    ),
    Signature(
        "log-request-too-large",
        LogRole.REQUEST,
        (r"message larger than max", r"exceeds the maximum allowed (?:value|input size)"),
        "A message is larger than the client or the server allows.",
        "send less at once, or raise --http-max-input-size or the gRPC client's limit.",
        "Triton's server source; gRPC's strings",
    ),
    Signature(
        "log-malformed-request",
        LogRole.REQUEST,
        (
            r"data-type is .{1,40}but model",
            r"invalid size for tensor",
            r"parameter .{1,100} has invalid type",
            r"non-existing object member",
            r"request has 0 inputs",
            r"expected batch dimension to be 1",
            r"unexpected shape for input",
            r"failed to parse the request json",
            r"expected .{1,40} inputs but got",
            r"batch-size must be <=",
            r"batch size does not match other inputs",
            r"sparse list must not",
            r"unable to parse .{1,40}: ",
            r"input byte size mismatch",
            r"does not match true shape",
            r"unexpected (?:size|datatype|shape|additional input data) for ",
            r"invalid (?:datatype|shape) for input",
            r"unexpected key not found in generate",
            r"fp16 data via json is not supported",
            r"tensor not provided",
            r"is not present in the request",
            r"a value is required for ",
            r"invalid format for (?:input_ids|word list)",
            r"expected (?:a scalar tensor|input\w{1,20} tensors to have|batch size doesn)",
            r"must have (?:the )?same (?:batch size as query|dimension as embedding)",
            r"embedding bias shape is not",
            r"request id (?:is not|must be) provided",
        ),
        "The request does not have the names, types or shapes that the model declares.",
        "compare it with /v2/models/NAME/config. /infer takes an `inputs` list, and /generate "
        "takes plain keys.",
        "tensorrtllm_backend #45, #358, #369, #613, #683; Triton's core and server source; "
        "tensorrtllm_backend 0.19 source",
    ),
    Signature(
        "log-queue-full",
        LogRole.REQUEST,
        (r"exceeds maximum queue size", r"maximum queue size of", r"request timeout expired"),
        "The model's queue was full, or a request waited in it for too long.",
        "send fewer requests at once, or raise max_queue_size; 0 means no limit.",
        "backend source",
    ),
)
