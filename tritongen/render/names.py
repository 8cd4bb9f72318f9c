"""The names of a deployment: Triton's for its five models, and the gateway's for the whole."""

import re

from tritongen.errors import InputError, did_you_mean
from tritongen.formats.spec import check_name
from tritongen.render.options import Options
from tritongen.runtime.description import ROLES

_SERVED_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+-]{0,199}")


def check_names(options: Options) -> None:
    if options.name:
        check_name(options.name, "the name")
    for role, name in options.model_names.items():
        if role not in ROLES:
            raise InputError(f"--model-name: {role!r:.80} is no role", did_you_mean(role, ROLES))
        check_name(name, "the model name")
    for name in options.adapters:
        check_name(name, "the adapter name")
    for name in options.served_names:
        if not _SERVED_NAME.fullmatch(name):
            raise InputError(
                f"--served-name {name!r:.120} cannot name a model on the gateway",
                "use up to 200 letters, digits and any of _ . : / @ + -, starting with a letter or "
                "digit.",
            )


def model_names(options: Options, bls_name: str) -> dict[str, str]:
    """By role."""
    stems = {role: role for role in ROLES} | {"engine": "tensorrt_llm", "bls": bls_name}
    ending = f"_{options.name}" if options.name else ""
    return {role: options.model_names.get(role, stem + ending) for role, stem in stems.items()}
