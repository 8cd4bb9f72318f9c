"""What any stage prints when memory runs out, or the GPUs are not what it needs."""

from tritongen.check.logs import advice
from tritongen.check.logs.signature import LogRole, Signature, Stage


def cuda_code(*codes: int) -> str:
    """TensorRT and TensorRT-LLM's Python runtime give a CUDA error's number without its text."""
    return rf"cuda (?:initialization failure with )?error:? (?:{'|'.join(map(str, codes))})\b"


SIGNATURES = (
    Signature(
        "log-shared-memory-clash",
        LogRole.CAUSE,
        (r"unable to initialize shared memory key .{1,600}(?:file exists|no such file)",),
        "Two Triton processes gave their shared memory regions the same name, as ranks do by "
        "default.",
        "give each its own `--backend-config=python,shm-region-prefix-name=prefixN_`. `tritongen "
        "serve` does so.",
        "python_backend source; tensorrtllm_backend #562",
        stage=Stage.LOAD,
    ),
    Signature(
        "log-shared-memory",
        LogRole.CAUSE,
        (
            r"(?:failed|unable) to (?:increase|initialize|create|grow) (?:the )?shared memory",
            r"error while creating shared memory segment",
            r"failed to extend /dev/shm",
            r"mapped region for the grown shared memory",
            r"boost::interprocess::bad_alloc",
            r"not enough space for /dev/shm",
        ),
        "The Python backend or NCCL could not get shared memory. A container has 64 MB unless it "
        "asks for more.",
        "give the container more, with --shm-size=2g, or in Kubernetes an emptyDir with `medium: "
        "Memory` at /dev/shm.",
        "server #3036; NVIDIA's launch recipe; TensorRT-LLM #1826; nccl #290; python_backend's "
        "strings; NCCL's and Open MPI's messages, as quoted in public repositories",
    ),
    Signature(
        "log-disk-full",
        LogRole.CAUSE,
        (r"no space left on device", r"disk quota exceeded"),
        "A file system is full. A checkpoint and an engine each take about as much as the weights.",
        "free space where the output and temporary files go. If the line names /dev/shm, raise "
        "--shm-size.",
        "glibc's strings",
    ),
    Signature(
        "log-host-out-of-memory",
        LogRole.CAUSE,
        (
            r"out of memory: kill",
            r"tasks? [\d,-]{1,40}: out of memory",
            r"result .oom-kill",
            r"node was low on resource: memory",
            r"oom[-_ ]?kill(?:ed|er| event|:)(?!.{1,3}false)",
            r"std::bad_alloc",
            r"^(?:\w+\.)*_?(?:array)?memoryerror",
            r"can(?:not|.t) allocate memory(?! in static)",
            r"cudahostalloc\(.{0,200}out of memory",
        ),
        "The host ran out of memory, or the container reached its limit. This is not the GPU's "
        "memory.",
        "give it more RAM. Converting and building hold the weights once for each worker, so use "
        "--workers 1, and --load_by_shard where the converter has it. When serving, lower "
        "kv_cache_host_memory_bytes.",
        "the strings of glibc, libstdc++ and Podman; TensorRT-LLM 0.16 source; the kernel's, "
        "Slurm's and NumPy's messages, as quoted in public repositories",
    ),
    Signature(
        "log-out-of-memory",
        LogRole.CAUSE,
        (
            r"out of memory",
            r"outofmemory",
            r"cudaerrormemoryallocation",
            cuda_code(2),
            r"cublas_status_alloc_failed",
            r"failed to allocate memory for weights",
            r"due to insufficient gpu memory",
            r"requested amount of gpu memory .{1,60} could not be allocated",
        ),
        "GPU memory ran out.",
        "free the GPU of other work, lower kv_cache_free_gpu_mem_fraction, or build with a "
        "smaller --max_batch_size and --max_num_tokens.",
        "tensorrtllm_backend #281; TensorRT-LLM #260; runtime source; TensorRT-LLM #788, #5872; "
        "NVIDIA/TensorRT #149; TensorRT's message, as quoted in public repositories",
        advise=advice.on_gpu_memory,
    ),
    Signature(
        "log-system-limit",
        LogRole.CAUSE,
        (r"too many open files", r"can.t start new thread", r"pthread_create failed"),
        "The process reached its limit of open files or of threads.",
        "raise `ulimit -n` and `ulimit -u`, or the container's --ulimit and --pids-limit.",
        "the strings of glibc, CPython 3.11 and gRPC",
    ),
    Signature(
        "log-gpu-virtual",
        LogRole.CAUSE,
        (
            r"mempool.{0,100}operation not supported",
            r"cudamallocasync.{0,100}operation not supported",
            r"nvmlerror_notsupported",
        ),
        "This GPU lacks CUDA's memory pools or a part of NVML, as a virtual GPU does (inferred).",
        "use a whole GPU or pass-through, or have unified memory enabled for the vGPU.",
        "tensorrtllm_backend #328; TensorRT-LLM #1861; NVIDIA/TensorRT #2669; TensorRT-LLM 0.16 "
        "source",
    ),
    Signature(
        "log-gpu-missing",
        LogRole.CAUSE,
        (
            r"no cuda-capable device",
            r"no cuda gpus are available",
            r"found no nvidia driver",
            r"could not select device driver",
            r"gpu is required for",
            r"nvmlerror_(?:drivernotloaded|librarynotfound)",
            r"libcuda\.so\S{0,3} cannot open",
            cuda_code(100),
        ),
        "The process sees no GPU.",
        "start the container with --gpus all, and check `nvidia-smi` and CUDA_VISIBLE_DEVICES "
        "inside it. Without a GPU, try `tritongen serve --rehearse`.",
        "the CUDA 13.0 runtime's strings; PyTorch 2.13; TensorRT-LLM 0.16 source; NVIDIA/TensorRT "
        "#149; vllm #17825; Docker's and NVML's messages, as quoted in public repositories",
    ),
    Signature(
        "log-driver-too-old",
        LogRole.CAUSE,
        (
            r"driver version is insufficient",
            r"unsupported toolchain",
            r"unsupported display driver",
            r"forward compatibility was attempted",
            r"driver on your system is too old",
            r"driver/library version mismatch",
            r"unsatisfied condition: cuda",
            cuda_code(35, 222, 803, 804),
        ),
        "The NVIDIA driver is missing, or does not fit this image's CUDA.",
        "compare `nvidia-smi` with the image's release notes, and upgrade the driver or use an "
        "older image.",
        "the CUDA 13.0 runtime's strings; NVIDIA/TensorRT #1052; PyTorch's, NVML's and the "
        "container toolkit's messages, as quoted in public repositories",
    ),
    Signature(
        "log-gpu-without-kernels",
        LogRole.CAUSE,
        (
            r"no kernel image is available",
            cuda_code(209),
            r"unsupported arch",
            r"invalid device function",
            r"is not supported by this tensorrt release",
            r"unsupported sm\b",
        ),
        "This image has no kernels for this GPU's architecture. Releases after 0.14 dropped "
        "Turing (T4, SM 75), and a new GPU needs a new release.",
        "use a GPU that the release supports, or a release that supports the GPU. `tritongen "
        "check ENGINE --gpu NAME` tells.",
        "TensorRT-LLM #95; the CUDA 13.0 runtime's strings; TensorRT's messages, as quoted in "
        "public repositories",
    ),
    Signature(
        "log-gpu-unsupported",
        LogRole.CAUSE,
        (
            r"is not supported on sm ?(?:>=)? ?\d",
            r"pre sm ?\d+ gpus do not support",
            r"is unsupported on pre-",
            r"only supported on (?:sm ?\d|hopper|ada|blackwell)",
        ),
        "This GPU does not support the dtype, the quantisation or a plugin.",
        "convert or quantise for this GPU. `tritongen check CHECKPOINT --gpu NAME` tells what "
        "fits.",
        "builder source; tensorrtllm_backend #415",
    ),
    Signature(
        "log-user-buffers",
        LogRole.CAUSE,
        (r"kernels/userbuffers/",),
        "The engine uses user buffers, which failed on these GPUs. They do not work on Ada.",
        "build again without --user_buffer.",
        "TensorRT-LLM #2817",
    ),
    Signature(
        "log-no-peer-access",
        LogRole.CAUSE,
        (
            r"peer access is not supported",
            cuda_code(217),
            r"runtime error in cudaipc(?:open|get)memhandle",
        ),
        "The ranks' GPUs cannot reach each other's memory, as over PCIe without peer-to-peer, "
        "and the custom all-reduce needs that.",
        "choose GPUs that `nvidia-smi topo -p2p r` shows as OK, or build without "
        "--reduce_fusion. Up to 0.11, build with --use_custom_all_reduce disable.",
        "TensorRT-LLM #1498; TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-peer-access-unavailable",
        LogRole.NOTICE,
        (r"peer access device \d+ is not available",),
        "Two GPUs cannot reach each other's memory, so their all-reduce takes a slower path.",
        "if a rank then fails, choose GPUs that `nvidia-smi topo -p2p r` shows as OK.",
        "TensorRT-LLM #1034, #1670",
    ),
    Signature(
        "log-ranks-share-gpu",
        LogRole.CAUSE,
        (r"duplicate gpu detected", r"device ids are not unique"),
        "Two ranks were placed on one GPU. NCCL needs a GPU for each.",
        "give the server as many GPUs as the engine has ranks, and check gpu_device_ids, "
        "CUDA_VISIBLE_DEVICES and the engine's gpus_per_node.",
        "tensorrtllm_backend #170; TensorRT-LLM 0.16 source",
    ),
    Signature(
        "log-too-few-gpus",
        LogRole.CAUSE,
        (
            r"invalid device ordinal",
            cuda_code(101),
            r"is greater than gpus per node",
            r"the gpu number is incompatible with",
            r"invalid or unsupported gpu id",
        ),
        "A rank or an instance asked for a GPU that the process does not see.",
        "give the server as many GPUs as the engine has ranks. gpu_device_ids counts the visible "
        "GPUs from 0.",
        "the CUDA 13.0 runtime's strings; TensorRT-LLM 0.16 source; Triton's core source",
    ),
    Signature(
        "log-gpu-unavailable",
        LogRole.CAUSE,
        (
            r"busy or unavailable",
            r"uncorrectable (?:ecc|nvlink) error",
            r"fallen off the bus",
            r"system not yet initialized",
        ),
        "The GPU is there but cannot be used: another process holds it in exclusive mode, it has "
        "a fault, or the fabric manager is not running.",
        "look at `nvidia-smi -q` and the kernel's Xid messages on the host.",
        "the CUDA 13.0 runtime's strings; the driver's message, as quoted in public repositories",
    ),
)
