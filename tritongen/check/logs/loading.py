"""What Triton and the `tensorrtllm` backend print when a model does not load."""

from tritongen.check.logs.signature import Role, Signature

_CHECK_REPOSITORY = "`tritongen check REPOSITORY` names the file and the line."
_SAME_IMAGE = "build the engine inside the image that serves it. `tritongen check ENGINE` names it."

SIGNATURES = (
    Signature(
        "log-placeholder",
        Role.CAUSE,
        r"expected [\w ]{1,40}, got: \$|backend library for backend .{1,2}\$\{"
        r"|invalid value for boolean field .{0,80}\$",
        "A ${...} placeholder was left in a config.pbtxt.",
        f"fill it in. {_CHECK_REPOSITORY}",
        "tensorrtllm_backend #210, #526; TensorRT-LLM #2758",
    ),
    Signature(
        "log-config-syntax",
        Role.CAUSE,
        r"error parsing text-format",
        "A config.pbtxt does not parse. The numbers are its line and column.",
        f"correct it. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
    Signature(
        "log-backend-missing",
        Role.CAUSE,
        r"unable to find backend library for backend",
        "The server has no backend of this name.",
        "use a Triton image whose tag ends in -trtllm-python-py3, and check the name's spelling. "
        "Without a GPU, try `tritongen serve --rehearse`.",
        "server #7950",
    ),
    Signature(
        "log-library-mismatch",
        Role.CAUSE,
        r"undefined symbol|unable to load shared library",
        "A library does not fit the image, as when TensorRT-LLM was upgraded inside it.",
        "use the image that ships your TensorRT-LLM release, and install no other version in it.",
        "tensorrtllm_backend #662",
    ),
    Signature(
        "log-engine-other-gpu",
        Role.CAUSE,
        r"generated on an incompatible device",
        "The engine was built on another GPU architecture than this one.",
        "build it again on the kind of GPU that serves it.",
        "TensorRT-LLM #3031",
    ),
    Signature(
        "log-engine-other-release",
        Role.CAUSE,
        r"version tag does not match|not compatible with this version of tensorrt",
        "The engine was built with another TensorRT than the server's.",
        _SAME_IMAGE,
        "tensorrtllm_backend #194, #531",
    ),
    Signature(
        "log-not-an-engine",
        Role.CAUSE,
        r"key .{1,2}builder_config.{1,2} not found",
        "The path holds a checkpoint or a Hugging Face model, or the server is older than the "
        "engine.",
        "point gpt_model_path at the --output_dir of trtllm-build, from the server's release.",
        "runtime source; tensorrtllm_backend #337",
    ),
    Signature(
        "log-engine-config-skew",
        Role.CAUSE,
        r"json\.exception\.out_of_range.{0,20}key .{1,100} not found"
        r"|sizeof\(\*?\w+\) <= (?:static_cast.{0,20})?\(?remaining_buffer_size",
        "The engine is not laid out as the runtime expects, likely because their releases differ "
        "(unverified).",
        _SAME_IMAGE,
        "server #7362; tensorrtllm_backend #679",
    ),
    Signature(
        "log-engine-path",
        Role.CAUSE,
        r"both encoder and decoder model paths are empty|parse error at line 1, column 1\b"
        r"|syntax error while parsing value - unexpected end of input",
        "The backend found no engine at gpt_model_path. A path that does not exist "
        "counts as unset.",
        "set it to the folder that holds config.json as the server sees it, and check the mount.",
        "tensorrtllm_backend #207, #500; TensorRT-LLM #2440",
    ),
    Signature(
        "log-engine-without-inflight-batching",
        Role.CAUSE,
        r"inflightbatching requires gpt attention",
        "The engine lacks something that in-flight batching needs.",
        "build it with the GPT attention plugin, packed input and a paged KV cache: the defaults.",
        "TensorRT-LLM #89",
    ),
    Signature(
        "log-kv-cache-reuse-disabled",
        Role.NOTICE,
        r"kv cache reuse disabled because",
        "The backend switched KV cache reuse off, because the engine cannot do it.",
        "build with --use_paged_context_fmha enable, or set enable_kv_cache_reuse to false.",
        "runtime source",
    ),
    Signature(
        "log-paged-fmha-needed",
        Role.CAUSE,
        r"chunked context requires|has to be built with paged context fmha",
        "Chunked context and KV cache reuse need an engine with paged context FMHA.",
        "build with --use_paged_context_fmha enable, or set enable_chunked_context and "
        "enable_kv_cache_reuse to false.",
        "runtime source; tensorrtllm_backend #271",
    ),
    Signature(
        "log-cross-kv-cache-fraction",
        Role.CAUSE,
        r"(?:must|do not) set crossKvCacheFraction",
        "cross_kv_cache_fraction is required with an encoder, and forbidden without one.",
        "set it to 0.5 or so for Whisper, T5 and BART, and remove it otherwise. A mistyped "
        "encoder_model_path makes a model decoder-only.",
        "TensorRT-LLM #2419, #2814",
    ),
    Signature(
        "log-parameter-refused",
        Role.CAUSE,
        r"cannot find parameter with name|must not exceed engine max|invalid gpt_model_type"
        r"|block reuse must be enabled for speculative",
        "A parameter of the tensorrt_llm model is missing, or does not fit the engine.",
        "correct it. `tritongen check REPOSITORY --engine DIR` names the line.",
        "backend source",
    ),
    Signature(
        "log-world-size",
        Role.CAUSE,
        r"mpiSize == tp \* pp|mpi worldsize is expected to be equal",
        "The server was started with another number of MPI ranks than the engine has.",
        "start one rank for each rank file. `tritongen serve` does so.",
        "tensorrtllm_backend #33; TensorRT-LLM #2021",
    ),
    Signature(
        "log-kv-cache-too-small",
        Role.CAUSE,
        r"must be large enough to process at least \d+ sequence",
        "The KV cache cannot hold one sequence of the engine's full length.",
        "raise kv_cache_free_gpu_mem_fraction or max_tokens_in_paged_kv_cache, or build with a "
        "smaller --max_seq_len.",
        "tensorrtllm_backend #366",
    ),
    Signature(
        "log-shared-memory",
        Role.CAUSE,
        r"(?:failed|unable) to (?:increase|initialize|create|grow) (?:the )?shared memory",
        "The Python backend could not get shared memory.",
        "give the container more, with --shm-size=2g.",
        "server #3036; NVIDIA's launch recipe",
    ),
    Signature(
        "log-tokenizer",
        Role.CAUSE,
        r"t instantiate the backend tokenizer|t load tokenizer for|HFValidationError"
        r"|incorrect path_or_model_id|data did not match any variant of untagged enum",
        "The tokenizer could not be loaded.",
        "check that tokenizer_dir holds the tokenizer's files as the server sees it, and that the "
        "image's tokenizers package is new enough for them.",
        "tensorrtllm_backend #109; triton_cli #55",
    ),
    Signature(
        "log-python-module-missing",
        Role.CAUSE,
        r"ModuleNotFoundError: no module named",
        "A Python package is not installed where this runs.",
        "install it there. A rendered repository lists its needs in requirements.txt.",
        "observed on Triton",
    ),
    Signature(
        "log-numpy-version",
        Role.CAUSE,
        r"unpack_from requires a buffer of at least",
        "This Triton's Python backend was built for NumPy 1, and fails so under NumPy 2.",
        "install 'numpy<2' where the server runs.",
        "observed on Triton",
    ),
    Signature(
        "log-ensemble-wiring",
        Role.CAUSE,
        r"originated from different decoupled models|for ensemble .{1,200} is not (?:written|used)"
        r"|in ensemble .{1,200}(?:inconsistent|non-existing|is not mapped|tensors are mapped to)"
        r"|allows maximum batch size|ensemble tensor .{1,200} (?:is unused|can appear in an "
        r"output map only)",
        "An ensemble's steps do not fit together.",
        f"correct the ensemble. {_CHECK_REPOSITORY}",
        "observed on Triton; server #5943",
    ),
    Signature(
        "log-config-invalid",
        Role.CAUSE,
        r"model (?:input|output) .{0,200}(?:must specify|dimension must be|reshape)"
        r"|dynamic batching preferred size must|priority level (?:must|is allowed)"
        r"|unexpected platform type|has kind KIND_\w{1,9} but|response cache does not",
        "A config.pbtxt parses, but Triton refuses one of its values.",
        f"correct it. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
    Signature(
        "log-repository-layout",
        Role.CAUSE,
        r"at least one version must be available|directory name must equal model name"
        r"|could not determine backend for model|failed to open text file for read"
        r"|model\.py does not exist|python model file not found",
        "A folder in the repository is not a complete model, or has another name than its config.",
        "give each model a config.pbtxt and a version folder such as 1/, and keep other folders "
        f"out. {_CHECK_REPOSITORY}",
        "observed on Triton",
    ),
    Signature(
        "log-port-in-use",
        Role.CAUSE,
        r"address already in use|socket .{1,80} already in use",
        "Another process listens on one of the server's ports.",
        "stop it, or choose other ports with --http-port, --grpc-port and --metrics-port.",
        "observed on Triton",
    ),
)

# Tried after every other signature, since these lines often quote their cause.
SYMPTOMS = (
    Signature(
        "log-engine-not-deserialized",
        Role.SYMPTOM,
        r"failed to deserialize cuda engine",
        "The engine could not be read. Most often another release built it; a cut-off file or a "
        "Git LFS pointer does the same.",
        _SAME_IMAGE,
        "tensorrtllm_backend #424; TensorRT-LLM #1038, #1324",
    ),
    Signature(
        "log-config-unread",
        Role.SYMPTOM,
        r"failed to read text proto",
        "A config.pbtxt does not parse, often for a ${...} placeholder left in it.",
        f"correct it. {_CHECK_REPOSITORY}",
        "tensorrtllm_backend #501",
    ),
    Signature(
        "log-load-failed",
        Role.SYMPTOM,
        r"failed to load .{1,200} version|poll failed for model|(?-i:UNAVAILABLE): "
        r"\w|invalid argument: "
        r"(?:in )?ensemble|failed to load all models|failed to (?:pre)?initialize python stub"
        r"|contains models that are not available",
        "A model did not load, for a reason that tritongen does not know.",
        "read the log around this line, and run `tritongen check REPOSITORY`.",
        "observed on Triton",
    ),
)
