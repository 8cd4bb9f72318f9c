"""Reading values out of a request's tensors, whose first dimension is the batch.

NumPy is imported only where it is used, so that `render` can import the runtime's rules without it.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any
Tensors = dict[str, Array]


class RequestError(ValueError):
    """An invalid request. It fails alone, not with the others of its batch."""


class PromptTooLong(RequestError):
    @classmethod
    def of(cls, length: int | str, limit: int, note: str = "") -> "PromptTooLong":
        """In the backend's own words, which clients match."""
        text = f"Prompt length ({length}) exceeds maximum input length ({limit}). {note}"
        return cls(text.rstrip())


class Overloaded(Exception):
    """A model has no room for this request now. The client may send it again."""


class InvalidOutput(Exception):
    """The model's finished reply does not fit the schema or pattern that it was asked for."""


class EngineError(Exception):
    """The engine's own error, passed on to the client."""


class EngineUnavailable(EngineError):
    """The engine model has died."""


class Cancelled(Exception):
    """The client has gone, or has cancelled the request."""


def batch_size(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def scalar(tensors: Tensors, name: str, row: int, default: Any = None) -> Any:
    if name not in tensors:
        return default
    values = tensors[name][row : row + 1]
    if values.size != 1:
        raise RequestError(f"Invalid size for tensor {name}")
    return values.item()


def strings(tensors: Tensors, name: str, row: int) -> list[str]:
    if name not in tensors:
        return []
    try:
        return [value.decode() for value in tensors[name][row]]
    except UnicodeDecodeError as error:
        raise RequestError(f"{name} is not valid UTF-8 (at byte {error.start})") from None


def string(tensors: Tensors, name: str, row: int) -> str:
    return "".join(strings(tensors, name, row))


def positive(tensors: Tensors, name: str, row: int) -> int | None:
    value: int | None = scalar(tensors, name, row)
    if value is not None and value <= 0:
        raise RequestError(f"{name} must be positive, not {value}")
    return value


def column(values: list[Any], dtype: Any = "int32") -> Array:
    """One value for each row."""
    import numpy as np

    return np.array(values, dtype).reshape(-1, 1)


def padded(rows: Any, fill: float, dtype: Any = "int32") -> Array:
    import numpy as np

    if len(rows) == 1:
        return np.array(rows, dtype)
    table = np.full((len(rows), max(map(len, rows))), fill, dtype)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


def beams_of(response: Tensors, row: int = 0) -> list[list[int]]:
    """The valid tokens of each beam in an engine's response."""
    lengths = response["sequence_length"][row].tolist()
    return [ids[:n] for ids, n in zip(response["output_ids"][row].tolist(), lengths, strict=True)]
