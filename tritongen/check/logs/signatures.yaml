# What a line of a log means. signature.py describes the fields.
#
# The first signature that matches wins, so narrow ones stand before wide ones. Every gap in a
# pattern is bounded, since lines are other people's text.

# Launching: mpirun, MPI and Triton's command line.
launching:
- id: log-mpi-as-root
  role: cause
  stage: launch
  patterns:
    - detected an attempt to run as root
  summary: mpirun refuses to run as root, so nothing was launched.
  fix: add --allow-run-as-root. `tritongen serve` does so.
  evidence: the help texts of Open MPI 5.0

- id: log-mpi-slots
  role: cause
  stage: launch
  patterns:
    - not enough slots available
    - allocated for this job are already filled
    - not enough cpus to bind them
  summary: MPI counts fewer cores than there are ranks, so nothing was launched.
  fix: add --oversubscribe and --bind-to none, or give the container more CPUs.
  variants:
    - runtime: pytorch
      fix: >-
        start it with `mpirun -n 1 --oversubscribe --allow-run-as-root`, or give the container a CPU
        for each rank and one more.
  evidence: the help texts of Open MPI 5.0

- id: log-mpi-spawn
  role: cause
  stage: launch
  patterns:
    - mpi_err_spawn
    - error occurred in mpi_comm_spawn
    - could not spawn processes
    - 'prte error: .{1,80} in file \S{0,40}odls_'
  errors:
    - within: mpi4py/futures/.{1,60} in (?:client|_manager)_spawn
      words: mpi
    - words: workers? identit
    - words: odls_\w+\.c
  summary: MPI could not start the workers of LLM() or of orchestrator mode.
  fix: check executor_worker_path, and start the server with `mpirun -n 1 --oversubscribe`.
  variants:
    - words: mpi_err_unknown
      summary: >-
        MPI could not start the workers of LLM(). This error has come from Open MPI 5, to which the
        image of 1.3.0rc27 moved, where starting them fails as root.
      fix: >-
        look at `mpirun --version`. With Open MPI 5, use the image's Open MPI 4, another user or
        another release. For one GPU, TLLM_WORKER_USE_SINGLE_PROCESS=1 starts no workers.
    - runtime: pytorch
      fix: >-
        start it with `mpirun -n 1 --oversubscribe --allow-run-as-root`, or under Slurm with
        trtllm-llmapi-launch. For one GPU, TLLM_WORKER_USE_SINGLE_PROCESS=1 starts no workers.
  evidence: >-
    the help texts and strings of Open MPI 5.0; dynamo #15060; TensorRT-LLM #2476

- id: log-main-guard-missing
  role: cause
  stage: launch
  patterns:
    - main script or module attempted to spawn new mpi worker
    - only rank 0 can submit requests
    - before the current process has finished its bootstrapping
  summary: Each worker imported the script, and ran its LLM() or its requests again.
  fix: put that code under `if __name__ == "__main__":`.
  evidence: TensorRT-LLM 1.3.0rc3 source; the messages of mpi4py and CPython 3.11

- id: log-mpi-other-nodes
  role: cause
  stage: launch
  patterns:
    - unable to reliably start
    - unable to open the hostfile
  summary: mpirun could not start its processes on the other nodes.
  fix: >-
    check the hostfile, that ssh reaches every node without a password, and that each has the same
    MPI on its PATH and LD_LIBRARY_PATH.
  evidence: >-
    tensorrtllm_backend #698; the help texts of Open MPI 5.0

- id: log-mpi-init
  role: cause
  stage: launch
  patterns:
    - error occurred in mpi_init
    - looks like (?:orte|opal|mpi)_init failed
    - pmix_init failed
    - parameter .plm_rsh_agent. was set
    - you were supposed to get help about
    - appears to have been direct launched
    - 'opal error: unreachable'
  summary: >-
    MPI could not initialise. Under mpirun, that happens when a Python model imports tensorrt_llm or
    mpi4py beside an engine, since both claim the same rank. Under Slurm, it happens without PMIx.
  fix: give such a Python model a server of its own. Under Slurm, use `srun --mpi=pmix`.
  variants:
    - runtime: pytorch
      summary: >-
        MPI could not initialise. Under Slurm that happens without PMIx, and in a container when
        OPAL_PREFIX or the libraries are not those of the image's MPI.
      fix: >-
        start it with `mpirun -n 1 --oversubscribe --allow-run-as-root`, or with `srun --mpi=pmix
        trtllm-llmapi-launch`, and keep the image's own environment.
  evidence: >-
    observed on Open MPI with stand-in processes; the help texts of Open MPI 5.0; older Open MPI's,
    as quoted in public repositories

- id: log-program-missing
  role: cause
  stage: launch
  patterns:
    - unable to (?:launch|find) the specified (?:application|executable)
    - '(?:tritonserver|mpirun|trtllm-(?:build|serve)|python3?): (?:command not found|not found|no such file or directory$)'
    - 'command not found: (?:tritonserver|mpirun|trtllm-(?:build|serve)|python3?)'
    - 'python[\d.]{0,5}: can.t open file'
    - 'no such file or directory: .\S{0,200}(?:mpirun|tritonserver).$'
    - executable file not found in
    - exec format error
  summary: A program or a script is not here, or is built for another CPU, so nothing was launched.
  fix: run in a Triton image whose tag ends in -trtllm-python-py3, and check the program's path.
  variants:
    - words: trtllm-build
      fix: >-
        run it in the image of a release that has engines. The later candidates of 1.3 have none,
        and serve a Hugging Face model on PyTorch.
  evidence: >-
    the help texts of Open MPI 5.0; the strings of bash, zsh, CPython 3.11, glibc and Podman

- id: log-server-flag
  role: cause
  stage: launch
  patterns:
    - 'tritonserver: unrecognized option'
    - --model-repository must be specified
    - '^usage: tritonserver'
  summary: tritonserver did not take its command line.
  fix: compare the flags with `tritonserver --help` of this image.
  evidence: Triton's server and core source; glibc's strings

- id: log-command-line
  role: cause
  stage: launch
  patterns:
    - '^error: (?:no such (?:option|command)|invalid value for|missing (?:option|argument))'
    - '^error: (?:got unexpected extra argument|option .{1,60} requires an argument)'
    - '^(?!trtllm-build|\S{0,200}(?:build|convert_checkpoint|quantize)\.py)\S{1,200}: error: (?:unrecognized arguments|argument |the following arg)'
    - is not a known backend, check help
  summary: The program did not take its command line. Options change between releases.
  fix: >-
    compare it with the `--help` of the installed release. trtllm-bench takes --model before its
    subcommand, and trtllm-serve takes other LLM() arguments in its options file.
  evidence: the messages of click 8 and CPython 3.11; TensorRT-LLM 1.3.0rc3 source

- id: log-repository-missing
  role: cause
  stage: launch
  patterns:
    - failed to stat file
    - repository path is not a valid directory
  summary: The model repository is not at this path as the server sees it.
  fix: check --model-repository and the container's mounts.
  evidence: Triton's core source

- id: log-port-in-use
  role: cause
  stage: launch
  patterns:
    - address already in use
    - socket .{1,80} already in use
    - port is already allocated
    - failed to start (?:http|grpc|metrics) service
    - failed to bind socket to
  summary: Another process listens on one of the server's ports.
  fix: >-
    stop it, or choose other ports: --http-port, --grpc-port and --metrics-port for Triton, and
    --port for trtllm-serve.
  evidence: observed on Triton; Docker's message, as quoted in public repositories

- id: log-world-size
  role: cause
  stage: load
  patterns:
    - mpisize == tp \* pp
    - mpi worldsize is expected to be equal
    - mpi size \d+ != tp size
    - engine world size \(?\d+\)? != runtime world size
    - not enough ranks in world
    - must be equal to tp\*pp
    - expect mpi worldsize to be 1
    - n_workers must be equal to the number of processes in mpi
    - built for \d+ ranks, while currently running on
  errors:
    - words: (?:tensor|pipeline) parallelism mismatch
    - words: ^(?!.{0,200} % ).{0,200}(?:world_?size ==|== \S{0,40}world_?size)
  summary: The server was started with another number of MPI ranks than the engine has.
  fix: start one rank for each rank file. `tritongen serve` does so.
  variants:
    - runtime: pytorch
      summary: The number of MPI ranks is not the one that the parallel sizes need.
      fix: start as many ranks as tensor_parallel_size times pipeline_parallel_size.
  evidence: >-
    tensorrtllm_backend #33; TensorRT-LLM #2021; runtime source; TensorRT-LLM's C++ source, in
    excerpts

# Memory, drivers and GPUs.
hardware:
- id: log-shared-memory-clash
  role: cause
  stage: load
  patterns:
    - unable to initialize shared memory key .{1,600}(?:file exists|no such file)
  summary: >-
    Two Triton processes gave their shared memory regions the same name, as ranks do by default.
  fix: >-
    give each its own `--backend-config=python,shm-region-prefix-name=prefixN_`. `tritongen serve`
    does so.
  evidence: >-
    python_backend source; tensorrtllm_backend #562

- id: log-shared-memory
  role: cause
  patterns:
    - (?:failed|unable) to (?:increase|initialize|create|grow) (?:the )?shared memory
    - error while creating shared memory segment
    - failed to extend /dev/shm
    - mapped region for the grown shared memory
    - boost::interprocess::bad_alloc
    - not enough space for /dev/shm
    - check that /dev/shm
    - shm(?:get|_open)\(.{0,200}fail
  summary: >-
    The Python backend, NCCL or MPI could not get shared memory. A container has 64 MB unless it
    asks for more.
  fix: >-
    give the container more, with --shm-size=2g, or in Kubernetes an emptyDir with `medium: Memory`
    at /dev/shm.
  evidence: >-
    server #3036; NVIDIA's launch recipe; TensorRT-LLM #1826; nccl #290; python_backend's strings;
    NCCL's and Open MPI's messages, as quoted in public repositories

- id: log-disk-full
  role: cause
  patterns:
    - no space left on device
    - disk quota exceeded
  summary: >-
    A file system is full. A checkpoint and an engine each take about as much as the weights.
  fix: >-
    free space where the output and temporary files go. If the line names /dev/shm, raise
    --shm-size.
  evidence: glibc's strings

- id: log-system-limit
  role: cause
  patterns:
    - too many open files
    - can.t start new thread
    - pthread_create failed
    - ibv_\w{1,30}.{0,200}cannot allocate memory
  errors:
    - words: max locked memory
  summary: The process reached its limit of open files, of threads or of locked memory.
  fix: >-
    raise `ulimit -n`, `-u` or `-l`. For a container, use --ulimit nofile, --pids-limit or --ulimit
    memlock=-1.
  evidence: the strings of glibc, CPython 3.11 and gRPC

- id: log-host-out-of-memory
  role: cause
  patterns:
    - 'out of memory: kill'
    - 'tasks? [\d,-]{1,40}: out of memory'
    - result .oom-kill
    - 'node was low on resource: memory'
    - oom[-_ ]?kill(?:ed|er| event|:)(?!.{1,3}false)
    - std::bad_alloc
    - ^(?:\w+\.)*_?(?:array)?memoryerror
    - can(?:not|.t) allocate memory(?! in static)
    - cudahostalloc\(.{0,200}out of memory
  summary: >-
    The host ran out of memory, or the container reached its limit. This is not the GPU's memory.
  fix: >-
    give it more RAM. Converting and building hold the weights once for each worker, so use
    --workers 1, and --load_by_shard where the converter has it. When serving, lower
    kv_cache_host_memory_bytes.
  variants:
    - words: ^(?:ucx +error +)?cannot allocate memory
      summary: >-
        The host refused memory. The line does not show whether RAM, /dev/shm or locked memory ran
        out.
      fix: check the container's memory limit, --shm-size and --ulimit memlock.
    - runtime: pytorch
      fix: give it more RAM, or lower kv_cache_config.host_cache_size.
  evidence: >-
    the strings of glibc, libstdc++ and Podman; TensorRT-LLM 0.16 source; the kernel's, Slurm's and
    NumPy's messages, as quoted in public repositories

- id: log-kv-cache-too-small
  role: cause
  patterns:
    - must be large enough to process at least \d+ sequence
    - impossible to fit in any sequence in kvcache
    - impossibe to fit in any sequence
    - no pending request can get enough resource
    - kv cache memory is insufficient
    - limited kv cache resources
  errors:
    - words: fit even a single sequence
    - words: '`default_max_tokens` \(-?\d+\) must be greater'
      stage: load
    - words: insufficient kv cache|kv cache.{0,60}(?:insufficient|too small|not enough)|not enough kv cache
    - words: requires \d+ kv cache blocks
  summary: >-
    The KV cache is too small for one sequence of the full length, or for the waiting requests.
  fix: >-
    raise kv_cache_free_gpu_mem_fraction or max_tokens_in_paged_kv_cache, or build with a smaller
    --max_seq_len.
  variants:
    - runtime: pytorch
      fix: >-
        raise kv_cache_config.free_gpu_memory_fraction or kv_cache_config.max_tokens, lower
        max_seq_len and max_num_tokens, or use more GPUs.
  evidence: >-
    tensorrtllm_backend #366; TensorRT-LLM 1.3.0rc3 source

- id: log-out-of-memory
  role: cause
  patterns:
    - out of memory
    - outofmemory
    - cudaerrormemoryallocation
    - cuda (?:initialization failure with )?error:? (?:2)\b
    - cublas_status_alloc_failed
    - failed to allocate memory for weights
    - due to insufficient gpu memory
    - requested amount of gpu memory .{1,60} could not be allocated
    - the total gpu memory of .{1,40} is insufficient
    - executor creation failed due to insufficient
  errors:
    - words: (?:insufficient|not enough) (?:gpu|device|free) memory
  summary: GPU memory ran out.
  fix: >-
    free the GPU of other work, lower kv_cache_free_gpu_mem_fraction, or build with a smaller
    --max_batch_size and --max_num_tokens.
  variants:
    - stage: convert
      fix: convert with --load_model_on_cpu, or quantise on more GPUs with --batch_size 1.
    - stage: build
      fix: >-
        free the GPU of other work, lower --max_batch_size, --max_num_tokens and --max_seq_len, or
        split the model over more GPUs.
    - runtime: pytorch
      within: model_loader\.py|in _?load_(?:model|weights)|init_meta_tensor
      summary: GPU memory ran out while the weights were loaded, so the model itself does not fit.
      fix: free the GPU of other work, raise tensor_parallel_size, or use a quantised model.
    - runtime: pytorch
      within: cuda_graph
      summary: GPU memory ran out while CUDA graphs were captured, in what the KV cache had left.
      fix: >-
        lower kv_cache_config.free_gpu_memory_fraction, and max_batch_size or
        cuda_graph_config.max_batch_size.
    - runtime: pytorch
      fix: >-
        free the GPU of other work, or lower kv_cache_config.free_gpu_memory_fraction,
        max_batch_size and max_num_tokens. If the weights alone do not fit, raise
        tensor_parallel_size.
  evidence: >-
    tensorrtllm_backend #281; TensorRT-LLM #260; runtime source; TensorRT-LLM #788, #5872;
    NVIDIA/TensorRT #149; TensorRT's message, as quoted in public repositories

- id: log-gpu-virtual
  role: cause
  patterns:
    - mempool.{0,100}operation not supported
    - cudamallocasync.{0,100}operation not supported
    - nvmlerror_notsupported
  summary: This GPU lacks CUDA's memory pools or a part of NVML, as a virtual GPU does (inferred).
  fix: use a whole GPU or pass-through, or have unified memory enabled for the vGPU.
  variants:
    - words: nvml
      summary: >-
        This GPU lacks a part of NVML, as a virtual GPU and one that shares the host's memory (GB10)
        do.
      fix: on a GB10, use a later release. For a virtual GPU, use pass-through.
  evidence: >-
    tensorrtllm_backend #328; TensorRT-LLM #1861; NVIDIA/TensorRT #2669; TensorRT-LLM 0.16 source

- id: log-gpu-missing
  role: cause
  patterns:
    - no cuda-capable device
    - no cuda gpus are available
    - found no nvidia driver
    - could not select device driver
    - gpu is required for
    - nvmlerror_(?:drivernotloaded|librarynotfound)
    - libcuda\.so\S{0,3} cannot open
    - cuda (?:initialization failure with )?error:? (?:100)\b
  summary: The process sees no GPU.
  fix: >-
    start the container with --gpus all, and check `nvidia-smi` and CUDA_VISIBLE_DEVICES inside it.
    Without a GPU, try `tritongen serve --rehearse`.
  evidence: >-
    the CUDA 13.0 runtime's strings; PyTorch 2.13; TensorRT-LLM 0.16 source; NVIDIA/TensorRT #149;
    vllm #17825; Docker's and NVML's messages, as quoted in public repositories

- id: log-driver-too-old
  role: cause
  patterns:
    - driver version is insufficient
    - unsupported toolchain
    - unsupported display driver
    - forward compatibility was attempted
    - driver on your system is too old
    - driver/library version mismatch
    - 'unsatisfied condition: cuda'
    - cuda (?:initialization failure with )?error:? (?:35|222|803|804)\b
  summary: The NVIDIA driver is missing, or does not fit this image's CUDA.
  fix: >-
    compare `nvidia-smi` with the image's release notes, and upgrade the driver or use an older
    image.
  evidence: >-
    the CUDA 13.0 runtime's strings; NVIDIA/TensorRT #1052; PyTorch's, NVML's and the container
    toolkit's messages, as quoted in public repositories

- id: log-user-buffers
  role: cause
  patterns:
    - kernels/userbuffers/
  summary: The engine uses user buffers, which failed on these GPUs. They do not work on Ada.
  fix: build again without --user_buffer.
  variants:
    - runtime: pytorch
      summary: User buffers failed on these GPUs.
      fix: set torch_compile_config.enable_userbuffers to false.
  evidence: >-
    TensorRT-LLM #2817

- id: log-no-peer-access
  role: cause
  patterns:
    - peer access is not supported
    - cuda (?:initialization failure with )?error:? (?:217)\b
    - runtime error in cudaipc(?:open|get)memhandle
  errors:
    - words: cannot access peer
    - words: ipcutils\.cpp
    - raised_in: /_ipc_utils\.py
  summary: >-
    The ranks' GPUs cannot reach each other's memory, as over PCIe without peer-to-peer, and the
    custom all-reduce needs that.
  fix: >-
    choose GPUs that `nvidia-smi topo -p2p r` shows as OK, or build without --reduce_fusion. Up to
    0.11, build with --use_custom_all_reduce disable.
  variants:
    - runtime: pytorch
      fix: >-
        choose GPUs that `nvidia-smi topo -p2p r` shows as OK, or set allreduce_strategy to NCCL.
  evidence: >-
    TensorRT-LLM #1498; TensorRT-LLM 0.16 source

- id: log-fabric-unavailable
  role: cause
  errors:
    - raised_in: /_mnnvl_utils\.py
      words: cuda|permi|pidfd|not supported
    - words: mcastdevicememory|ipcnvlsmemory|cumulticast|nvlink sharp|\bnvls\b|pidfd_(?:open|getfd)
    - words: nvshmem|ibgda
  summary: >-
    The GPUs could not set up shared memory over NVLink or RDMA (multicast, MNNVL or NVSHMEM). The
    machine or the container does not offer it.
  fix: >-
    check the fabric manager, and give the container --ipc=host and the capability SYS_PTRACE. To do
    without it, set NCCL_NVLS_ENABLE=0, allreduce_strategy to NCCL and moe_config.backend to
    CUTLASS.
  evidence: TensorRT-LLM 1.3.0rc3 source

- id: log-cache-transfer-failed
  role: cause
  patterns:
    - kv_cache_transceiver is disabled
    - disaggregated serving is not enabled
    - does not currently support these cachestate
  errors:
    - words: nixl|ucx wrapper|ucxx|ucp worker
    - within: '[Tt]ransceiver|cache_transmission'
      words: ucx|timed? ?out|connect
    - words: (?:error|fail\w*|timeout|timed out).{0,40}cache transfer|cache transfer.{0,40}(?:fail|time)
  summary: >-
    Disaggregated serving could not set up or use the KV cache transfer between its context and
    generation servers, which runs over NIXL or UCX.
  fix: >-
    give both servers the same cache_transceiver_config.backend and KV cache settings, and a
    max_tokens_in_buffer above the longest prompt. Keep the image's own NIXL and UCX, and check
    UCX_TLS and UCX_NET_DEVICES.
  evidence: >-
    TensorRT-LLM 1.3.0rc3 source; TensorRT-LLM #10024, #18373; dynamo #6671

- id: log-peer-access-unavailable
  role: notice
  patterns:
    - peer access device \d+ is not available
  summary: Two GPUs cannot reach each other's memory, so their all-reduce takes a slower path.
  fix: if a rank then fails, choose GPUs that `nvidia-smi topo -p2p r` shows as OK.
  evidence: >-
    TensorRT-LLM #1034, #1670

- id: log-ranks-share-gpu
  role: cause
  patterns:
    - duplicate gpu detected
    - device ids are not unique
  summary: Two ranks were placed on one GPU. NCCL needs a GPU for each.
  fix: >-
    give the server as many GPUs as the engine has ranks, and check gpu_device_ids,
    CUDA_VISIBLE_DEVICES and the engine's gpus_per_node.
  variants:
    - runtime: pytorch
      fix: give it a GPU for each rank, and check CUDA_VISIBLE_DEVICES and gpus_per_node.
  evidence: >-
    tensorrtllm_backend #170; TensorRT-LLM 0.16 source

- id: log-too-few-gpus
  role: cause
  patterns:
    - invalid device ordinal
    - cuda (?:initialization failure with )?error:? (?:101)\b
    - is greater than gpus per node
    - the gpu number is incompatible with
    - invalid or unsupported gpu id
    - only \d+ gpus are available, but
  summary: A rank or an instance asked for a GPU that the process does not see.
  fix: >-
    give the server as many GPUs as the engine has ranks. gpu_device_ids counts the visible GPUs
    from 0.
  variants:
    - runtime: pytorch
      fix: >-
        give it as many GPUs as tensor_parallel_size times pipeline_parallel_size, or lower those.
        Several nodes need trtllm-llmapi-launch.
  evidence: the CUDA 13.0 runtime's strings; TensorRT-LLM 0.16 source; Triton's core source

- id: log-gpu-unavailable
  role: cause
  patterns:
    - busy or unavailable
    - uncorrectable (?:ecc|nvlink) error
    - fallen off the bus
    - system not yet initialized
  summary: >-
    The GPU is there but cannot be used: another process holds it in exclusive mode, it has a fault,
    or the fabric manager is not running.
  fix: look at `nvidia-smi -q` and the kernel's Xid messages on the host.
  evidence: the CUDA 13.0 runtime's strings; the driver's message, as quoted in public repositories

# No kernel for this GPU. Where the log names the GPU, advice.py says which of the two is too old.
kernels:
- id: log-backend-unsupported
  role: cause
  patterns:
    - (?:trtllmgen|triton|cutedsl|deepgemm)fusedmoe.{0,20} (?:does not|doesn.t|only|is only) support
    - cutedsl .{0,40}(?:requires sm|is not available)
    - please use the deepgemm backend
    - supports sm 100 \(b200\) and sm 103
    - unsupported moe backend
    - only sm ?\d+\w? (?:is|are) supported by .{0,40}moe
  errors:
    - words: fused_?moe|wideep|deepep
      within: '[Nn]ot (?:supported|feasible)|only supp|[Uu]nsupp|n.t supp'
    - words: support|\bsm|arch
      within: trtllmGenKernels/(?:blockScaleMoe|batchedGemm)|fused_moe_(?:trtllm_gen|triton|deepgemm|cute_dsl|wide_ep)\.py
    - words: mla is not supported for|only supported for trtllm backend|does not support chunked attention
  summary: >-
    The chosen MoE backend does not support this GPU or this quantisation. TRTLLM and CUTEDSL run on
    SM 100 and 103 only, and TRITON is for Hopper.
  fix: set moe_config.backend to CUTLASS, or leave it out.
  variants:
    - words: cutlassfusedmoe (?:does|yet)
      summary: The CUTLASS MoE backend does not support what the line names.
      fix: do without it, or try another moe_config.backend that runs on this GPU.
    - words: mla is not|trtllm backend|chunked attention
      summary: The chosen attention backend does not support this model.
      fix: set attn_backend to TRTLLM, or leave it out.
    - words: nvfp4 backend|cutedsl backend
      summary: The chosen backend for NVFP4 GEMMs does not run on this GPU.
      fix: leave nvfp4_gemm_config.allowed_backends at its default.
    - words: please use the deepgemm
      summary: The CUTLASS MoE backend runs block FP8 on Hopper only.
      fix: on SM 100 and 103, set moe_config.backend to DEEPGEMM. On SM 120, use an NVFP4 model.
  evidence: >-
    TensorRT-LLM 1.3.0rc3 source; TensorRT-LLM #8474

- id: log-gpu-without-kernels
  role: cause
  patterns:
    - no kernel image is available
    - cuda (?:initialization failure with )?error:? (?:209)\b
    - invalid device function
    - is not supported by this tensorrt release
    - unsupported sm\b
    - is not defined for option .gpu-name
    - not supported on \.target
    - no kernel found for|failed to find (?:a |the )?kernel
    - mma instruction used without targeting
    - unsupported arch(?!.{0,80}for(?:causal|conditional))
  errors:
    - words: 'arch unsupported|invalid architecture|unsupported gpu arch|^\w+: sm ?\d+ is not supported'
  summary: >-
    This release has no such kernel for this GPU. Either the GPU is older than Ampere (a T4 or a
    V100), or it is newer than the kernel, as SM 120 and 121 often are.
  fix: >-
    for an old GPU, use a newer one. For a new GPU, use a later release. `tritongen check MODEL
    --gpu NAME` tells which.
  variants:
    - words: gpu-name
      summary: The ptxas or nvcc that compiles kernels at run time is older than the GPU.
      fix: >-
        use a newer image, or point TRITON_PTXAS_PATH and CUDA_HOME at a CUDA toolkit that knows the
        GPU.
    - words: deep_?gemm
      summary: DeepGEMM, which runs block FP8 models, has kernels for Hopper and SM 100 only.
      fix: use such a GPU, a model with another quantisation, or a later release.
    - words: sm_?1[12]\d
      summary: This kernel uses instructions that this GPU lacks, and the release has no other.
      fix: use a later release. If a moe_config.backend is set, try CUTLASS.
  evidence: >-
    TensorRT-LLM #95; the CUDA 13.0 runtime's strings; TensorRT's messages, as quoted in public
    repositories; triton-lang/triton #9181

- id: log-gpu-unsupported
  role: cause
  patterns:
    - is not supported on sm ?(?:>=)? ?\d
    - pre sm ?\d+ gpus do not support
    - is unsupported on pre-
    - only supported on (?:sm ?\d|hopper|ada|blackwell)
    - is unsupported on sm ?\d
    - sm version \d+ is not supported
    - gpu lacks the shared memory resources
    - 'out of resource: shared memory'
    - fp8e4nv.{0,40}not supported
  errors:
    - words: (?:support|requir|only|needs).{0,80}(?:\bsm[ _]?(?:[<>=]{1,2} ?)?\d\d|volta|turing|ampere|\bada\b|hopper|blackwell|compute cap)
    - words: (?:\bsm[ _]?\d\d|volta|turing|ampere|\bada\b|hopper|blackwell|compute cap).{0,80}(?:support|requir|only)
  summary: This release does not run this dtype, quantisation or kernel on this generation of GPU.
  fix: convert or quantise for this GPU. `tritongen check CHECKPOINT --gpu NAME` tells what fits.
  variants:
    - runtime: pytorch
      fix: >-
        use a GPU that has it, or the model in another quantisation. FP8 needs Ada or newer, block
        FP8 and MXFP4 need Hopper or newer, and NVFP4 needs Blackwell. On SM 120 and 121, try a
        later release.
  evidence: >-
    builder source; tensorrtllm_backend #415; TensorRT-LLM #1925, #6717

- id: log-attention-kernel
  role: cause
  patterns:
    - because context fmha is not supported
    - should be supported by fmha
  errors:
    - words: (?:fmha|mmha|xqa|head[ _]?(?:size|dim)).{0,100}(?:not? |un)support
    - words: (?:not? |un)support.{0,100}(?:fmha|mmha|xqa|head[ _]?(?:size|dim))
    - words: no (?:available )?xqa kernel|too long for the mmha
  summary: >-
    The attention kernels have no variant for this model's head size, length or options on this GPU.
  fix: >-
    build without the attention option that the line names. Otherwise try --use_paged_context_fmha
    disable, then --context_fmha disable, or a later release.
  variants:
    - runtime: pytorch
      fix: try another kv_cache_config.dtype, attn_backend FLASHINFER, or a later release.
  evidence: >-
    TensorRT-LLM 0.16 source; TensorRT-LLM #1758, #8308

- id: log-fp8-fmha-unavailable
  role: cause
  patterns:
    - fp8 (?:paged )?(?:context )?fmha (?:must be used together|only works with)
    - fp8 (?:paged )?(?:context )?fmha can(?:not| only) be enabled
  summary: FP8 context FMHA needs FP8 weights, context FMHA, and an Ada or Hopper GPU.
  fix: >-
    turn --use_fp8_context_fmha and --use_paged_context_fmha off. `tritongen check CHECKPOINT
    --build 'FLAGS'` lists every such conflict at once.
  variants:
    - words: or blackwell arch
      summary: >-
        This release has no FP8 attention kernel for this GPU: the GPU is older than Ada, or it is
        SM 120 or 121 and newer than the release.
      fix: on SM 120 or 121, use a later release. On an older GPU, use a model without FP8.
    - runtime: pytorch
      summary: FP8 attention needs an Ada or newer GPU.
      fix: use such a GPU, or a model without FP8, with kv_cache_config.dtype at auto.
  evidence: >-
    builder source; TensorRT-LLM #2855

- id: log-fmha-kernels-missing
  role: cause
  patterns:
    - fmha kernels (?:are )?not found
    - trtllm-gen kernels not found
  summary: This release has no attention kernel for this head size, dtype and KV cache on this GPU.
  fix: try a build with --use_paged_context_fmha disable, or a later release.
  variants:
    - runtime: pytorch
      fix: try another kv_cache_config.dtype, attn_backend FLASHINFER, or a later release.
  evidence: >-
    TensorRT-LLM #9253

- id: log-gemm-unsupported
  role: cause
  patterns:
    - not found any valid gemm config
    - no valid .{0,40}gemm tactic
    - must be multiple of threadblock
    - rows and cols must be a multiple of
    - failed to run cutlass
  errors:
    - words: gemm config undefined|only group size|failed to initialize cutlass|no valid config found
  summary: >-
    No GEMM kernel fits this GPU, quantisation and sizes, or one failed. A split can leave sizes
    that are no multiple of the kernel's tile.
  fix: use a smaller --tp_size or another quantisation, or a later release.
  variants:
    - runtime: pytorch
      fix: use a smaller tensor_parallel_size, another quantisation, or a later release.
  evidence: >-
    TensorRT-LLM 0.16 source; TensorRT-LLM #456

- id: log-kernel-failed
  role: cause
  crash: true
  patterns:
    - '^gpuassert: (?:invalid|too many resources|operation not supp)'
    - too many resources requested for launch
  errors:
    - words: cudafuncsetattribute.{0,200}invalid argument
  summary: >-
    A kernel could not be launched on this GPU, as when it asks for more shared memory than the GPU
    has. Kernels that were written for data-centre GPUs have done so on SM 120 and 121.
  fix: use a later release, or a GPU that the release lists for this model.
  evidence: >-
    TensorRT-LLM #8179; the CUDA 13.0 runtime's strings

- id: log-kernel-compiler-failed
  role: cause
  patterns:
    - ninja build failed
    - 'nvcc: (?:command )?not found'
    - cuda_home environment variable is not set
    - failed to find c compiler
    - 'python\.h: no such file'
    - nvcc compilation failed
    - nvrtc_error_
  errors:
    - raised_in: flashinfer/jit/|cpp_extension\.py
    - words: calledprocesserror|ptxas
      within: /triton/(?:runtime|backends|compiler)/|ninja
    - words: cuda_home|nvcc
      within: deep_gemm
  summary: >-
    Some kernels are compiled when they are first used, by FlashInfer, DeepGEMM or OpenAI's Triton,
    and that failed.
  fix: >-
    read the compiler's output near this line. It needs a C compiler, Python's headers, ninja, a
    CUDA toolkit in CUDA_HOME that knows the GPU, and a writable ~/.cache. The release's image has
    them.
  variants:
    - words: nvrtc
      summary: A kernel that is compiled at run time, with NVRTC, did not compile.
      fix: use the release's image unchanged, with its own CUDA. If it stays, try another release.
  evidence: >-
    flashinfer #2203, #4410; PyTorch 2.13

- id: log-graph-capture-failed
  role: cause
  patterns:
    - when stream is capturing|while stream is capturing
    - cudaerrorstreamcapture
    - previous error during capture
  summary: The model or one of its backends did something that a CUDA graph cannot record.
  fix: set cuda_graph_config to null, or use the default attn_backend and moe_config.backend.
  evidence: TensorRT-LLM 1.3.0rc3 source; the CUDA 13.0 runtime's strings

# Building an engine.
building:
- id: log-build-option-overridden
  role: notice
  runtime: engine
  patterns:
    - context fmha is (?:disabled(?:,| because)|enabled (?:by default )?to support)
    - overriding (?:reduce_fusion|user_buffer|norm_quant_fusion) to false
    - option --\w{1,60} is deprecated
  summary: The builder overruled an option or calls it deprecated, and went on.
  fix: >-
    if you need the option, remove what it conflicts with. `tritongen check CHECKPOINT --build
    'FLAGS'` lists every such conflict at once.
  evidence: builder source

# A Whisper encoder always draws this warning, for its 3000 frames and 1500 positions.
- id: log-sequence-beyond-positions
  role: notice
  runtime: engine
  patterns:
    - ^(?!.{0,300}\b3000\b.{0,100}\b1500\b).{0,600}the model accuracy might be affected
  summary: max_seq_len is beyond the positions that the model was trained on.
  fix: lower --max_seq_len, unless the model is known to extrapolate.
  evidence: builder source

- id: log-paged-fmha-int8-kv-cache
  role: cause
  runtime: engine
  stage: build
  patterns:
    - paged context fmha does(?:n.{1,2}t| not) work with (?:fp8/)?int8 kv cache
  summary: Paged context FMHA cannot be built with this quantised KV cache.
  fix: >-
    quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or build with
    --use_paged_context_fmha disable. Do not edit the label in config.json.
  evidence: >-
    TensorRT-LLM #2112, #2166

- id: log-fp8-fmha-without-fp8-kv-cache
  role: cause
  runtime: engine
  patterns:
    - getidx\(\) should not be used with entry
  summary: This has come from --use_fp8_context_fmha on FP8 weights whose KV cache is not FP8.
  fix: quantise again with `quantize.py --qformat fp8 --kv_cache_dtype fp8`, or drop the flag.
  evidence: >-
    TensorRT-LLM #2112, #2447

- id: log-build-flag
  role: cause
  runtime: engine
  patterns:
    - 'trtllm-build: error: '
    - 'error: unrecognized arguments: --'
    - '\.py: error: '
  summary: trtllm-build, or a script, does not take one of its flags. They change between releases.
  fix: >-
    correct the flag. `tritongen check CHECKPOINT --build 'FLAGS'` lists every such conflict at
    once.
  evidence: builder source

- id: log-build-conflict
  role: cause
  runtime: engine
  patterns:
    - gather context logits is not support
    - multiple_profiles is enabled, while
    - gemmswiglu plugin requires
    - encodermodel should have same
    - managed weights is not supp
    - streamingllm is (?:only|no longer) supported
    - pp reduce scatter is only supported
    - is not supported for eagle
    - tokensperblock must be power of 2
    - num_attention_heads must be divisible
    - world_size must equal
    - tp_size must equal
    - cannot be shared for pipeline parallelism
    - 'plugin \w{1,60} expects '
  summary: Two build options, or an option and the model, exclude each other.
  fix: >-
    change one of the two. `tritongen check CHECKPOINT --build 'FLAGS'` lists every such conflict at
    once.
  evidence: builder source

- id: log-checkpoint-mismatch
  role: cause
  runtime: engine
  patterns:
    - config.{1,2} object has no attribute .{1,2}n_audio_ctx
    - pretrainedconfig.{1,2} object has no attribute
    - required but not provided tensors
    - provided tensor names are different
    - value updated is not the same shape
    - provided but not (?:required|expected) tensors
    - 'keyerror: .architecture\W'
    - 'required keyword-only arguments?: .architecture'
  errors:
    - words: ^keyerror
      raised_in: commands/build\.py|in from_checkpoint
  summary: >-
    The checkpoint lacks something that the builder expects, as when its converter is from another
    release or its config.json was edited.
  fix: convert again, with the example scripts at the tag of the installed tensorrt_llm.
  evidence: >-
    builder source; TensorRT-LLM #1109, #2449, #6360

- id: log-tensor-too-large
  role: cause
  runtime: engine
  patterns:
    - tensor volume exceeds
  errors:
    - words: shape calculation overflow
  summary: At these limits, one tensor has more elements than TensorRT allows.
  fix: lower --max_batch_size, --max_num_tokens or --max_seq_len.
  evidence: >-
    TensorRT-LLM #2204, #2422; TensorRT-LLM #220

- id: log-no-tactic
  role: cause
  runtime: engine
  stage: build
  patterns:
    - could not find any implementation for node
  summary: >-
    TensorRT found no way to run a layer. Most often each one needed more GPU memory than was free,
    which the warnings before this line then say.
  fix: >-
    free the GPU, lower --max_batch_size and --max_num_tokens, and keep the attention and GEMM
    plugins on.
  evidence: >-
    NVIDIA/TensorRT #1766; onnx-tensorrt #758

- id: log-network-invalid
  role: cause
  runtime: engine
  stage: build
  patterns:
    - 'assertionerror: tensor \S{1,300} has an invalid shape'
    - must have same input types
    - could not find any supported formats consistent with
    - 'buildserializednetwork: error code 3: api usage error'
  summary: >-
    The checkpoint and the flags do not make a valid network, as when a plugin's dtype is not the
    model's or the flags are another release's.
  fix: >-
    set the plugins to `auto`, and use the commands of the installed release. `tritongen check
    CHECKPOINT --build 'FLAGS'` lists every such conflict at once.
  evidence: >-
    TensorRT-LLM 0.16 source; TensorRT-LLM #1077, #2386; TensorRT's message, as quoted in public
    repositories

# Loading a model.
loading:
- id: log-engine-given-to-pytorch
  role: cause
  runtime: pytorch
  stage: load
  patterns:
    - 'unrecognized model in '
  errors:
    - words: nonetype
      raised_in: architectures\[0\]
  summary: >-
    The folder's config.json is not a Hugging Face model's, as with a built engine or a converted
    checkpoint. LLM() and trtllm-serve use the PyTorch runtime since 1.0, and that loads neither.
  fix: >-
    give the Hugging Face model, or ModelOpt's export of it. To serve an engine, use `--backend
    tensorrt`, or LLM from tensorrt_llm._tensorrt_engine. `tritongen check DIR` tells what the
    folder is.
  evidence: >-
    TensorRT-LLM #6513, #8060

- id: log-engine-argument-on-pytorch
  role: cause
  stage: load
  patterns:
    - are specific to tensorrt backend
    - (?:torchllmargs|torchllm|\bllm). object has no attribute .(?:save|build_config|workspace)\b
  summary: An argument or a method that only engines have was used on the PyTorch runtime.
  fix: >-
    remove it. In place of build_config, give max_batch_size, max_num_tokens and max_seq_len as
    top-level arguments. In place of quant_config, give a model that is already quantised.
  evidence: >-
    TensorRT-LLM 1.3.0rc3 source; dynamo #5099

- id: log-pytorch-argument-on-engine
  role: cause
  stage: load
  patterns:
    - is not supported by the tensorrt backend
    - is only supported on the pytorch backend
    - speculation type \S{1,40} does not support backend
  summary: This option, or this kind of speculation, belongs to the other runtime.
  fix: remove it, or change the runtime with `--backend`.
  evidence: TensorRT-LLM 1.3.0rc3 source

# Inside a quoted string, a placeholder loads and fails a request.
- id: log-placeholder
  role: cause
  patterns:
    - 'expected [\w ]{1,40}, got: \$'
    - backend library for backend .{1,2}\$\{
    - invalid value for boolean field .{0,80}\$
    - (?:error|failed|invalid|unavailable).{0,300}\$\{\w{1,60}\}
  summary: A ${...} placeholder was left in a config.pbtxt.
  fix: fill it in. `tritongen check REPOSITORY` names the file and the line.
  evidence: >-
    tensorrtllm_backend #210, #526; TensorRT-LLM #2758

- id: log-config-syntax
  role: cause
  stage: load
  patterns:
    - error parsing text-format
  summary: A config.pbtxt does not parse. The numbers are its line and column.
  fix: correct it. `tritongen check REPOSITORY` names the file and the line.
  evidence: observed on Triton

- id: log-backend-missing
  role: cause
  stage: load
  patterns:
    - unable to find backend library for backend
    - unable to find .tensorrtllm/model\.py
  summary: The server has no backend of this name.
  fix: >-
    use a Triton image whose tag ends in -trtllm-python-py3, and check the name's spelling. Without
    a GPU, try `tritongen serve --rehearse`.
  evidence: >-
    server #7950; tensorrtllm_backend #66

- id: log-engine-other-gpu
  role: cause
  runtime: engine
  stage: load
  patterns:
    - generated on an incompatible device
  summary: The engine was built on another GPU architecture than this one.
  fix: build it again on the kind of GPU that serves it.
  evidence: >-
    TensorRT-LLM #3031

- id: log-engine-other-release
  role: cause
  runtime: engine
  stage: load
  patterns:
    - version tag does not match
    - not compatible with this version of tensorrt
    - using different tensorrt.llm version
    - serialization assertion \w{0,40}versionread
    - 'assertion failed: d == a \+ length'
  summary: The engine was built with another TensorRT than the server's.
  fix: build the engine inside the image that serves it. `tritongen check ENGINE` names it.
  evidence: >-
    tensorrtllm_backend #194, #531; tensorrtllm_backend #191; TensorRT-LLM 0.16 source

- id: log-engine-damaged
  role: cause
  runtime: engine
  stage: load
  patterns:
    - magic tag does not match
    - size specified in header does not match
    - plan.{1,2}header\.(?:size == blobsize|magictag ==)
  summary: The engine file is cut off, is a Git LFS pointer, or is not this TensorRT's.
  fix: copy it again. `tritongen check ENGINE` reads its header.
  evidence: >-
    NVIDIA/TensorRT #1384, #2915, #3848; TensorRT's message, as quoted in public repositories

- id: log-not-an-engine
  role: cause
  runtime: engine
  stage: load
  patterns:
    - key .{1,2}builder_config.{1,2} not found
  summary: >-
    The path holds a checkpoint or a Hugging Face model, or the server is older than the engine.
  fix: point gpt_model_path at the --output_dir of trtllm-build, from the server's release.
  evidence: >-
    runtime source; tensorrtllm_backend #337

- id: log-engine-config-skew
  role: cause
  runtime: engine
  stage: load
  patterns:
    - json\.exception\.out_of_range.{0,20}key .{1,100} not found
    - 'keyerror: .(?:builder|build|pretrained|plugin)_config'
    - remaining_buffer_size
    - json\.exception\.type_error
  errors:
    - words: ^keyerror
      raised_in: read_config|in from_dir
  summary: >-
    The engine or its config.json does not fit this runtime: a key is missing, or a value has
    another type or size. Their releases likely differ (unverified).
  fix: build the engine inside the image that serves it. `tritongen check ENGINE` names it.
  evidence: >-
    server #7362; tensorrtllm_backend #679; TensorRT-LLM #1247, #4241, #10450

- id: log-engine-path
  role: cause
  runtime: engine
  stage: load
  patterns:
    - both encoder and decoder model paths are empty
    - parse error at line 1, column 1\b
    - syntax error while parsing value - unexpected end of input
    - model path at .{1,400} does not exist
    - error opening engine file
    - 'file does not exist: .{0,400}config\.json'
    - no such file or directory.{1,400}\.engine
  summary: >-
    The backend found no engine at gpt_model_path. A path that does not exist counts as unset.
  fix: >-
    set it to the folder that holds config.json and every rank's engine as the server sees it, and
    check the mount.
  evidence: >-
    tensorrtllm_backend #207, #500; TensorRT-LLM #2440; backend source; TensorRT-LLM #693;
    TensorRT-LLM 0.16 source

- id: log-guided-decoding-files
  role: cause
  runtime: engine
  stage: load
  patterns:
    - tokenizer info path at .{1,400} does not exist
  summary: >-
    The tokenizer file for guided decoding is not at its path. A rendered repository gives it
    relative to its own root.
  fix: >-
    start tritonserver with the repository as its working directory, as `tritongen serve` and
    `stack` do, or render with `--set guided_decoding_backend=`.
  evidence: tensorrtllm_backend 0.19 source

- id: log-engine-without-inflight-batching
  role: cause
  runtime: engine
  stage: load
  patterns:
    - inflightbatching requires gpt attention
  summary: The engine lacks something that in-flight batching needs.
  fix: >-
    build it with the GPT attention plugin, packed input and a paged KV cache: the defaults.
  evidence: >-
    TensorRT-LLM #89

- id: log-engine-without-kv-cache
  role: cause
  runtime: engine
  patterns:
    - kv-cache-less is only supported for context
  summary: >-
    The engine was built with --kv_cache_type disabled. Without a KV cache it can produce only one
    token for each request.
  fix: build it with --kv_cache_type paged.
  evidence: >-
    TensorRT-LLM #2443

- id: log-kv-cache-reuse-disabled
  role: notice
  runtime: engine
  stage: load
  patterns:
    - kv cache reuse disabled because
  summary: The backend switched KV cache reuse off, because the engine cannot do it.
  fix: build with --use_paged_context_fmha enable, or set enable_kv_cache_reuse to false.
  evidence: runtime source

- id: log-paged-fmha-needed
  role: cause
  runtime: engine
  stage: load
  patterns:
    - chunked context requires
    - has to be built with paged context fmha
  summary: Chunked context and KV cache reuse need an engine with paged context FMHA.
  fix: >-
    build with --use_paged_context_fmha enable, or set enable_chunked_context and
    enable_kv_cache_reuse to false.
  evidence: >-
    runtime source; tensorrtllm_backend #271

- id: log-cross-kv-cache-fraction
  role: cause
  stage: load
  patterns:
    - (?:must|do not) set crosskvcachefraction
  summary: cross_kv_cache_fraction is required with an encoder, and forbidden without one.
  fix: >-
    set it to 0.5 or so for Whisper, T5 and BART, and remove it otherwise. A mistyped
    encoder_model_path makes a model decoder-only.
  variants:
    - runtime: pytorch
      fix: >-
        set kv_cache_config.cross_kv_cache_fraction to 0.5 or so for Whisper, T5 and BART, and
        remove it otherwise.
  evidence: >-
    TensorRT-LLM #2419, #2814

- id: log-window-with-beams
  role: cause
  stage: load
  patterns:
    - cyclic kv cache with beam search
    - detachblock does not support beamwidth > 1
  summary: An attention window below the sequence length does not work with beams.
  fix: remove max_attention_window_size, or set max_beam_width to 1.
  variants:
    - runtime: pytorch
      fix: remove kv_cache_config.max_attention_window, or set max_beam_width to 1.
  evidence: TensorRT-LLM's C++ source, in excerpts

- id: log-speculative-mismatch
  role: cause
  runtime: engine
  stage: load
  patterns:
    - \d != \d{1,9} \(\S{0,300}lookaheaddecodinglayer
    - lookahead requires beam width
  errors:
    - words: max_draft_len (?:has to|must|should)
  summary: >-
    Speculative decoding is not set up alike in the engine, the config and the request, or is used
    with something that it excludes, such as beams.
  fix: >-
    match decoding_mode to the engine's --speculative_decoding_mode, and keep max_beam_width at 1.
    For lookahead, build with the --max_draft_len that its three sizes give.
  evidence: >-
    tensorrtllm_backend #710; TensorRT-LLM 0.16 source; tensorrtllm_backend 0.19 source

- id: log-parameter-refused
  role: cause
  runtime: engine
  stage: load
  patterns:
    - cannot find parameter with name
    - must not exceed engine max
    - invalid gpt_model_type
    - block reuse must be enabled for speculative
    - max context length \(\d+\) needs to be less
    - not enough space allocated to \w+ lora cache
    - worker_path parameter is specified
    - invalid guided_decoding_backend
    - static batching type is deprecated
  errors:
    - words: value of \W.{0,60} is not supported|parameters? (?:was not found|are not specified)
  summary: A parameter of the tensorrt_llm model is missing, or does not fit the engine.
  fix: correct it. `tritongen check REPOSITORY --engine DIR` names the line.
  evidence: backend source; TensorRT-LLM's C++ source, in excerpts

- id: log-block-reuse-unsupported
  role: cause
  stage: load
  patterns:
    - requires block reuse to be disabled
  summary: >-
    KV cache block reuse is on by default, and this model's cache cannot do it. That holds for
    hybrid models, such as Qwen3-Next and Nemotron-H, and for RocketKV.
  fix: set kv_cache_config.enable_block_reuse to false.
  evidence: TensorRT-LLM 1.3.0rc3 source

- id: log-llm-arguments
  role: cause
  stage: load
  patterns:
    - llm got invalid argument
    - validation errors? for \w{0,30}(?:llmargs|config)\b
    - llmargs\S{0,20} got an unexpected keyword argument
    - invalid decoding type
    - (?:pytorch|kvcache|cudagraph|decoding)config\S{0,20} got an unexpected keyword
  errors:
    - words: ^(?:value|assertion)error
      raised_in: llmapi/llm_args\.py|/_torch/auto_deploy/llm_args
    - words: overrid\w+ kv cache quantization
    - words: .dict. object has no attribute
      raised_in: tensorrt_llm/(?:llmapi|executor|_torch/pyexecutor)/
  summary: LLM() rejects one of its arguments or options. Their names change between releases.
  fix: >-
    correct or remove the one that the line names. `tritongen check FILE.yaml --trtllm VERSION` says
    where a key has moved.
  evidence: >-
    observed in 1.3.0rc3 with TensorRT stubbed; TensorRT-LLM 1.3.0rc3 source; TensorRT-LLM #2846

- id: log-options-file-unread
  role: cause
  stage: load
  patterns:
    - ^yaml\.\w+\.\w+error
  summary: A YAML file, such as the options file or model.yaml, does not parse.
  fix: correct it. `tritongen check FILE.yaml` names the line.
  evidence: the errors of PyYAML 6

- id: log-saved-by-transformers-5
  role: cause
  patterns:
    - tokenizer class tokenizersbackend does not exist
  errors:
    - words: list. object has no attribute .keys
      within: tokenization_\w+\.py
  summary: >-
    The model was saved by transformers 5, and the installed transformers 4 cannot read its
    tokenizer.
  fix: >-
    use the tokenizer files of the original model. Or, in tokenizer_config.json, set tokenizer_class
    to PreTrainedTokenizerFast and remove the list extra_special_tokens.
  evidence: observed with transformers 4.57

- id: log-tokenizer
  role: cause
  patterns:
    - t instantiate the backend tokenizer
    - t load tokenizer for
    - expected value at line 1 column 1
    - data did not match any variant of untagged enum
    - tokenizer class \w{1,80} does not exist
    - sentencepiece_processor\.cc
    - tokenizer is required to reset end_id
  errors:
    - raised_in: tokenization_\w+\.py in (?:__init__|_?from_pretrained|vocab_size|get_vocab)
  summary: The tokenizer could not be loaded.
  fix: >-
    check that tokenizer_dir holds the tokenizer's files as the server sees it, and that the image's
    tokenizers package is new enough for them.
  variants:
    - runtime: pytorch
      fix: >-
        check that the model's folder, or the argument `tokenizer`, holds the tokenizer's files, and
        that the image's transformers is new enough for them.
  evidence: >-
    tensorrtllm_backend #109; triton_cli #55; the messages of transformers and tokenizers, as quoted
    in public repositories

- id: log-ensemble-wiring
  role: cause
  stage: load
  patterns:
    - originated from different decoupled models
    - for ensemble .{1,200} is not (?:written|used)
    - in ensemble .{1,200}(?:inconsistent|non-existing|is not mapped)
    - in ensemble .{1,200} are mapped to the same ensemble tensor
    - allows maximum batch size
    - ensemble tensor .{1,200} (?:is unused|can appear in an output map only)
  summary: An ensemble's steps do not fit together.
  fix: correct the ensemble. `tritongen check REPOSITORY` names the file and the line.
  evidence: >-
    observed on Triton; server #5943; Triton's core source

- id: log-config-invalid
  role: cause
  stage: load
  patterns:
    - model (?:input|output) .{0,200}(?:must specify|dimension must be|reshape)
    - dynamic batching preferred size must
    - priority level (?:must|is allowed)
    - unexpected platform type
    - has kind kind_\w{1,9} but
    - response cache does not
  summary: A config.pbtxt parses, but Triton refuses one of its values.
  fix: correct it. `tritongen check REPOSITORY` names the file and the line.
  evidence: observed on Triton

- id: log-repository-layout
  role: cause
  stage: load
  patterns:
    - at least one version must be available
    - directory name must equal model name
    - could not determine backend for model
    - failed to open text file for read
    - model\.py does not exist
    - python model file not found
  summary: A folder in the repository is not a complete model, or has another name than its config.
  fix: >-
    give each model a config.pbtxt and a version folder such as 1/, and keep other folders out.
    `tritongen check REPOSITORY` names the file and the line.
  evidence: observed on Triton

# Reading, converting and quantising a model.
converting:
- id: log-qserve-range
  role: cause
  runtime: engine
  stage: convert
  patterns:
    - 'stage \d: quantized weight out of range'
  summary: >-
    QServe conversion left its range, as when the files use another zero-point convention than the
    release reads.
  fix: >-
    use lmquant checkpoints with 0.15.0, and DeepCompressor's with 0.16.0 or later (inferred).
    `tritongen check DIR` tells which these are.
  evidence: >-
    TensorRT-LLM #2507

- id: log-weights-unreadable
  role: cause
  patterns:
    - error while deserializing header
    - 'invalid load key, '
    - pytorchstreamreader failed
    - cloned a repository without having git-lfs
    - unable to load weights from
  summary: A weights file is cut off, or is a Git LFS pointer.
  fix: run `git lfs pull`, or download it again. `tritongen check MODEL_DIR` names the file.
  evidence: >-
    the strings of safetensors 0.8, PyTorch 2.13 and CPython 3.11; older transformers' messages, as
    quoted in public repositories

- id: log-vocabulary-download
  role: cause
  patterns:
    - (?:error|failed).{0,60}(?:download|load)(?:ing)? vocab file
  errors:
    - words: openaipublic\.blob
  summary: >-
    gpt-oss's chat format, Harmony, downloads a tiktoken vocabulary when it is first used, and the
    server could not get it.
  fix: >-
    put o200k_base.tiktoken and cl100k_base.tiktoken in a folder on the server, and set
    TIKTOKEN_ENCODINGS_BASE to that folder.
  evidence: >-
    NVIDIA/dgx-spark-playbooks #17

- id: log-model-path-missing
  role: cause
  patterns:
    - hfvalidationerror
    - incorrect path_or_model_id
    - repo id must (?:be in the form|use alphanumeric)
  summary: >-
    The folder of the model or the tokenizer does not exist where this runs, so its path was taken
    for a name on Hugging Face.
  fix: check the path, such as tokenizer_dir, and the container's mounts.
  evidence: >-
    huggingface_hub 2.8 source; tensorrtllm_backend #109; triton_cli #55

- id: log-hub-unreachable
  role: cause
  patterns:
    - gated repo
    - repositorynotfounderror
    - is not a local folder and is not a valid model identifier
    - couldn.t connect to .{1,2}https://huggingface
    - localentrynotfounderror
    - couldn.t reach .{1,200} on the hub
    - unsupported dataset name or local repo
    - offlinemodeisenabled
    - is not a safetensors repo
  errors:
    - words: connect|timed? ?out|ssl|proxy|resol|http|client error
      within: huggingface_hub/|huggingface\.co|/datasets/
  summary: >-
    A model or a calibration data set could not be had from Hugging Face. A local path that does not
    exist is taken for a name there.
  fix: >-
    check the path. For a gated model, accept its licence and set HF_TOKEN; without a network, give
    local folders.
  evidence: >-
    transformers 5.27 source; huggingface_hub 2.8 source; the message of datasets, as quoted in
    public repositories

- id: log-download-failed
  role: cause
  errors:
    - words: name resolution|name or service not known|network is unreachable|certificate.verify.failed
    - words: urlopen error|failed to download|httpsconnectionpool
  summary: Something is downloaded at run time, and the machine could not reach it.
  fix: >-
    the line or its frame names what. Allow that connection or set HTTPS_PROXY, or put the file in
    the library's cache beforehand.
  evidence: the errors of glibc, CPython 3.11 and urllib3

- id: log-transformers-version
  role: cause
  patterns:
    - rope_scaling.? must be a dictionary
    - transformers does not recognize this architecture
    - cannot import name .{1,100} from .transformers
    - no module named .transformers\.
    - is required for a normal functioning of this module
    - module .transformers\S{0,80} has no attribute
  summary: >-
    The installed transformers does not fit the model or TensorRT-LLM. Most often the model is newer
    than both.
  fix: use a TensorRT-LLM release that supports the model, with the transformers that it pins.
  variants:
    - runtime: pytorch
      fix: >-
        use a later TensorRT-LLM release that lists the model, with the transformers that it pins.
  evidence: >-
    transformers 5.27 source; TensorRT-LLM 1.3.0rc3 source; the import errors of CPython 3.11

- id: log-remote-code
  role: cause
  patterns:
    - 'error: .{0,600}trust_remote_code=true'
  summary: The model or its tokenizer brings its own code, which transformers will not run unasked.
  fix: read that code, then allow it where the model is loaded.
  variants:
    - runtime: pytorch
      fix: read that code, then set trust_remote_code.
  evidence: transformers 5.27 source

- id: log-model-files-missing
  role: cause
  patterns:
    - could not find any \.safetensors or \.bin
    - no file named \S{1,80}(?:bin|safetensors)
    - does not appear to have a file named
    - 'unrecognized model in '
    - no weight files found in
    - failed to infer model format because no config
  summary: >-
    The folder is not a whole Hugging Face model. An engine or a converted checkpoint is none.
  fix: >-
    give the folder with config.json and every shard. `tritongen check MODEL_DIR` tells what it
    lacks.
  evidence: TensorRT-LLM 0.16 source; transformers 5.27 source

- id: log-rope-scaling-unread
  role: cause
  runtime: engine
  patterns:
    - 'keyerror: .(?:type|rope_type|factor)\W{0,3}$'
  within: rotary|rope
  summary: >-
    This release cannot read the model's RoPE scaling (rotary_scaling). Llama 3.1 and later write
    `rope_type`, where older releases expect `type`.
  fix: >-
    convert and build with a release that supports the model. Do not delete the scaling: the engine
    would then answer wrongly.
  evidence: >-
    TensorRT-LLM #2052

- id: log-model-unsupported
  role: cause
  patterns:
    - unsupported model architecture
    - 'keyerror: .\w{1,60}for(?:causallm|conditionalgeneration)'
    - unknown architecture
    - is not supported in trt-llm
    - has not implemented corresponding config class
    - unknown model architecture
    - cannot determine model architecture
    - unsupported arch.{0,80}for(?:causal|conditional)
  errors:
    - words: keyerror
      raised_in: MODEL_(?:CLASS_)?MAP|CONFIG_MAPPING
  summary: >-
    This release does not know the model's architecture, or was given a Hugging Face folder in place
    of a checkpoint.
  fix: >-
    convert with the example for this model, on a release that supports it, and build from the
    converter's output.
  variants:
    - words: is not supported in trt-llm|has not implemented corresponding
      summary: >-
        The TensorRT backend does not know this architecture. Newer ones exist only on the PyTorch
        runtime.
      fix: >-
        use the PyTorch runtime: drop `--backend tensorrt`, or render with `--runtime pytorch`.
        `tritongen check MODEL --trtllm VERSION` tells whether a release has it.
    - words: for automodelfor
      summary: The PyTorch runtime of this release does not know the model's architecture.
      fix: >-
        use a release that has it. Some older models, such as Whisper, GPT-2 and Falcon, need an
        engine. `tritongen check MODEL --trtllm VERSION` tells.
    - runtime: pytorch
      summary: The PyTorch runtime of this release does not know the model's architecture.
      fix: use a release that has it. `tritongen check MODEL --trtllm VERSION` tells.
  evidence: >-
    TensorRT-LLM 0.16 and 1.3.0rc3 source; TensorRT-LLM #2141

- id: log-weight-not-in-model
  role: cause
  runtime: engine
  stage: convert
  patterns:
    - nonetype. object (?:has no attribute|is not subscriptable)
    - 'keyerror: \S{1,200}\.(?:weight|bias|qweight|scales)'
  within: convert_checkpoint|model_weights_loader|/convert\.py
  summary: >-
    The converter looked for a weight or a setting that the model does not have. Tied embeddings, as
    in Llama 3.2, and models that are already quantised have done so (inferred).
  fix: use the converter and the options for this very model, on a release that lists it.
  evidence: >-
    TensorRT-LLM #2420, #2677

- id: log-model-offloaded
  role: cause
  runtime: engine
  patterns:
    - cannot copy out of meta tensor
    - expected all tensors to be on the same device
    - cannot be called on meta tensors
  summary: >-
    The weights are not all on one device, as when the model did not fit the GPUs and a part was
    offloaded.
  fix: convert with --load_model_on_cpu, or quantise with more GPU memory.
  evidence: the strings of PyTorch 2.13

- id: log-weight-shape
  role: cause
  runtime: engine
  stage: convert
  patterns:
    - is invalid for input of size
    - 'size mismatch for '
    - size of tensor a \(\d+\) must match
    - split_with_sizes expects
  within: convert|quantize|model_weights_loader
  summary: >-
    A weight does not have the shape that the converter derives from config.json and the split.
  fix: use the converter for this very model, and a --tp_size that divides its heads and its sizes.
  evidence: the strings of PyTorch 2.13

- id: log-quantization-unsupported
  role: cause
  patterns:
    - unsupported quant(?:ization)? (?:format|algo|mode)
    - is not a valid quantalgo
    - quantization for expert parallelism is not
    - weight shape is not divisible for block size
    - cannot export model to the model_config
    - detailed export error
    - unsupported (?:quantization_config|(?:weights|inputs)_quant_strategy|quant_bits|quant_mode)
    - fp8_block_scales only supports block_size
    - pre-quantized checkpoint must have quant_algo
    - conflicting with \w{0,10}quant_algo
  errors:
    - raised_in: in (?:_update_from|load)_(?:hf|modelopt)_quant_config
    - words: quant\w{0,9}\b.{0,80}(?:not? |un|n.t |only )support|(?:not? |un|n.t |only )support.{0,80}quant
    - raised_in: /(?:modelopt|ammo)/torch/export/
    - words: quantconfig. object has no field
  summary: This release cannot quantise or export the model in this way, or with this split.
  fix: >-
    choose another --qformat or a smaller --tp_size, and use the nvidia-modelopt and transformers
    that your release pins. `tritongen recipe` gives commands that fit.
  variants:
    - raised_in: /fused_moe/
      summary: The MoE backend in use does not support this model's quantisation.
      fix: try another moe_config.backend, or the model in another quantisation.
    - words: quantization_config|quant_strategy|quant_bits|nonetype
      summary: >-
        LLM() does not read this model's quantisation. It takes ModelOpt's exports, block FP8, MXFP4
        and FP8 by channel, and not AutoAWQ, GPTQ, bitsandbytes or compressed-tensors INT4.
      fix: use the unquantised model, or one that ModelOpt exported. `tritongen check MODEL` tells.
    - runtime: pytorch
      summary: The PyTorch runtime of this release does not run this quantisation of this model.
      fix: >-
        use the model in another quantisation, or a later release. `tritongen check MODEL` tells.
  evidence: >-
    TensorRT-LLM #1084, #1676; TensorRT-LLM 0.16 and 1.3.0rc3 source; the enum errors of CPython
    3.11; Model-Optimizer #153, #271, #1079

- id: log-weights-unexpected
  role: cause
  runtime: pytorch
  stage: load
  errors:
    - words: ^(?:key|assertion)error|size (?:mismatch|of tensor)|shape|(?:missing|unexpected) key|require gradients
      within: in (?:_?load_weights?\w{0,30}|load_single_module|load_state_dict)\b
  summary: >-
    The model's weights do not have the names or shapes that this release expects for its
    architecture and quantisation.
  fix: >-
    use a checkpoint that this release lists, or a later release. A folder from quantize.py or
    convert_checkpoint.py is for trtllm-build. `tritongen check MODEL_DIR` tells what it is.
  evidence: >-
    TensorRT-LLM #6513, #8077, #16867

# Missing software, and parts of different releases.
installation:
- id: log-package-shadowed
  role: cause
  patterns:
    - no module named .tensorrt_llm\.bindings
  summary: >-
    Python found a tensorrt_llm without its compiled part, most often a source checkout in the
    working directory.
  fix: run from a folder that holds no tensorrt_llm/, with the wheel installed.
  evidence: >-
    TensorRT-LLM #1549, #2599

- id: log-openai-too-old
  role: cause
  patterns:
    - cannot import name .{1,100} from .openai
    - no module named .openai\.types
  summary: >-
    TensorRT-LLM needs a newer `openai` package than is installed. Triton's images 26.03 to 26.07
    pin 1.107.3, with which the PyTorch runtime cannot load.
  fix: >-
    run `pip install 'openai>=1.108.1,<2'` in the image. A rendered repository's requirements.txt
    does so.
  evidence: Triton's guide to LLMs; observed on the wheels of openai

- id: log-scripts-other-release
  role: cause
  patterns:
    - cannot import name .{1,100} from .tensorrt_llm
    - no module named .tensorrt_llm\.
    - tensorrt_llm[\w.]{0,80}. (?:object )?has no attribute
    - incompatible (?:constructor|function) arguments
    - got an unexpected keyword argument
    - missing \d+ required (?:positional|keyword-only) argument
    - type object .\w{1,80}. has no attribute
    - triton_python_backend_utils[\w.]{0,40}. (?:object )?has no attribute
  errors:
    - words: \(\) expected at most \d+ argument
  summary: >-
    A script or a model.py calls an interface that the installed package does not have, as when it
    is from another release.
  fix: >-
    use the scripts and model.py files at the tag of the installed tensorrt_llm (`pip show
    tensorrt_llm`), not those of the main branch.
  variants:
    - words: _tensorrt_engine
      summary: >-
        This release has no tensorrt_llm._tensorrt_engine. Engines went during the 1.3 candidates.
      fix: use LLM from tensorrt_llm with the Hugging Face model, or stay on 1.2 for engines.
  evidence: >-
    TensorRT-LLM #1068, #1786, #14942; sherpa #584; the errors of CPython 3.11 and pybind11

- id: log-release-fault
  role: cause
  errors:
    - words: ^(?:name|unboundlocal|syntax|indentation)error
      raised_in: -packages/tensorrt_llm/
  summary: TensorRT-LLM's own code has a programming error on this path.
  fix: use another release, or do without the model or the feature that the frame belongs to.
  evidence: the errors of CPython 3.11

- id: log-library-missing
  role: cause
  patterns:
    - cannot open shared object file
    - cannot load mpi library
  summary: >-
    A shared library is not installed, or is of another CUDA, TensorRT, Python or MPI version than
    the one that is needed.
  fix: >-
    use the image that ships your TensorRT-LLM release. Elsewhere, install the library that the line
    names, and put its folder in LD_LIBRARY_PATH.
  evidence: glibc's strings; mpi4py's message, as quoted in public repositories

- id: log-library-mismatch
  role: cause
  patterns:
    - undefined symbol
    - unable to load shared library
    - version .(?:glibc|cxxabi)\w{0,3}_[\d.]+. not found
    - operator torchvision::\w+ does not exist
  errors:
    - words: _opnamespace. .trtllm. object has no attribute
    - words: (?:built against|compiled with) .{1,60} but|were compiled with different cuda
  summary: >-
    A library does not fit the others, as when TensorRT-LLM or PyTorch was upgraded inside an image.
  fix: use the image that ships your TensorRT-LLM release, and install no other version in it.
  evidence: >-
    tensorrtllm_backend #662; TensorRT-LLM #1950; glibc's strings; PyTorch's message, as quoted in
    public repositories

- id: log-plugin-missing
  role: cause
  runtime: engine
  patterns:
    - getplugincreator could not find plugin
    - cannot find plugin
    - cannot deserialize plugin
  summary: >-
    TensorRT lacks a plugin that the engine uses: TensorRT-LLM's plugins were not loaded, or are
    another release's.
  fix: serve the engine with the tensorrtllm backend, in the image of the release that built it.
  evidence: >-
    NVIDIA/TensorRT #263; TensorRT-YOLO #118

- id: log-python-module-missing
  role: cause
  patterns:
    - '(?:modulenotfounderror|python[\d.]{0,5}): no module named'
    - requires the .{1,60} (?:but it was|that were) not found
  errors:
    - words: please (?:pip )?install|is not installed|but not installed
  summary: A Python package is not installed where this runs.
  fix: install it there. A rendered repository lists its needs in requirements.txt.
  evidence: observed on Triton; transformers 5.27 source

- id: log-numpy-version
  role: cause
  patterns:
    - unpack_from requires a buffer of at least
    - numpy\.dtype size changed
    - _array_api not found
    - numpy\.core\.multiarray failed to import
  summary: >-
    A compiled module, such as this Triton's Python backend, was built for NumPy 1 and fails under
    NumPy 2.
  fix: install 'numpy<2' where the server runs.
  evidence: observed on Triton; NumPy's messages, as quoted in public repositories

- id: log-local-model-missing
  role: cause
  patterns:
    - provided by --source does not exist
  summary: NVIDIA's triton CLI did not find the local model.
  fix: check the path. `tritongen render --hf-model DIR` takes a local folder as it is.
  evidence: >-
    triton_cli #125

- id: log-file-missing
  role: cause
  patterns:
    - 'filenotfounderror: '
    - 'notadirectoryerror: '
  errors:
    - words: ^assert .{0,100}(?:exists|is_?dir|is_?file)\(|(?:file|path \(.{1,300}\)) does not exist
  summary: A file or a program is not at this path. An earlier step may have failed to write it.
  fix: check the path, the working directory and the container's mounts.
  evidence: CPython 3.11

- id: log-permission-denied
  role: cause
  patterns:
    - permission denied
    - read-only file system
  summary: >-
    The process may not read or write a file. A container's user is often not the file's owner.
  fix: >-
    make the file readable (`chmod -R a+rX`), or the folder writable, for the user that runs this.
  evidence: glibc's strings

# A loaded model fails.
serving:
- id: log-model-not-decoupled
  role: cause
  stage: request
  patterns:
    - using the decoupled mode and the execute function must return none
    - expected a list in the execute return
  summary: >-
    This model.py does not support the decoupled mode that its config.pbtxt sets, or needs it and
    does not get it.
  fix: serve the engine with the tensorrtllm backend, or use a model.py that matches `decoupled`.
  variants:
    - runtime: pytorch
      fix: use a model.py that matches `decoupled`.
  evidence: >-
    python_backend source; tensorrtllm_backend #488

- id: log-step-overflow
  role: cause
  runtime: engine
  stage: request
  patterns:
    - has invalid shape .{1,100}expected (?:in range|\(-1\))
    - does not satisfy any optimization profile
  errors:
    - words: setinputshape|set_input_shape
  summary: >-
    A step had a shape outside the engine's profile, which ends every active request. The decoder of
    Whisper, T5 or BART takes only max_batch_size x max_input_len prompt tokens in a step.
  fix: build with a larger --max_input_len or --max_num_tokens, or send shorter prompts and hints.
  evidence: >-
    TensorRT-LLM 0.16 source; TensorRT-LLM #1332, #1827; TensorRT-LLM #1635, #1784

- id: log-engine-input-mismatch
  role: cause
  runtime: engine
  stage: request
  patterns:
    - input tensor .{1,100} not found
    - expected type \d+, provided type
    - expected \d+ dims, provided \d+ dims
    - static dimension mismatch
    - given invalid tensor name
    - has invalid shape .{1,100}expected
  errors:
    - words: dimensions with name .{1,100} must be equal
  summary: >-
    The runtime does not feed the engine what it was built for. Their releases differ, the engine
    has a feature that is not set up, or the named tensor has another dtype or shape.
  fix: >-
    build the engine inside the image that serves it, without features that you do not use. For
    Whisper's features, check the number of mel bins.
  evidence: >-
    TensorRT-LLM 0.16 source; tensorrtllm_backend #212, #246, #285; TensorRT-LLM #1596, #1716;
    TensorRT's message, as quoted in public repositories

- id: log-encoder-input-missing
  role: cause
  runtime: engine
  stage: request
  patterns:
    - encoder tokens are not given
  summary: >-
    The runtime got no input for the encoder. One that is older than the model.py does not know
    Whisper's features (inferred).
  fix: use the model.py of the installed release. Whisper needs 0.15 or later.
  evidence: >-
    sherpa #688

- id: log-step-without-output
  role: cause
  stage: request
  patterns:
    - unexpected deadlock, at least one output
  summary: >-
    A step of the ensemble did not return a tensor that a later step or the ensemble's output needs.
  fix: >-
    take every config.pbtxt and model.py from one release, and compare each step's output_map with
    what its model returns.
  evidence: >-
    Triton's core source; tensorrtllm_backend #335

- id: log-sampling-mixed
  role: cause
  stage: request
  patterns:
    - hasvalues == configvalue\.has_value
  summary: >-
    Some requests of one batch set a sampling value and others did not, which this release cannot
    combine (inferred). No value is out of its range.
  fix: send the same sampling fields with every request, or use a later release.
  evidence: >-
    TensorRT-LLM #1447

- id: log-sequence-beyond-kv-cache
  role: cause
  patterns:
    - max kv cache length of input sequences \(\d+\) exceeds
  summary: A sequence is longer than the KV cache allows, which max_seq_len and free memory limit.
  fix: raise max_seq_len or kv_cache_config.free_gpu_memory_fraction, or send shorter requests.
  variants:
    - within: cross_|enc_dec|sequences \(1500\)
      summary: >-
        The cache for cross-attention is sized from max_input_len, 1024 by default, and the
        encoder's output is longer.
      fix: set max_input_len to the encoder's positions, which is 1500 for Whisper.
  evidence: >-
    TensorRT-LLM 1.3.0rc3 source; TensorRT-LLM #19514

- id: log-guide-failed
  role: cause
  stage: request
  errors:
    - words: (?:json_schema_converter|grammar_parser|regex_converter)\.cc|llguidance matcher error
  summary: >-
    A request's schema, pattern or grammar did not compile, which can end every active request.
  fix: >-
    correct the guide. A rendered repository compiles each one first, and refuses only that request.
  evidence: observed with xgrammar 0.1.25; TensorRT-LLM 1.3.0rc3 source

- id: log-kv-cache-fault
  role: cause
  stage: request
  patterns:
    - mnextblocks\.empty\(\)
    - no free blocks left
  errors:
    - words: freeblock|not enough (?:blocks|pages)|no free block|run out of .{0,20}mamba cache blocks
    - words: \bno free slots
    - words: has no gpu blocks
  summary: >-
    The KV cache manager ran out of blocks, or failed one of its own checks, as it has in the code
    for block reuse (inferred).
  fix: >-
    if blocks ran out, use batch_scheduler_policy guaranteed_no_evict and raise
    kv_cache_free_gpu_mem_fraction. Otherwise set enable_kv_cache_reuse to false, or try a later
    release.
  variants:
    - words: no free slots
      summary: >-
        The executor ran out of slots for sequences. That is a fault of its own, which has been
        traced to the overlap scheduler.
      fix: set disable_overlap_scheduler to true, or try a later release.
    - runtime: pytorch
      fix: >-
        if blocks ran out, use the scheduler policy GUARANTEED_NO_EVICT and raise
        kv_cache_config.free_gpu_memory_fraction. Otherwise set kv_cache_config.enable_block_reuse
        to false, or try a later release.
  evidence: >-
    TensorRT-LLM #699, #1279, #2708; TensorRT-LLM 0.16's reference on memory; TensorRT-LLM #9628,
    #16278; TensorRT-LLM #1687

- id: log-scheduler-policy
  role: cause
  runtime: engine
  stage: request
  patterns:
    - don.t support max utilization
    - sequence length is potentially greater than max input
  summary: >-
    The max_utilization policy refuses every request to an encoder, and streamed text that may
    outgrow the prompt limit.
  fix: >-
    set batch_scheduler_policy to guaranteed_no_evict. For text, enable_chunked_context also mends
    it.
  evidence: TensorRT-LLM's C++ source, in excerpts

- id: log-paused-request-crash
  role: cause
  runtime: pytorch
  stage: request
  patterns:
    - 'reqtokens\.size\(\) == '
    - vector::_m_default_append
  summary: >-
    The executor has crashed in this way when the scheduler policy MAX_UTILIZATION pauses a request
    while the overlap scheduler is on.
  fix: >-
    set scheduler_config.capacity_scheduler_policy to GUARANTEED_NO_EVICT, or
    disable_overlap_scheduler to true.
  evidence: >-
    TensorRT-LLM #9931, #10943

- id: log-several-sequences-failed
  role: cause
  stage: request
  errors:
    - words: '^keyerror: \d'
      raised_in: executor/proxy\.py in process_res
  summary: >-
    LLM() got a response for a request that had already ended, and shuts down for it. That happens
    when a request with `n` above 1 fails.
  fix: restart, and send one request for each sequence. A rendered repository does so.
  evidence: observed in 1.3.0rc3 with its compiled parts stubbed

- id: log-illegal-memory-access
  role: cause
  crash: true
  patterns:
    - illegal memory access
    - device-side assert triggered
    - 'block: \[[\d,]{5,30}\], thread: \[[\d,]{5,30}\] assertion'
    - cuda (?:initialization failure with )?error:? (?:700|710)\b
    - misaligned address
    - unspecified launch failure
    - an illegal instruction was encountered
  summary: >-
    A GPU kernel crashed. The engine stays dead, although the health endpoints may stay green. The
    line alone does not prove a cause.
  fix: >-
    restart the server, and run `tritongen check ENGINE`. CUDA_LAUNCH_BLOCKING=1 finds the kernel.
    For Whisper, a quantised KV cache and a beam width of 3 or more are known causes.
  variants:
    - stage: convert
      summary: >-
        A GPU kernel crashed while the model was converted or calibrated. CUDA reports that late, so
        the traceback may name another operation.
      fix: run again with CUDA_LAUNCH_BLOCKING=1 to find the operation.
    - runtime: pytorch
      summary: >-
        A GPU kernel crashed, for a reason that the log does not show. CUDA reports that late, so
        the traceback may name another operation.
      fix: >-
        restart. To find the kernel, run with CUDA_LAUNCH_BLOCKING=1 and cuda_graph_config set to
        null, or try a later release.
  evidence: >-
    TensorRT-LLM #1272, #2748, #2767, #10417; server #3627, #5765; the CUDA 13.0 runtime's strings

- id: log-exit-timeout
  role: notice
  patterns:
    - exit timeout expired
  summary: >-
    Triton gave up waiting for its models when it stopped. Requests were still running, or the
    backend had leaked one: it does so for each `stop` request and each value that it refuses.
  fix: raise --exit-timeout-secs for long requests. An idle server that does this has lost nothing.
  evidence: observed on the 0.19 backend over a fake executor

# One request is refused.
refusals:
- id: log-whisper-encoder-length
  role: request
  runtime: engine
  stage: request
  patterns:
    - encoder length \(\d+\) exceeds maximum encoder input length
  summary: The input is longer than the encoder was built for.
  fix: >-
    build a Whisper encoder with --max_input_len 3000 --max_seq_len 3000, and send at most 30 s at a
    time.
  evidence: >-
    tensorrtllm_backend #804

- id: log-prompt-too-long
  role: request
  stage: request
  patterns:
    - prompt length \(\d+\) exceeds maximum input length
    - (?:length|tokens) \(\d+\) exceeds the (?:engine or specified limit|limit value)
    - must be less than max sequence length
    - max_context_len <= mmaxcontextlength
    - should not exceed max_(?:num_tokens|seq_len|input_len)
    - prompt_token_ids. length \(\d+\) is greater than
    - '`default_max_tokens` \(-?\d+\) must be greater'
  summary: >-
    The prompt is longer than the engine takes, which is usually the smaller of max_seq_len - 1 and
    max_num_tokens.
  fix: >-
    shorten it, turn enable_chunked_context on, or build with larger limits. For T5 and BART, check
    encoder_model_path.
  variants:
    - runtime: pytorch
      summary: >-
        The prompt is longer than max_seq_len or max_num_tokens allows. A small KV cache lowers
        max_seq_len.
      fix: shorten it, raise those limits, or set enable_chunked_prefill.
  evidence: >-
    runtime source; tensorrtllm_backend #565

- id: log-needs-decoupled
  role: request
  stage: request
  patterns:
    - 'streaming is only supported (?:if|in) '
    - requires the \w{1,60} backend to be using decoupled
  summary: Streaming and batches of prompts need a decoupled model, and this one is not.
  fix: render with --streaming, or send one prompt at a time with stream off.
  evidence: backend source

- id: log-needs-stream
  role: request
  stage: request
  patterns:
    - support models with decoupled transaction policy
    - generate expects model to produce exactly \d+ response
  summary: A call that takes one response was made to a model that streams.
  fix: use /generate_stream or a gRPC stream, or render with --no-streaming.
  evidence: >-
    observed on Triton; tensorrtllm_backend #177

- id: log-beam-width
  role: request
  stage: request
  patterns:
    - beam width \(?\d+\)? (?:differs from|is (?:not equal|larger)|exceeds)
    - must have (?:the )?same beam width
    - num beams \(\d+\) exceeds
    - must be smaller than maxbeamwidth
    - if streaming and beam search are used
  errors:
    - words: beam_?width <= \w{0,9}max_?beam_?width
  summary: >-
    The request's beam width does not fit the model's, or that of the requests in flight. Older
    executors end all of those for it.
  fix: >-
    send the same beam_width with every request, at most the model's max_beam_width. Older releases
    do not stream beams.
  evidence: >-
    tensorrtllm_backend #154; TensorRT-LLM #1282; TensorRT-LLM 0.16 source

- id: log-unknown-input
  role: request
  stage: request
  patterns:
    - unexpected inference input
    - 'invalid tensor name: '
    - unexpected inference output
  summary: >-
    The request has an input that the model or the backend does not know. Names change between
    releases: 0.20 renamed random_seed and min_length.
  fix: compare the request with /v2/models/NAME/config, and the config with the server's release.
  evidence: >-
    backend source; tensorrtllm_backend #508

- id: log-sampling-value
  role: request
  stage: request
  patterns:
    - incorrect sampling config
    - samplingconfig\.cpp
    - numreturnsequences should be
    - endid \(-?\d+\) is not within acceptable range
    - 'assertion failed: \W{0,3}(?:top[pk]|temperature|mmaxnewtokens|\w{0,20}penalty)'
    - require (?:0 <= top_p|top_k >=|temperature >=)
    - greedy decoding in the llm api does not allow
    - token id out of range
    - sampling_params\.\w{1,9} \(\d+\) cannot exceed
  summary: A sampling value or a token id is out of its range.
  fix: correct the value that the line names.
  evidence: TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts

- id: log-lora-request
  role: request
  stage: request
  patterns:
    - expected +lora (?:weights|keys)
    - lora_(?:weights|keys|task_id) (?:has|must|tensor)
    - lora module .{0,40}not enabled
    - lora task \d+ not found
    - invalid low_rank
  summary: The request's LoRA adapter does not fit the engine, or is not in its cache.
  fix: >-
    send the weights in the engine's dtype, for modules and a rank that it was built with, and send
    them again after an eviction.
  variants:
    - runtime: pytorch
      summary: The request's LoRA adapter does not fit lora_config, or is not in its cache.
      fix: >-
        list its modules in lora_config.lora_target_modules, and raise lora_config.max_lora_rank.
  evidence: TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts

- id: log-feature-not-enabled
  role: request
  stage: request
  patterns:
    - need to build engine with gather_
    - gather_generation_logits must be enabled
    - guideddecoder is not setup
    - guided decoding does not support
    - extra ids must be provided
    - cannot set the request lookahead
    - draft tokens (?:length )?\(\d+\) (?:exceeds|is larger)
    - gather_\w{1,10}_logits\W{1,9}(?:must be|true)
  summary: >-
    The request needs something that the server was not set up for, or lacks an input that it needs.
  fix: >-
    drop that field, or enable what the line names. With KV cache reuse, a prompt table needs
    prompt_table_extra_ids.
  evidence: TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts

- id: log-chat-template-missing
  role: request
  stage: request
  patterns:
    - no chat template found
    - tokenizer\.chat_template is not set
  summary: A chat request was sent to a model that has no chat template, such as a base model.
  fix: send a plain prompt, use the instruct model, or give the server a template.
  evidence: TensorRT-LLM 1.3.0rc3 source; transformers 5.27 source

- id: log-unknown-model
  role: request
  stage: request
  patterns:
    - request for unknown model
  summary: No model of this name is ready.
  fix: take the name from /v2/repository/index, which also says why a model did not load.
  evidence: Triton's core source

- id: log-request-too-large
  role: request
  stage: request
  patterns:
    - message larger than max
    - exceeds the maximum allowed (?:value|input size)
  summary: A message is larger than the client or the server allows.
  fix: send less at once, or raise --http-max-input-size or the gRPC client's limit.
  evidence: Triton's server source; gRPC's strings

- id: log-malformed-request
  role: request
  stage: request
  patterns:
    - data-type is .{1,40}but model
    - invalid size for tensor
    - parameter .{1,100} has invalid type
    - non-existing object member
    - request has 0 inputs
    - expected batch dimension to be 1
    - unexpected shape for input
    - failed to parse the request json
    - expected .{1,40} inputs but got
    - batch-size must be <=
    - batch size does not match other inputs
    - sparse list must not
    - 'unable to parse .{1,40}: '
    - input byte size mismatch
    - does not match true shape
    - 'unexpected (?:size|datatype|shape|additional input data) for '
    - invalid (?:datatype|shape) for input
    - unexpected key not found in generate
    - fp16 data via json is not supported
    - tensor not provided
    - is not present in the request
    - 'a value is required for '
    - invalid format for (?:input_ids|word list)
    - expected (?:a scalar tensor|input\w{1,20} tensors to have|batch size doesn)
    - must have (?:the )?same (?:batch size as query|dimension as embedding)
    - embedding bias shape is not
    - request id (?:is not|must be) provided
  errors:
    - words: the input values for
  summary: The request does not have the names, types or shapes that the model declares.
  fix: >-
    compare it with /v2/models/NAME/config. /infer takes an `inputs` list, and /generate takes plain
    keys.
  evidence: >-
    tensorrtllm_backend #45, #358, #369, #613, #683; Triton's core and server source;
    tensorrtllm_backend 0.19 source

- id: log-queue-full
  role: request
  stage: request
  patterns:
    - exceeds maximum queue size
    - maximum queue size of
    - request timeout expired
  summary: The model's queue was full, or a request waited in it for too long.
  fix: send fewer requests at once, or raise max_queue_size; 0 means no limit.
  evidence: backend source

# Causes that many messages share.
general:
- id: log-dependency-version
  role: cause
  errors:
    - words: 'attributeerror: module \W'
    - words: 'importerror: cannot import name \S{1,100} from .[a-z]'
  summary: >-
    A Python package lacks a name that its caller expects, so its version is not the one that this
    release was made for. tensorrt, pynvml, cuda-python and mpmath have done so.
  fix: >-
    install the version of that package that your TensorRT-LLM release shipped with, or use the
    release's image unchanged.
  evidence: >-
    TensorRT-LLM #119, #1145, #2524, #2737; dynamo #2379

- id: log-model-config-mismatch
  role: cause
  errors:
    - words: attribute \W{1,2}as_numpy
    - words: 'keyerror: \W{1,2}[a-z]'
      raised_in: /\d+/model\.py in initialize
  summary: >-
    A model.py did not get a tensor or a parameter that it reads, or got another type. The request
    left out an input, or model.py and the configs are from different releases.
  fix: >-
    take every model.py and config.pbtxt from the server's release, and send the input that model.py
    reads at that line. `tritongen render` writes a set that fits.
  evidence: >-
    tensorrtllm_backend #316, #340; tensorrtllm_backend 0.19 source

- id: log-dtype
  role: cause
  errors:
    - words: scalar ?type|not implemented for \W(?:half|bfloat|float8)|same dtype
    - words: (?:unsupported|unexpected|wrong) (?:\w+ )?(?:data ?type|dtype)
    - words: expected .{0,60}dtype|dtype mismatch
    - words: (?:data type|dtype).{0,30}not supported
  summary: This step does not take the tensor's data type, or was given two different ones.
  fix: >-
    convert with --dtype float16, and leave the plugins at `auto`. If the line names Half on a CPU,
    convert on a GPU.
  variants:
    - words: \bkv\b|kv_?cache
      runtime: pytorch
      summary: The attention kernel does not take the KV cache's data type.
      fix: set kv_cache_config.dtype to auto, or use a model whose KV cache is not quantised.
    - runtime: pytorch
      fix: leave dtype and kv_cache_config.dtype at auto, or use the model in another quantisation.
  evidence: >-
    TensorRT-LLM #1313, #1524; TensorRT-LLM 0.16 source; the strings of PyTorch 2.13

- id: log-settings-conflict
  role: cause
  patterns:
    - enabled together is not supported
    - drafting is not supported for selected executor loop
    - guided decoding is not supported for speculative
    - does not support (?:overlap scheduler|beam search with)
    - when overlap is enabled with block reuse
    - kv (?:cache )?connector is (?:not|only) supported with
    - \+ beam search is not supported
    - please don.t set both
    - (?:world_size|tp_size \* cp_size|moe_cluster_size) must equal
    - enable_lm_head_tp_in_adp requires
    - should only be enabled with parallel_size|should be only used with adp
    - is not consistent with the (?:engine|checkpoint).s
    - attn_cp_size must be 1
    - pp_partition\)=\d+ does not match
  errors:
    - words: (?:not be|n.t be|never) (?:used|enabled|combined|set) (?:together|with|when)|mutually exclusive
    - words: (?:not |in)compatible with .{0,40}(?:decoding|scheduler|reuse|graph|parallel|prefill|lora)
    - words: due to kv cache reuse
    - words: for kvcachemanagerv2
  summary: Two settings exclude each other, or do not add up.
  fix: change or remove one of them.
  evidence: >-
    TensorRT-LLM 1.3.0rc3 source, and its matrix of feature combinations; aiconfigurator #307

- id: log-uneven-split
  role: cause
  errors:
    - words: (?:multiple of|divisible by|divided by| %) .{0,40}(?:(?:\b|_)[tepc]p(?:[_ ]?size|\b)|tensor.parallel|world.size)
    - words: divisible by (?:the )?(?:scaling_vector|group|block)_size
  summary: A size of the model does not divide by the number of GPUs that it is split over.
  fix: >-
    choose a --tp_size that divides the heads, the KV heads and the hidden sizes, and a --pp_size
    that divides the layers. With AWQ or GPTQ, each share must also be a multiple of the group size.
  variants:
    - words: (?:scaling_vector|group|block)_size
      summary: >-
        A weight's size, or each GPU's share of it, is no multiple of the block in which it is
        quantised.
      fix: split the model over fewer GPUs, or use it in another quantisation.
    - runtime: pytorch
      fix: >-
        choose a tensor_parallel_size that divides the heads and the hidden sizes, and a
        moe_expert_parallel_size that divides the experts.
  evidence: TensorRT-LLM 0.16 and 1.3.0rc3 source

- id: log-cublas-failed
  role: cause
  crash: true
  errors:
    - words: cublas_status_(?!success)|cublas(?:lt)?create
  summary: >-
    cuBLAS could not start or could not multiply two matrices. It reports too little GPU memory, an
    earlier kernel's crash and an unsupported shape or dtype in this way.
  fix: >-
    free GPU memory and lower the batch size and the lengths. If it stays, run with
    CUDA_LAUNCH_BLOCKING=1, and check the dtype and the shapes of any LoRA adapter.
  evidence: >-
    TensorRT-LLM #700, #1781, #5390; llama2.c #279

- id: log-unsupported-feature
  role: cause
  patterns:
    - pipeline parallelism is currently not supported for encoder
    - runtime doesn.t support pipeline parallelism
  errors:
    - words: (?:not|n.t) (?:yet |currently )?(?:be )?(?:support(?!ed between| item| index| the)|implemented)
    - words: unsupported (?!operand|format|pickle|global)|only (?:support|implemented)
    - words: \bonly .{1,80} (?:is|are) (?:currently )?supported
    - words: unknown modality
  summary: >-
    This release does not support what the line names, or not together with another option or with
    this model.
  fix: >-
    do without it, or use a release that supports it. `tritongen check` on the model and its
    settings lists the known conflicts.
  evidence: >-
    TensorRT-LLM 0.16 source; TensorRT-LLM's C++ source, in excerpts; tensorrtllm_backend 0.19
    source

- id: log-limit-exceeded
  role: request
  stage: request
  patterns:
    - batch size \(\d+\) exceeds
    - images in the request \(\d+\) exceeds
  errors:
    - words: \d\)? (?:exceeds|is (?:larger|greater) than) (?:the )?max
    - words: tokens\S{0,1} (?:\(\d+\) )?should be less than or equal to max_num_tokens
  summary: A size is beyond a limit that the engine was built or configured with.
  fix: >-
    stay within the limit that the line names, or build with a larger one. `tritongen check ENGINE`
    reads the engine's config.
  variants:
    - runtime: pytorch
      summary: A size is beyond one of the configured limits.
      fix: stay within the limit that the line names, or raise it.
  evidence: TensorRT-LLM 0.16 and 1.3.0rc3 source; tensorrtllm_backend 0.19 source

- id: log-setting-named
  role: cause
  errors:
    - words: (?:please|try|consider|\.) (?:to )?(?:(?:in|de)creas|reduc|(?:en|dis)abl|set)\w{0,4} (?:the )?\W?[a-z]+[_.][a-z_.]+
      within: tensorrt_llm|TensorRT-LLM
  summary: TensorRT-LLM stopped over one of its settings, and its message says what to change.
  fix: make the change that the quoted line asks for.
  evidence: TensorRT-LLM 1.3.0rc3 source

# Failures that do not show their cause. They come last, since they often quote one.
symptoms:
- id: log-engine-not-deserialized
  role: symptom
  runtime: engine
  stage: load
  specific: true
  patterns:
    - failed to deserialize cuda engine
  errors:
    - words: 'engine is not none|code 1: serialization|attribute \W{1,2}create_execution_context'
  summary: >-
    The engine could not be read. Most often another release built it; a cut-off file or a Git LFS
    pointer does the same.
  fix: build the engine inside the image that serves it. `tritongen check ENGINE` names it.
  evidence: >-
    tensorrtllm_backend #424; TensorRT-LLM #1038, #1324; NVIDIA/TensorRT #3805

- id: log-config-unread
  role: symptom
  specific: true
  stage: load
  patterns:
    - failed to read text proto
  summary: A config.pbtxt does not parse, often for a ${...} placeholder left in it.
  fix: correct it. `tritongen check REPOSITORY` names the file and the line.
  evidence: >-
    tensorrtllm_backend #501

- id: log-nccl-failed
  role: symptom
  specific: true
  patterns:
    - nccl error
    - nccl(?:system|internal|unhandledcuda|remote)error
    - 'failed: mpi error'
    - watchdog caught collective operation timeout
    - distnetworkerror|diststoreerror
  errors:
    - words: mpi_err_(?:truncate|other|intern|comm)|gloo.{0,100}(?:connect|timed out)
  summary: The ranks could not talk to each other.
  fix: >-
    run again with NCCL_DEBUG=WARN, which names the cause. Try --shm-size=2g, then
    NCCL_P2P_DISABLE=1. Across nodes, check NCCL_SOCKET_IFNAME.
  evidence: >-
    TensorRT-LLM #1826, #9263; tensorrtllm_backend #170; text-generation-inference #1559; PyTorch's
    messages, as quoted in public repositories

- id: log-executor-hung
  role: symptom
  specific: true
  patterns:
    - ^hang detected
  summary: >-
    The executor made no progress, and its watchdog stopped it. The log does not show why. With
    several ranks, one may be waiting for another that failed.
  fix: read the stacks that follow this line, and the other ranks' logs.
  evidence: TensorRT-LLM 1.3.0rc3 source

- id: log-server-unreachable
  role: symptom
  specific: true
  stage: request
  patterns:
    - 'curl: \((?:7|52|56)\) '
    - failed to connect to all addresses
    - connectionrefusederror
  summary: A client found no server at this address, or lost it in a request.
  fix: check the server's own log. Triton takes HTTP on port 8000 and gRPC on 8001.
  evidence: the strings of curl, gRPC and CPython 3.11

# Open MPI 5 breaks its line before `signal`. A shell's word for a signal stands alone, after a
# progress bar, or before the command.
- id: log-process-died
  role: symptom
  patterns:
    - stub process .{1,200} is (?:not healthy|unhealthy)
    - '(?:free|malloc|munmap_chunk|realloc)\(\): (?:invalid|corrupted|double)'
    - double free or corruption
    - segmentation fault
    - 'segfault at '
    - 'traps: .{1,80}(?:general protection|trap )'
    - core dumped
    - signal \(?(?!15\b|2\b|1\b)\d+\)? received
    - (?:exited on|exited with|caught|ed by) signal:? (?![12]\b|15|sigterm|sigint)\w
    - ^signal (?![12] |15 )\d+ \(
    - process received signal
    - terminate called
    - unhandled exception caught in c10
    - fatal python error
    - '(?:^|[\d:] |\]\+? *)(?:killed|aborted|bus error|illegal (?:hardware )?instruction|floating point exception|iot instruction)(?:  |$)'
    - '^(?:zsh:|\[\d+\][ +-]*\d+) abort '
    - 'line \d+: +\d+ (?:killed|aborted|bus error|illegal (?:hardware )?instruction|floating point exception|iot instruction)'
    - killed process \d
    - code=(?:killed|dumped), status=(?!15/|2/)
    - 'exit(?:ed)?(?: with)? ?(?:code|status)\W{0,9}(?:13[2-79]|-[4-9]|-11)\b'
    - (?:\bexited \(|\] error |^\[\d+\][+-]? +exit )(?:13[2-79]|-[4-9]|-11)\b
    - died with <signals\.sig(?!term|int)
    - terminated abruptly
    - ^!!!!!!! segfault encountered
  summary: A process died, for an unknown reason.
  fix: read the log just before this line.
  variants:
    - words: stub process
      summary: >-
        The process of a Python model died. Triton's health endpoints can stay green over it.
      fix: >-
        read the log just before this line, and restart. If nothing is there, ask the kernel's log
        whether it was killed.
    - words: bus error|sigbus|signal:? \(?7\b|\b135\b
      summary: >-
        The process died of a bus error, which in a container most often means that its shared
        memory in /dev/shm is full.
      fix: give the container more, with --shm-size=2g.
    - words: illegal (?:hardware )?instruction|sigill|signal:? \(?4\b|\b132\b
      summary: >-
        The process died of an illegal instruction: a library was built for another CPU.
      fix: use an image or a wheel for this machine.
    - words: '(?:free|alloc|chunk)\(\): |double free'
      summary: The process aborted because its heap was damaged, which is a fault in native code.
      fix: use the image of your release unchanged, or a later one. If it stays, report it.
    - words: abort|abrt|iot instruction|terminate called|signal:? \(?6\b|\b134\b
      summary: The process aborted on an exception or a failed check, whose cause is unknown.
      fix: search TensorRT-LLM's issues for what it printed last.
  evidence: >-
    observed on Triton; TensorRT-LLM #1197, #2540, #2760; the strings of glibc and CPython 3.11; the
    kernel's and systemd's messages, as quoted in public repositories

- id: log-worker-failed
  role: symptom
  patterns:
    - executor worker (?:returned error|died)
    - raygpuworker died
    - llm is shutting down
    - sampling failed$
    - ^\S{0,40} ?benchmark failed
  summary: >-
    A worker of LLM() failed, and the cause is unknown: this line only passes the failure on.
  fix: find the worker's own error, which comes before this line or is in another rank's log.
  evidence: TensorRT-LLM 1.3.0rc3 source

- id: log-load-failed
  role: symptom
  stage: load
  patterns:
    - failed to load .{1,200} version
    - poll failed for model
    - 'invalid argument: (?:in )?ensemble'
    - failed to load all models
    - failed to (?:pre)?initialize python stub
    - contains models that are not available
    - 'unavailable: (?:internal|not found|invalid arg|unsupported|unavailable|unknown|already)'
    - failed to create instance
    - when creating model(?:instance)?state
    - 'error: creating server'
    - failed to load model
    - failed to initialize executor
  summary: A model did not load, and the cause is unknown.
  fix: read the log around this line, and search for the quoted text.
  evidence: observed on Triton

- id: log-executor-error
  role: symptom
  patterns:
    - executor failed process request
    - encountered an error in forward(?:sync|async)
    - 'assertion failed: '
    - \bassertion \S{1,200} failed
    - cuda (?:runtime )?error
    - cuda initialization failure
    - cublas_status_(?!success)
    - error in (?:forward|event loop)
    - '^gpuassert: '
  summary: TensorRT-LLM failed, and the cause is unknown.
  fix: search TensorRT-LLM's issues for the quoted text.
  evidence: backend source

- id: log-model-raised
  role: symptom
  stage: request
  patterns:
    - failed to process the request\(s\) for model
  summary: A Python model raised an exception on a request, and the cause is unknown.
  fix: read the model.py at the line that the log names.
  evidence: >-
    python_backend source; tensorrtllm_backend #316

- id: log-job-aborted
  role: symptom
  patterns:
    - the job has been aborted
    - mpi_abort was invoked
    - exited with non-zero status
    - mpi_errors_are_fatal
    - exiting improperly
    - unable to start the specified application
    - 'exit(?:ed)?(?: with)? (?:exit )?(?:code|status)\W{0,9}(?!130|143)[1-9]'
    - code=exited, status=(?!130|143)[1-9]
    - (?:\bexited \(|\*\*\* \[.{1,200}\] error |^\[\d+\][+-]? +exit )(?!130|143)[1-9]
    - failed with result .(?:exit-code|signal|core-dump|timeout)
    - (?:orte|prte) has lost communication
    - 'reason: +evicted'
    - returned non-zero exit status
    - crashloopbackoff
    - back-off restarting failed
    - cancelled at .{1,40} due to
    - error response from daemon
  summary: The job was aborted, or one of its processes ended with an error.
  fix: >-
    find the first process that failed: its own lines come before this one, or are in its own log.
  evidence: >-
    the help texts of Open MPI 5.0; tensorrtllm_backend #459; the strings of bash, make, Docker and
    CPython 3.11; Kubernetes', Slurm's and systemd's messages, as quoted in public repositories

# Without patterns: the form of a line, or the whole log, decides.
forms:
- id: log-traceback
  role: symptom
  summary: Python raised an exception, and the cause is unknown.
  fix: read the traceback from its end, and search for the quoted text.
  evidence: the traceback itself

- id: log-unexplained-error
  role: symptom
  summary: A model, a tool or a reply reports an error, and the cause is unknown.
  fix: read the log around this line.
  evidence: the line's own level

- id: log-unrecognized-error
  role: notice
  summary: Triton logged an error that tritongen does not know. Such errors do not always stop it.
  fix: read the log around this line.
  evidence: the line's own level

- id: log-inconclusive
  role: notice
  summary: >-
    The log does not say what happened: it shows no failure, and no server that started, build that
    finished or model that answered.
  fix: >-
    give the whole log, with standard error (2>&1) and TLLM_LOG_LEVEL=info. A process that was
    killed from outside, or that hangs, logs nothing: look at its exit status, and run `tritongen
    smoke` on a server.
  evidence: the absence of any outcome

- id: log-truncated
  role: notice
  summary: The gzip file is cut off or damaged, so only its start was read.
  fix: get the whole file, in case there is more to find.
  evidence: the file itself
