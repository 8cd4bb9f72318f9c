"""What any stage prints when its software is missing, or its parts are of different releases."""

from tritongen.check.logs import advice
from tritongen.check.logs.signature import LogRole, Signature

SIGNATURES = (
    Signature(
        "log-package-shadowed",
        LogRole.CAUSE,
        (r"no module named .tensorrt_llm\.bindings",),
        "Python found a tensorrt_llm without its compiled part, most often a source checkout in "
        "the working directory.",
        "run from a folder that holds no tensorrt_llm/, with the wheel installed.",
        "TensorRT-LLM #1549, #2599",
    ),
    Signature(
        "log-scripts-other-release",
        LogRole.CAUSE,
        (
            r"cannot import name .{1,100} from .tensorrt_llm",
            r"no module named .tensorrt_llm\.",
            r"tensorrt_llm[\w.]{0,80}. (?:object )?has no attribute",
            r"incompatible (?:constructor|function) arguments",
            r"got an unexpected keyword argument",
            r"missing \d+ required (?:positional|keyword-only) argument",
            r"type object .\w{1,80}. has no attribute",
            r"triton_python_backend_utils[\w.]{0,40}. (?:object )?has no attribute",
        ),
        "A script or a model.py calls an interface that the installed package does not have, as "
        "when it is from another release.",
        "use the scripts and model.py files at the tag of the installed tensorrt_llm (`pip show "
        "tensorrt_llm`), not those of the main branch.",
        "TensorRT-LLM #1068, #1786, #14942; sherpa #584; the errors of CPython 3.11 and pybind11",
        advise=advice.on_interface,
    ),
    Signature(
        "log-library-missing",
        LogRole.CAUSE,
        (r"cannot open shared object file", r"cannot load mpi library"),
        "A shared library is not installed, or is of another CUDA, TensorRT, Python or MPI "
        "version than the one that is needed.",
        "use the image that ships your TensorRT-LLM release. Elsewhere, install the library that "
        "the line names, and put its folder in LD_LIBRARY_PATH.",
        "glibc's strings; mpi4py's message, as quoted in public repositories",
    ),
    Signature(
        "log-library-mismatch",
        LogRole.CAUSE,
        (
            r"undefined symbol",
            r"unable to load shared library",
            r"version .(?:glibc|cxxabi)\w{0,3}_[\d.]+. not found",
            r"operator torchvision::\w+ does not exist",
        ),
        "A library does not fit the others, as when TensorRT-LLM or PyTorch was upgraded inside "
        "an image.",
        "use the image that ships your TensorRT-LLM release, and install no other version in it.",
        "tensorrtllm_backend #662; TensorRT-LLM #1950; glibc's strings; PyTorch's message, as "
        "quoted in public repositories",
    ),
    Signature(
        "log-plugin-missing",
        LogRole.CAUSE,
        (
            r"getplugincreator could not find plugin",
            r"cannot find plugin",
            r"cannot deserialize plugin",
        ),
        "TensorRT lacks a plugin that the engine uses: TensorRT-LLM's plugins were not loaded, "
        "or are another release's.",
        "serve the engine with the tensorrtllm backend, in the image of the release that built it.",
        "NVIDIA/TensorRT #263; TensorRT-YOLO #118",
    ),
    Signature(
        "log-python-module-missing",
        LogRole.CAUSE,
        (
            r"(?:modulenotfounderror|python[\d.]{0,5}): no module named",
            r"requires the .{1,60} (?:but it was|that were) not found",
        ),
        "A Python package is not installed where this runs.",
        "install it there. A rendered repository lists its needs in requirements.txt.",
        "observed on Triton; transformers 5.27 source",
    ),
    Signature(
        "log-numpy-version",
        LogRole.CAUSE,
        (
            r"unpack_from requires a buffer of at least",
            r"numpy\.dtype size changed",
            r"_array_api not found",
            r"numpy\.core\.multiarray failed to import",
        ),
        "A compiled module, such as this Triton's Python backend, was built for NumPy 1 and "
        "fails under NumPy 2.",
        "install 'numpy<2' where the server runs.",
        "observed on Triton; NumPy's messages, as quoted in public repositories",
    ),
    Signature(
        "log-local-model-missing",
        LogRole.CAUSE,
        (r"provided by --source does not exist",),
        "NVIDIA's triton CLI did not find the local model.",
        "check the path. `tritongen render --hf-model DIR` takes a local folder as it is.",
        "triton_cli #125",
    ),
    Signature(
        "log-file-missing",
        LogRole.CAUSE,
        (r"filenotfounderror: ", r"notadirectoryerror: "),
        "A file or a program is not at this path. An earlier step may have failed to write it.",
        "check the path, the working directory and the container's mounts.",
        "CPython 3.11",
    ),
    Signature(
        "log-permission-denied",
        LogRole.CAUSE,
        (r"permission denied", r"read-only file system"),
        "The process may not read or write a file. A container's user is often not the file's "
        "owner.",
        "make the file readable (`chmod -R a+rX`), or the folder writable, for the user that "
        "runs this.",
        "glibc's strings",
    ),
)
