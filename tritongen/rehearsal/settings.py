"""What the rehearsal backend reads from its `settings.json`."""

from dataclasses import dataclass

from tritongen.runtime.engine.contract import Contract


@dataclass(frozen=True)
class Role:
    """What `serve` has worked out for one rehearsed engine."""

    contract: Contract
    weights: str
    revision: str | None
    max_batch_size: int
    normalize_log_probs: bool
    load_errors: list[str]
