"""What the rehearsal backend reads from its `settings.json`."""

from dataclasses import dataclass, field
from typing import Any

from tritongen.rehearsal.executor import ExecutorLimits
from tritongen.runtime.engine.contract import Contract


@dataclass(frozen=True)
class RehearsedEngine:
    """What `serve` has worked out for one rehearsed engine."""

    contract: Contract
    limits: ExecutorLimits
    weights: str
    revision: str | None
    normalize_log_probs: bool = False
    guide_vocabulary: str | None = None
    """The file that `xgrammar_tokenizer_info_path` names, if it is here."""
    reuses_kv_cache: bool = False
    load_errors: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "RehearsedEngine":
        contract, limits = Contract(**values["contract"]), ExecutorLimits(**values["limits"])
        return cls(**{**values, "contract": contract, "limits": limits})
