"""What converting and quantising print when they cannot read or export a model."""

from tritongen.check.logs.signature import LogRole, Signature, Stage

SIGNATURES = (
    Signature(
        "log-qserve-range",
        LogRole.CAUSE,
        (r"stage \d: quantized weight out of range",),
        "QServe conversion left its range, as when the files use another zero-point convention "
        "than the release reads.",
        "use lmquant checkpoints with 0.15.0, and DeepCompressor's with 0.16.0 or later "
        "(inferred). `tritongen check DIR` tells which these are.",
        "TensorRT-LLM #2507",
        stage=Stage.CONVERT,
    ),
    Signature(
        "log-weights-unreadable",
        LogRole.CAUSE,
        (
            r"error while deserializing header",
            r"invalid load key, ",
            r"pytorchstreamreader failed",
            r"cloned a repository without having git-lfs",
            r"unable to load weights from",
        ),
        "A weights file is cut off, or is a Git LFS pointer.",
        "run `git lfs pull`, or download it again. `tritongen check MODEL_DIR` names the file.",
        "the strings of safetensors 0.8, PyTorch 2.13 and CPython 3.11; older transformers' "
        "messages, as quoted in public repositories",
    ),
    Signature(
        "log-hub-unreachable",
        LogRole.CAUSE,
        (
            r"gated repo",
            r"repositorynotfounderror",
            r"is not a local folder and is not a valid model identifier",
            r"couldn.t connect to .{1,2}https://huggingface",
            r"localentrynotfounderror",
            r"couldn.t reach .{1,200} on the hub",
            r"unsupported dataset name or local repo",
        ),
        "A model or a calibration data set could not be had from Hugging Face. A local path that "
        "does not exist is taken for a name there.",
        "check the path. For a gated model, accept its licence and set HF_TOKEN; without a "
        "network, give local folders.",
        "transformers 5.27 source; huggingface_hub 2.8 source; the message of datasets, as quoted "
        "in public repositories",
    ),
    Signature(
        "log-transformers-version",
        LogRole.CAUSE,
        (
            r"rope_scaling.? must be a dictionary",
            r"transformers does not recognize this architecture",
            r"cannot import name .{1,100} from .transformers",
            r"no module named .transformers\.",
            r"is required for a normal functioning of this module",
            r"module .transformers\S{0,80} has no attribute",
        ),
        "The installed transformers does not fit the model or TensorRT-LLM. Most often the model "
        "is newer than both.",
        "use a TensorRT-LLM release that supports the model, with the transformers that it pins.",
        "transformers 5.27 source; TensorRT-LLM 1.3.0rc3 source; the import errors of CPython 3.11",
    ),
    Signature(
        "log-remote-code",
        LogRole.CAUSE,
        (r"error: .{0,600}trust_remote_code=true",),
        "The model or its tokenizer brings its own code, which transformers will not run unasked.",
        "read that code, then allow it where the model is loaded.",
        "transformers 5.27 source",
    ),
    Signature(
        "log-model-files-missing",
        LogRole.CAUSE,
        (
            r"could not find any \.safetensors or \.bin",
            r"no file named \S{1,80}(?:bin|safetensors)",
            r"does not appear to have a file named",
            r"unrecognized model in ",
        ),
        "The folder is not a whole Hugging Face model.",
        "give the folder with config.json and every shard. `tritongen check MODEL_DIR` tells "
        "what it lacks.",
        "TensorRT-LLM 0.16 source; transformers 5.27 source",
    ),
    Signature(
        "log-rope-scaling-unread",
        LogRole.CAUSE,
        (r"keyerror: .(?:type|rope_type|factor)\W{0,3}$",),
        "This release cannot read the model's RoPE scaling (rotary_scaling). Llama 3.1 and later "
        "write `rope_type`, where older releases expect `type`.",
        "convert and build with a release that supports the model. Do not delete the scaling: "
        "the engine would then answer wrongly.",
        "TensorRT-LLM #2052",
        within=r"rotary|rope",
    ),
    Signature(
        "log-model-unsupported",
        LogRole.CAUSE,
        (
            r"unsupported model architecture",
            r"keyerror: .\w{1,60}for(?:causallm|conditionalgeneration)",
            r"unknown architecture",
            r"is not supported in trt-llm",
            r"has not implemented corresponding config class",
        ),
        "This release does not know the model's architecture, or was given a Hugging Face folder "
        "in place of a checkpoint.",
        "convert with the example for this model, on a release that supports it, and build from "
        "the converter's output.",
        "TensorRT-LLM 0.16 and 1.3.0rc3 source; TensorRT-LLM #2141",
    ),
    Signature(
        "log-weight-not-in-model",
        LogRole.CAUSE,
        (
            r"nonetype. object (?:has no attribute|is not subscriptable)",
            r"keyerror: \S{1,200}\.(?:weight|bias|qweight|scales)",
        ),
        "The converter looked for a weight or a setting that the model does not have. Tied "
        "embeddings, as in Llama 3.2, and models that are already quantised have done so "
        "(inferred).",
        "use the converter and the options for this very model, on a release that lists it.",
        "TensorRT-LLM #2420, #2677",
        stage=Stage.CONVERT,
        within=r"convert_checkpoint|model_weights_loader|/convert\.py",
    ),
    Signature(
        "log-model-offloaded",
        LogRole.CAUSE,
        (
            r"cannot copy out of meta tensor",
            r"expected all tensors to be on the same device",
            r"cannot be called on meta tensors",
        ),
        "The weights are not all on one device, as when the model did not fit the GPUs and a "
        "part was offloaded.",
        "convert with --load_model_on_cpu, or quantise with more GPU memory.",
        "the strings of PyTorch 2.13",
    ),
    Signature(
        "log-weight-shape",
        LogRole.CAUSE,
        (
            r"is invalid for input of size",
            r"size mismatch for ",
            r"size of tensor a \(\d+\) must match",
            r"split_with_sizes expects",
        ),
        "A weight does not have the shape that the converter derives from config.json and the "
        "split.",
        "use the converter for this very model, and a --tp_size that divides its heads and its "
        "sizes.",
        "the strings of PyTorch 2.13",
        stage=Stage.CONVERT,
        within=r"convert|quantize|model_weights_loader",
    ),
    Signature(
        "log-quantization-unsupported",
        LogRole.CAUSE,
        (
            r"unsupported quant(?:ization)? (?:format|algo|mode)",
            r"is not a valid quantalgo",
            r"quantization for expert parallelism is not",
            r"weight shape is not divisible for block size",
            r"cannot export model to the model_config",
            r"detailed export error",
        ),
        "This release cannot quantise or export the model in this way, or with this split.",
        "choose another --qformat or a smaller --tp_size, and use the nvidia-modelopt and "
        "transformers that your release pins. `tritongen recipe` gives commands that fit.",
        "TensorRT-LLM #1084, #1676; TensorRT-LLM 0.16 and 1.3.0rc3 source; "
        "the enum errors of CPython 3.11",
    ),
)
