"""Which deployments have left a spec since it was last rendered."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tritongen.errors import InputError
from tritongen.formats.manifest import FILE_NAME, SpecOrigin, read_manifest
from tritongen.render.options import DEFAULT_OUTPUTS, Options


def leavers(entries: Sequence[Options]) -> dict[Path, set[str]]:
    """Their names, by resolved repository. Those beside the spec's repositories are looked at too.

    A key that only moves to another folder leaves its old repository, which may still be serving.
    """
    if (spec := entries[0].spec) is None:
        return {}
    outputs = {entry.spec_key: entry.output.resolve() for entry in entries}
    parents = {
        (spec.parent / DEFAULT_OUTPUTS).resolve(),
        *(each.parent for each in outputs.values()),
    }
    found: dict[Path, set[str]] = {}
    for path in (path for parent in parents for path in parent.glob(f"*/{FILE_NAME}")):
        folder = path.parent.resolve()
        with suppress(InputError):
            manifest = read_manifest(folder)
            for each in manifest.deployments if manifest else ():
                is_ours = each.spec and (folder / each.spec.file).resolve() == spec.resolve()
                if each.spec and is_ours and _has_left(each.spec, folder, outputs):
                    found.setdefault(folder, set()).add(each.name)
    return found


def _has_left(origin: SpecOrigin, folder: Path, outputs: Mapping[str, Path]) -> bool:
    """One that is rendered into this folder again counts too, since its name may have changed."""
    is_a_copy = origin.repository != folder.name
    return not is_a_copy and outputs.get(origin.key, folder) == folder
