"""The guides that the entry models refuse before they reach the engine.

The backend ignores a guide of an unknown type. It compiles the others with xgrammar in the middle
of a step, where an exception ends every active request.
"""

from ..inputs import RequestError, Tensors, scalar, string
from ..sampling_limits import GUIDE_TYPES
from .guide_syntax import check_grammar, check_json_schema, check_regex

KIND, GUIDE = "guided_decoding_guide_type", "guided_decoding_guide"
MAX_GUIDE_BYTES = 2**17
_CHECKS = {"json_schema": check_json_schema, "regex": check_regex, "ebnf_grammar": check_grammar}


def check_guides(request: Tensors, not_enforced: str) -> None:
    """`not_enforced` is why this deployment enforces no guide, or empty if it does."""
    guides = set()
    for row in range(len(request["max_tokens"])):
        kind, guide = string(request, KIND, row), string(request, GUIDE, row)
        if not (kind or guide):
            continue
        if not_enforced:
            raise RequestError(f"{GUIDE} cannot be enforced: {not_enforced}")
        if scalar(request, "beam_width", row, 1) > 1:
            raise RequestError(f"{GUIDE} cannot be enforced in a beam search")
        if scalar(request, "end_id", row) == -1:
            raise RequestError(f"{GUIDE} ends with an end token, which an end_id of -1 ignores")
        guides.add((kind, guide))
    if (size := sum(len(guide.encode()) for _, guide in guides)) > MAX_GUIDE_BYTES:
        raise RequestError(f"{GUIDE} has {size} bytes, and may have {MAX_GUIDE_BYTES} in a request")
    for kind, guide in guides:
        if kind not in GUIDE_TYPES:
            raise RequestError(f"{KIND} must be one of {', '.join(GUIDE_TYPES)}, not {kind!r:.40}")
        if kind not in _CHECKS:
            continue
        if not guide:
            raise RequestError(f"{GUIDE} is missing or empty, and a {kind} needs one")
        try:
            _CHECKS[kind](guide)
        except (ValueError, RecursionError) as error:
            raise RequestError(f"{GUIDE} is not a valid {kind}: {error!s:.300}") from None
