"""Typed access to a JSON object, with errors that name the file and the key."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from tritongen.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Fields:
    path: Path
    values: Mapping[str, Any]
    prefix: str = ""

    def section(self, key: str) -> "Fields":
        return Fields(self.path, self.get(key, dict) or {}, f"{self.prefix}{key}.")

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.values.get(key)
        if kind is int and isinstance(value, int | float) and abs(value) >= 2**63:
            raise self._error(key, "is too large")
        if value is None or type(value) is kind:
            return value
        if kind is int and isinstance(value, float) and value.is_integer():
            return cast(T, int(value))
        raise self._error(key, f"must be of type {kind.__name__}, not {value!r:.60}")

    def require(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise self._error(key, "is missing")
        return value

    def size(self, key: str, default: int | None = None) -> int:
        value = self.get(key, int)
        if value is None:
            return self.require(key, int) if default is None else default
        if not 0 < value < 2**31:
            raise self._error(key, f"must be a positive 32-bit integer, not {value}")
        return value

    def flag(self, key: str) -> bool:
        return bool(self.get(key, bool))

    def _error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.prefix}{key} {problem}")
