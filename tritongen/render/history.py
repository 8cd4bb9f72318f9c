"""How a deployment differs from its last render, so that a forgotten flag does not go unseen."""

from collections.abc import Iterator

from tritongen.formats.manifest import Deployment


def differences(old: Deployment, new: Deployment) -> Iterator[str]:
    # A manifest from before the flags were recorded cannot say which were given.
    before, after = (_choices(each, old.flags is not None) for each in (old, new))
    for name in {**before, **after}:
        was, now = before.get(name), after.get(name)
        if now is None:
            yield f"{name} is no longer given (it was {_shown(was)})"
        elif was is None:
            yield f"{name} is new: {_shown(now)}"
        elif was != now:
            yield f"{name} was {_shown(was)}, and is now {_shown(now)}"


def _choices(deployment: Deployment, with_flags: bool) -> dict[str, str]:
    choices = {
        "--runtime": deployment.runtime,
        "--trtllm": deployment.trtllm,
        "--streaming": str(deployment.streaming).lower(),
        "--engine": deployment.engine_source,
        "the engine's path on the server": deployment.engine_path,
        "the model's revision": deployment.revision,
        **{f"--model-name {role}": name for role, name in deployment.models.items()},
        **{f"--set {key}": value for key, value in deployment.settings.items()},
        **((deployment.flags or {}) if with_flags else {}),
    }
    return {name: value for name, value in choices.items() if value is not None}


def _shown(value: str | None) -> str:
    return value or "empty"
