"""What mpirun, MPI and Triton print when a server does not get started."""

from tritongen.check.logs import advice
from tritongen.check.logs.signature import LogRole, Signature, Stage, at

# A start-up script can do without others, such as nvidia-smi.
_PROGRAM = r"(?:tritonserver|mpirun|trtllm-(?:build|serve)|python3?)"

SIGNATURES = at(
    Stage.LAUNCH,
    Signature(
        "log-mpi-as-root",
        LogRole.CAUSE,
        (r"detected an attempt to run as root",),
        "mpirun refuses to run as root, so nothing was launched.",
        "add --allow-run-as-root. `tritongen serve` does so.",
        "the help texts of Open MPI 5.0",
    ),
    Signature(
        "log-mpi-slots",
        LogRole.CAUSE,
        (
            r"not enough slots available",
            r"allocated for this job are already filled",
            r"not enough cpus to bind them",
        ),
        "MPI counts fewer cores than there are ranks, so nothing was launched.",
        "add --oversubscribe and --bind-to none, or give the container more CPUs.",
        "the help texts of Open MPI 5.0",
    ),
    Signature(
        "log-mpi-spawn",
        LogRole.CAUSE,
        (r"mpi_err_spawn", r"error occurred in mpi_comm_spawn", r"could not spawn processes"),
        "MPI could not start the workers of orchestrator mode or of the LLM API.",
        "check executor_worker_path, and start the server with `mpirun -n 1 --oversubscribe`.",
        "the help texts and strings of Open MPI 5.0",
    ),
    Signature(
        "log-mpi-other-nodes",
        LogRole.CAUSE,
        (r"unable to reliably start", r"unable to open the hostfile"),
        "mpirun could not start its processes on the other nodes.",
        "check the hostfile, that ssh reaches every node without a password, and that each has "
        "the same MPI on its PATH and LD_LIBRARY_PATH.",
        "tensorrtllm_backend #698; the help texts of Open MPI 5.0",
    ),
    Signature(
        "log-mpi-init",
        LogRole.CAUSE,
        (
            r"error occurred in mpi_init",
            r"looks like (?:orte|opal|mpi)_init failed",
            r"pmix_init failed",
            r"parameter .plm_rsh_agent. was set",
            r"you were supposed to get help about",
            r"appears to have been direct launched",
        ),
        "MPI could not initialise. Under mpirun, that happens when a Python model imports "
        "tensorrt_llm or mpi4py beside an engine, since both claim the same rank. Under Slurm, "
        "it happens without PMIx.",
        "give such a Python model a server of its own. Under Slurm, use `srun --mpi=pmix`.",
        "observed on Open MPI with stand-in processes; the help texts of Open MPI 5.0; older Open "
        "MPI's, as quoted in public repositories",
    ),
    Signature(
        "log-program-missing",
        LogRole.CAUSE,
        (
            r"unable to (?:launch|find) the specified (?:application|executable)",
            rf"{_PROGRAM}: (?:command not found|not found|no such file or directory$)",
            rf"command not found: {_PROGRAM}",
            r"python[\d.]{0,5}: can.t open file",
            r"no such file or directory: .\S{0,200}(?:mpirun|tritonserver).$",
            r"executable file not found in",
            r"exec format error",
        ),
        "A program or a script is not here, or is built for another CPU, so nothing was launched.",
        "run in a Triton image whose tag ends in -trtllm-python-py3, and check the program's path.",
        "the help texts of Open MPI 5.0; the strings of bash, zsh, CPython 3.11, glibc and Podman",
    ),
    Signature(
        "log-server-flag",
        LogRole.CAUSE,
        (
            r"tritonserver: unrecognized option",
            r"--model-repository must be specified",
            r"^usage: tritonserver",
        ),
        "tritonserver did not take its command line.",
        "compare the flags with `tritonserver --help` of this image.",
        "Triton's server and core source; glibc's strings",
    ),
    Signature(
        "log-repository-missing",
        LogRole.CAUSE,
        (r"failed to stat file", r"repository path is not a valid directory"),
        "The model repository is not at this path as the server sees it.",
        "check --model-repository and the container's mounts.",
        "Triton's core source",
    ),
    Signature(
        "log-port-in-use",
        LogRole.CAUSE,
        (
            r"address already in use",
            r"socket .{1,80} already in use",
            r"port is already allocated",
            r"failed to start (?:http|grpc|metrics) service",
        ),
        "Another process listens on one of the server's ports.",
        "stop it, or choose other ports with --http-port, --grpc-port and --metrics-port.",
        "observed on Triton; Docker's message, as quoted in public repositories",
        advise=advice.on_port,
    ),
)

RANKS = (
    Signature(
        "log-world-size",
        LogRole.CAUSE,
        (
            r"mpisize == tp \* pp",
            r"mpi worldsize is expected to be equal",
            r"mpi size \d+ != tp size",
            r"engine world size \(?\d+\)? != runtime world size",
            r"not enough ranks in world",
            r"must be equal to tp\*pp",
            r"expect mpi worldsize to be 1",
        ),
        "The server was started with another number of MPI ranks than the engine has.",
        "start one rank for each rank file. `tritongen serve` does so.",
        "tensorrtllm_backend #33; TensorRT-LLM #2021; runtime source; TensorRT-LLM's C++ source, "
        "in excerpts",
        stage=Stage.LOAD,
    ),
)
