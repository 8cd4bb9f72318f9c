"""Causes that many different messages share. Most of their lines are found by `hints`."""

from tritongen.check.logs.signature import LogRole, Signature, Stage

SIGNATURES = (
    Signature(
        "log-dependency-version",
        LogRole.CAUSE,
        (),
        "A Python package lacks a name that its caller expects, so its version is not the one "
        "that this release was made for. tensorrt, pynvml, cuda-python and mpmath have done so.",
        "install the version of that package that your TensorRT-LLM release shipped with, or use "
        "the release's image unchanged.",
        "TensorRT-LLM #119, #1145, #2524, #2737; dynamo #2379",
    ),
    Signature(
        "log-model-config-mismatch",
        LogRole.CAUSE,
        (),
        "A model.py did not get a tensor or a parameter that it reads, or got another type. The "
        "request left out an input, or model.py and the configs are from different releases.",
        "take every model.py and config.pbtxt from the server's release, and send the input that "
        "model.py reads at that line. `tritongen render` writes a set that fits.",
        "tensorrtllm_backend #316, #340; tensorrtllm_backend 0.19 source",
    ),
    Signature(
        "log-dtype",
        LogRole.CAUSE,
        (),
        "This step does not take the tensor's data type, or was given two different ones.",
        "convert with --dtype float16, and leave the plugins at `auto`. If the line names Half "
        "on a CPU, convert on a GPU.",
        "TensorRT-LLM #1313, #1524; TensorRT-LLM 0.16 source; the strings of PyTorch 2.13",
    ),
    Signature(
        "log-uneven-split",
        LogRole.CAUSE,
        (),
        "A size of the model does not divide as the split over GPUs, or a kernel, needs.",
        "choose a --tp_size that divides the heads, the KV heads and the hidden sizes, and a "
        "--pp_size that divides the layers. With AWQ or GPTQ, each share must also be a multiple "
        "of the group size.",
        "TensorRT-LLM 0.16 and 1.3.0rc3 source",
    ),
    Signature(
        "log-attention-kernel",
        LogRole.CAUSE,
        (),
        "The attention kernels have no variant for this head size, length or set of options on "
        "this GPU.",
        "build without the attention option that the line names. Otherwise try "
        "--use_paged_context_fmha disable, then --context_fmha disable, or a later release.",
        "TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-cublas-failed",
        LogRole.CAUSE,
        (),
        "cuBLAS could not start or could not multiply two matrices. It reports too little GPU "
        "memory, an earlier kernel's crash and an unsupported shape or dtype in this way.",
        "free GPU memory and lower the batch size and the lengths. If it stays, run with "
        "CUDA_LAUNCH_BLOCKING=1, and check the dtype and the shapes of any LoRA adapter.",
        "TensorRT-LLM #700, #1781, #5390; llama2.c #279",
    ),
    Signature(
        "log-unsupported-feature",
        LogRole.CAUSE,
        (
            r"pipeline parallelism is currently not supported for encoder",
            r"runtime doesn.t support pipeline parallelism",
        ),
        "This release does not support what the line names, or not together with another option "
        "or with this model.",
        "do without it, or use a release that supports it. `tritongen check` on the checkpoint, "
        "the engine and the repository lists the known conflicts.",
        "TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts; tensorrtllm_backend "
        "0.19 source",
    ),
    Signature(
        "log-limit-exceeded",
        LogRole.REQUEST,
        (
            r"batch size \(\d+\) exceeds",
            r"images in the request \(\d+\) exceeds",
        ),
        "A size is beyond a limit that the engine was built or configured with.",
        "stay within the limit that the line names, or build with a larger one. `tritongen check "
        "ENGINE` reads the engine's config.",
        "TensorRT-LLM 0.16 and 1.3.0rc3 source; tensorrtllm_backend 0.19 source",
        stage=Stage.REQUEST,
    ),
)
