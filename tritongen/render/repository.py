"""What rendering some plans into one folder would change there."""

import hashlib
import posixpath
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from tritongen.errors import InputError
from tritongen.formats.manifest import FILE_NAME, Deployment, Manifest, read_manifest
from tritongen.render.files import Files, deployment_files, placed, shared_files
from tritongen.render.plan import Plan
from tritongen.triton import pbtxt
from tritongen.triton.engine_models import engine_models
from tritongen.trtllm.folders import Kind, kind_of
from tritongen.trtllm.parameters import KV_FRACTION
from tritongen.trtllm.placement import Placement, kv_shares


@dataclass(frozen=True)
class Change:
    path: str
    old: bytes | None
    new: bytes | None
    loses: str | None = None
    """Whose work this change would destroy."""

    @property
    def status(self) -> Literal["create", "update", "remove", "same"]:
        if self.old == self.new:
            return "same"
        return "create" if self.old is None else "remove" if self.new is None else "update"


@dataclass(frozen=True)
class Revision:
    folder: Path
    previous: Manifest
    manifest: Manifest
    changes: list[Change]
    """The manifest's own change is the last."""
    kv_shares: Mapping[str, float]
    """By engine model."""
    warnings: list[str]

    @property
    def pending(self) -> list[Change]:
        return [change for change in self.changes if change.status != "same"]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _digests(files: Files) -> dict[str, str]:
    return {path: _digest(data) for path, data in files.items()}


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def revise(folder: Path, plans: Sequence[Plan], leaving: Collection[str], force: bool) -> Revision:
    """`leaving` names the deployments to remove, unless a plan has their name."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if (kind := kind_of(folder)) not in (Kind.UNKNOWN, Kind.ENCODER_DECODER):
        raise InputError(f"the output folder {folder} is {kind.value}", "choose another with -o.")
    before = _previous(folder, force)
    going = {*leaving, *(plan.deployment.name for plan in plans)}
    kept = [each for each in before.deployments if each.name not in going and _exists(folder, each)]
    drafts = [placed(plan) for plan in plans]
    everyone = sorted([*kept, *(plan.deployment for plan, _ in drafts)], key=lambda d: d.name)
    _refuse_clashes(folder, everyone)
    shares = kv_shares([*_placements(folder, kept), *(placement for _, placement in drafts)])

    wanted: Files = {}
    deployments = []
    for plan, placement in drafts:
        files = deployment_files(plan.with_kv_fraction(str(shares[placement.model])))
        deployments.append(plan.recording(files=_digests(files)).deployment)
        wanted |= files
    for deployment in kept:
        files = _with_new_share(folder, deployment, before, shares)
        digests = deployment.files | _digests(files)
        deployments.append(deployment.model_copy(update={"files": digests}))
        wanted |= files
    shared = shared_files(everyone)
    after = before.revised(deployments, _digests(shared))

    changes = [*_changes(folder, wanted | shared, before.files, after.files)]
    record = after.to_bytes() if deployments else None
    changes.append(Change(FILE_NAME, _read(folder / FILE_NAME), record))
    return Revision(folder, before, after, changes, shares, [*_warnings(before, after)])


def _exists(folder: Path, deployment: Deployment) -> bool:
    """A deployment whose folders have all been deleted is gone."""
    return any((folder / name).exists() for name in deployment.models.values())


def _placements(folder: Path, deployments: Sequence[Deployment]) -> list[Placement]:
    """As their configs say. A KV cache fraction that was only a share is open to change."""
    recorded = Manifest(deployments=tuple(deployments))
    return [
        replace(model.placement, kv_fraction=model.deployment.fixed_kv_fraction)
        for model in engine_models(folder, recorded)
        if model.deployment
    ]


def _warnings(before: Manifest, after: Manifest) -> Iterator[str]:
    earlier = {deployment.name: deployment.weights for deployment in before.deployments}
    for deployment in after.deployments:
        ensemble = deployment.models["ensemble"]
        if (weights := earlier.get(deployment.name, deployment.weights)) != deployment.weights:
            yield (
                f"warning: {ensemble} served {weights} until now. To keep both, give each its own "
                "-o, or its own --name if one server can hold both."
            )
        if deployment.flags is None:
            yield (
                f"warning: {ensemble} is from an earlier tritongen, so the gateway will not list "
                "it and stack will refuse it. Render it again, or delete its five folders."
            )
    releases = sorted({deployment.release.version for deployment in after.deployments})
    if len(releases) > 1:
        yield (
            f"warning: this repository mixes TensorRT-LLM {' and '.join(map(str, releases))}. One "
            "server has one release, and an engine loads in no other than its own."
        )


def _previous(folder: Path, force: bool) -> Manifest:
    try:
        return read_manifest(folder) or Manifest()
    except InputError:
        if force:
            return Manifest()
        raise


def _refuse_clashes(folder: Path, everyone: Sequence[Deployment]) -> None:
    seen = set()
    for name in (name for deployment in everyone for name in deployment.models.values()):
        # Some file systems ignore case.
        if name.lower() in seen:
            raise InputError(
                f"two deployments or roles in {folder} would both have a model named {name}",
                "give each a different --name, or that model another with --model-name.",
            )
        seen.add(name.lower())


def _with_new_share(
    folder: Path, deployment: Deployment, before: Manifest, shares: Mapping[str, float]
) -> Files:
    """The engine config of a deployment that is not being rendered, if its share changes.

    Its engine, model and templates may no longer be at hand, so the one value is edited.
    """
    model = deployment.models["engine"]
    path = f"{model}/config.pbtxt"
    config = _read(folder / path)
    if config is None or model not in shares or deployment.fixed_kv_fraction:
        return {}
    unchanged = _earlier_shares(folder, before).get(model) == shares[model]
    if unchanged and not _is_as_rendered(config, deployment.files.get(path)):
        return {}
    if (edited := pbtxt.with_parameter(config, KV_FRACTION, str(shares[model]))) is None:
        raise InputError(
            f"{folder / path} must make room with a {KV_FRACTION} of {shares[model]}, and has no "
            "such value to change",
            "render that deployment again in the same command, from one spec.",
        )
    return {} if edited == config else {path: edited}


def _earlier_shares(folder: Path, before: Manifest) -> Mapping[str, float]:
    try:
        return kv_shares(_placements(folder, before.deployments))
    except InputError:
        return {}


def _changes(
    folder: Path, wanted: Files, owned: Mapping[str, str], staying: Mapping[str, str]
) -> Iterator[Change]:
    paths = sorted({*wanted, *(owned.keys() - staying.keys())})
    folders = map(Path, {posixpath.dirname(path) for path in paths} - {""})
    for parent in {parent for inner in folders for parent in (inner, *inner.parents[:-1])}:
        if (folder / parent).is_symlink():
            raise InputError(
                f"{folder / parent} is a symbolic link, and tritongen does not write through one",
                "remove the link, or render under another --name.",
            )
    ours = {path.partition("/")[0] for path in owned}
    for path in paths:
        change = Change(path, _read(folder / path), wanted.get(path))
        model, _, rest = path.partition("/")
        if (
            rest == "config.pbtxt"
            and change.status == "create"
            and model not in ours
            and _holds_foreign_files(folder, model, wanted)
        ):
            yield replace(change, loses="would join a model that was not written by tritongen")
        elif (
            change.old is None
            or change.status == "same"
            or _is_as_rendered(change.old, owned.get(path))
        ):
            yield change
        elif path in owned:
            yield replace(change, loses="was edited by hand")
        else:
            yield replace(change, loses="was not written by tritongen")


def _is_as_rendered(data: bytes, digest: str | None) -> bool:
    # Git on Windows changes line endings, which is no one's edit.
    return digest in (_digest(data), _digest(data.replace(b"\r\n", b"\n")))


def _holds_foreign_files(folder: Path, model: str, wanted: Files) -> bool:
    """An engine that was put into the version folder beforehand does not count."""
    files = (path.relative_to(folder) for path in (folder / model).rglob("*") if path.is_file())
    return any(
        path.as_posix() not in wanted and (path.parts[1] != "1" or path.suffix == ".py")
        for path in files
    )
