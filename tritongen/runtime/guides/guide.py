"""A request's guide, and the requests in which the engine would not enforce it."""

from collections.abc import Mapping
from typing import NamedTuple

from ..inputs import RequestError, Tensors, scalar, string
from ..sampling_limits import GUIDE_TYPES

KIND, GUIDE = "guided_decoding_guide_type", "guided_decoding_guide"
MAX_GUIDE_BYTES = 2**17
MAX_GUIDES = 16


class Guide(NamedTuple):
    kind: str
    text: str


def guide_of(request: Tensors, row: int) -> Guide | None:
    guide = Guide(string(request, KIND, row), string(request, GUIDE, row))
    if not any(guide):
        return None
    # The backend would ignore a guide of an unknown type.
    if guide.kind not in GUIDE_TYPES:
        raise RequestError(
            f"{KIND} must be one of {', '.join(GUIDE_TYPES)}, not {guide.kind!r:.40}"
        )
    if guide.kind != "json" and not guide.text:
        raise RequestError(f"{GUIDE} is missing or empty, and a {guide.kind} needs one")
    return guide


def check_enforced(
    request: Tensors, row: int, refused: Mapping[str, str], what: str = GUIDE
) -> None:
    """`refused` has the reasons for the inputs that this deployment does not take."""
    if GUIDE in refused:
        raise RequestError(f"{what} cannot be enforced: {refused[GUIDE]}")
    if scalar(request, "beam_width", row, 1) > 1:
        raise RequestError(f"{what} cannot be enforced in a beam search")
    # A step after the guide's end throws in the executor, which ends every active request.
    if scalar(request, "end_id", row) == -1:
        raise RequestError(f"{what} ends with an end token, which an end_id of -1 ignores")
    if any(scalar(request, name, row, 0) > 1 for name in ("min_tokens", "min_length")):
        raise RequestError(f"{what} ends with an end token, which min_tokens can forbid")


def check_sizes(guides: set[Guide]) -> None:
    if len(guides) > MAX_GUIDES:
        raise RequestError(f"a request takes at most {MAX_GUIDES} guides, not {len(guides)}")
    if (size := sum(len(guide.text.encode()) for guide in guides)) > MAX_GUIDE_BYTES:
        raise RequestError(f"{GUIDE} has {size} bytes, and may have {MAX_GUIDE_BYTES} in a request")
