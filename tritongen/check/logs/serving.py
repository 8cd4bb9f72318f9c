"""What a loaded engine or model prints when it fails."""

from tritongen.check.logs import advice
from tritongen.check.logs.hardware import cuda_code
from tritongen.check.logs.signature import LogRole, Signature, Stage, at

SIGNATURES = at(
    Stage.REQUEST,
    Signature(
        "log-fmha-kernels-missing",
        LogRole.CAUSE,
        (r"fmha kernels (?:are )?not found",),
        "There is no attention kernel for this engine on this GPU. It has been seen with AWQ, an "
        "FP8 KV cache and paged context FMHA; the cause is unverified.",
        "try a build with --use_paged_context_fmha disable.",
        "TensorRT-LLM #9253",
    ),
    Signature(
        "log-model-not-decoupled",
        LogRole.CAUSE,
        (
            r"using the decoupled mode and the execute function must return none",
            r"expected a list in the execute return",
        ),
        "This model.py does not support the decoupled mode that its config.pbtxt sets, or needs "
        "it and does not get it.",
        "serve the engine with the tensorrtllm backend, or use a model.py that matches "
        "`decoupled`.",
        "python_backend source; tensorrtllm_backend #488",
    ),
    Signature(
        "log-step-overflow",
        LogRole.CAUSE,
        (
            r"has invalid shape .{1,100}expected (?:in range|\(-1\))",
            r"does not satisfy any optimization profile",
        ),
        "A step had a shape outside the engine's profile, which ends every active request. The "
        "decoder of Whisper, T5 or BART takes only max_batch_size x max_input_len prompt tokens "
        "in a step.",
        "build with a larger --max_input_len or --max_num_tokens, or send shorter prompts and "
        "hints.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM #1332, #1827",
    ),
    Signature(
        "log-engine-input-mismatch",
        LogRole.CAUSE,
        (
            r"input tensor .{1,100} not found",
            r"expected type \d+, provided type",
            r"expected \d+ dims, provided \d+ dims",
            r"static dimension mismatch",
            r"given invalid tensor name",
            r"has invalid shape .{1,100}expected",
        ),
        "The runtime does not feed the engine what it was built for. Their releases differ, the "
        "engine has a feature that is not set up, or the named tensor has another dtype or "
        "shape.",
        "build the engine inside the image that serves it, without features that you do not use. "
        "For Whisper's features, check the number of mel bins.",
        "TensorRT-LLM 0.16 source; tensorrtllm_backend #212, #246, #285; TensorRT-LLM #1596, "
        "#1716; TensorRT's message, as quoted in public repositories",
    ),
    Signature(
        "log-encoder-input-missing",
        LogRole.CAUSE,
        (r"encoder tokens are not given",),
        "The runtime got no input for the encoder. One that is older than the model.py does not "
        "know Whisper's features (inferred).",
        "use the model.py of the installed release. Whisper needs 0.15 or later.",
        "sherpa #688",
    ),
    Signature(
        "log-step-without-output",
        LogRole.CAUSE,
        (r"unexpected deadlock, at least one output",),
        "A step of the ensemble did not return a tensor that a later step or the ensemble's "
        "output needs.",
        "take every config.pbtxt and model.py from one release, and compare each step's "
        "output_map with what its model returns.",
        "Triton's core source; tensorrtllm_backend #335",
    ),
    Signature(
        "log-sampling-mixed",
        LogRole.CAUSE,
        (r"hasvalues == configvalue\.has_value",),
        "Some requests of one batch set a sampling value and others did not, which this release "
        "cannot combine (inferred). No value is out of its range.",
        "send the same sampling fields with every request, or use a later release.",
        "TensorRT-LLM #1447",
    ),
    Signature(
        "log-kv-cache-fault",
        LogRole.CAUSE,
        (r"mnextblocks\.empty\(\)", r"no free blocks left"),
        "The KV cache manager ran out of blocks, or failed one of its own checks, as it has in "
        "the code for block reuse (inferred).",
        "if blocks ran out, use batch_scheduler_policy guaranteed_no_evict and raise "
        "kv_cache_free_gpu_mem_fraction. Otherwise set enable_kv_cache_reuse to false, or try a "
        "later release.",
        "TensorRT-LLM #699, #1279, #2708; TensorRT-LLM 0.16's reference on memory",
    ),
    Signature(
        "log-scheduler-policy",
        LogRole.CAUSE,
        (
            r"don.t support max utilization",
            r"sequence length is potentially greater than max input",
        ),
        "The max_utilization policy refuses every request to an encoder, and streamed text that "
        "may outgrow the prompt limit.",
        "set batch_scheduler_policy to guaranteed_no_evict. For text, enable_chunked_context "
        "also mends it.",
        "TensorRT-LLM's C++ source, in excerpts",
    ),
)

ANY_STAGE = (
    Signature(
        "log-illegal-memory-access",
        LogRole.CAUSE,
        (
            r"illegal memory access",
            r"device-side assert triggered",
            r"block: \[[\d,]{5,30}\], thread: \[[\d,]{5,30}\] assertion",
            cuda_code(700, 710),
            r"misaligned address",
            r"unspecified launch failure",
            r"an illegal instruction was encountered",
        ),
        "A GPU kernel crashed. The engine stays dead, although the health endpoints may stay "
        "green. The line alone does not prove a cause.",
        "restart the server and run `tritongen check ENGINE`. With Whisper, suspect a quantised "
        "KV cache, or a beam width of 3 or more.",
        "TensorRT-LLM #1272, #2748, #2767, #10417; server #3627, #5765; the CUDA 13.0 runtime's "
        "strings",
        advise=advice.on_kernel_crash,
    ),
    Signature(
        "log-exit-timeout",
        LogRole.NOTICE,
        (r"exit timeout expired",),
        "Triton gave up waiting for its models when it stopped. Requests were still running, or "
        "the backend had leaked one: it does so for each `stop` request and each value that it "
        "refuses.",
        "raise --exit-timeout-secs for long requests. An idle server that does this has lost "
        "nothing.",
        "observed on the 0.19 backend over a fake executor",
    ),
)
