"""`--set`: keys and the form of their values. Whether a value fits the model is for `check`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tritongen.errors import InputError, nearest
from tritongen.render.runtimes.runtime import Runtime
from tritongen.render.template_keys import fate_of
from tritongen.render.triton_settings import TRITON_SETTINGS
from tritongen.trtllm.parameters import PARAMETERS, Parameter, Value
from tritongen.trtllm.releases import Release

_CLOSE = 0.8


@dataclass(frozen=True)
class Settings:
    """The user's values, by whom they are for."""

    family: dict[str, Value] = field(default_factory=dict)
    triton: dict[str, Value] = field(default_factory=dict)
    runtime: dict[str, object] = field(default_factory=dict)
    """Under the runtime's own names."""


def read_settings(
    written: Mapping[str, str], of_family: Iterable[Parameter], runtime: Runtime, release: Release
) -> Settings:
    """One error names every key that is wrong."""
    settings, own = Settings(), {parameter.name: parameter for parameter in of_family}
    errors = []
    for key, text in written.items():
        try:
            if key in own:
                settings.family[key] = own[key].checked(text, release.series)
            elif key in TRITON_SETTINGS:
                settings.triton[key] = TRITON_SETTINGS[key].checked(text, release.series)
            elif found := runtime.read_setting(key, text, release):
                if settings.runtime.setdefault(*found) != found[1]:
                    raise InputError(f"--set {key} contradicts another key for {found[0]}")
            else:
                known = (*own, *TRITON_SETTINGS, *runtime.keys(release))
                raise _not_taken(key, known, runtime)
        except InputError as error:
            errors.append(error)
    if len(errors) > 1:
        lines = (f"{error.message}. {error.fix[:1].upper()}{error.fix[1:]}" for error in errors)
        raise InputError(
            "\n  ".join([f"{len(errors)} settings are wrong:", *map(str.strip, lines)])
        )
    if errors:
        raise errors[0]
    return settings


def _not_taken(key: str, known: Iterable[str], runtime: Runtime) -> InputError:
    fate = fate_of(key, runtime.name)
    if fate is None:
        # Templates spell the batch size otherwise than everything else does.
        meant = "triton_max_batch_size" if key == "max_batch_size" else nearest(key, known, _CLOSE)
        fix = f"did you mean {meant}?" if meant else "docs/settings.md lists the keys."
        return InputError(f"--set {key:.120}: unknown key", fix)
    if fate.status == "translated":
        return InputError(f"--set {key}: {fate.reason}", f"use {fate.target}.")
    if fate.status == "kept" and key not in PARAMETERS:
        return InputError(f"--set {key} is for text models only", "leave it out.")
    verdict = "is not needed" if fate.status == "not needed" else "cannot be honoured"
    return InputError(f"--set {key} {verdict}: {fate.reason}", "leave it out.")
