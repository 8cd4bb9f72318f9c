"""The Jinja environment: our templates, under the user's if they have any."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import jinja2.meta

from tritongen.documents import read_text
from tritongen.errors import InputError, did_you_mean

_PACKAGE = Path(__file__).parent
# A wheel holds the templates inside the package; a checkout, beside it.
BUILT_IN = next(p for p in (_PACKAGE / "templates", _PACKAGE.parent / "templates") if p.is_dir())

_NOT_LITERAL = re.compile("[\x7f-\x9f\u2028\u2029\ufeff]")


def quote(value: object) -> str:
    """A double-quoted string that protobuf text and YAML both read back as `str(value)`."""
    text = json.dumps(str(value), ensure_ascii=False)
    return _NOT_LITERAL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class Templates:
    def __init__(self, overrides: Path | None = None) -> None:
        if overrides is not None and not overrides.is_dir():
            raise InputError(f"the templates folder {overrides} does not exist")
        built_in = jinja2.FileSystemLoader(BUILT_IN)
        users = jinja2.FunctionLoader(
            lambda name: (
                read_text(overrides / name) if overrides and (overrides / name).is_file() else None
            )
        )
        self._environment = jinja2.Environment(
            # The prefix lets an override extend the template that it replaces.
            loader=jinja2.ChoiceLoader(
                [users, jinja2.PrefixLoader({"tritongen": built_in}), built_in]
            ),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self._environment.filters["quote"] = quote
        if overrides is not None:
            self._refuse_unused(overrides, built_in.list_templates())

    def _refuse_unused(self, overrides: Path, ours: list[str]) -> None:
        paths = (path.relative_to(overrides) for path in overrides.rglob("*") if path.is_file())
        files = {p.as_posix() for p in paths if not any(part[0] == "." for part in p.parts)}
        unused, waiting = files - {*ours}, sorted(files & {*ours})
        if not files:
            raise InputError(f"{overrides} holds no template", f"copy one from {BUILT_IN}.")
        while waiting and unused:
            with _explained(name := waiting.pop()):
                tree = self._environment.parse(read_text(overrides / name), name)
            named = {*jinja2.meta.find_referenced_templates(tree)}
            # A name that is computed while rendering could be any.
            used = unused if None in named else unused & named
            unused, waiting = unused - used, [*waiting, *used]
        for name in sorted(unused):
            raise InputError(
                f"{overrides / name} would not be used: it replaces no template of tritongen's, "
                "and none of yours includes it",
                did_you_mean(name, ours),
            )

    def render(self, name: str, context: Mapping[str, Any]) -> str:
        with _explained(name):
            return self._environment.get_template(name).render(context)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"template {error.name}:{error.lineno}: {error.message}") from error
    except RecursionError:
        raise InputError(
            f"template {name} extends or includes itself", f'extend "tritongen/{name}".'
        ) from None
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"template {name}: {type(error).__name__}: {error}") from error
