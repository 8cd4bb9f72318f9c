"""Every rule but those for logs, by the section of the reference that lists it and by id."""

from collections.abc import Mapping, Sequence
from typing import Any

from tritongen.check import against, qserve
from tritongen.check import options as llm_options
from tritongen.check.checkpoints import attention, flags, options, weights
from tritongen.check.engines import built, halves, limits, models, ranks, releases
from tritongen.check.findings import Rule, unreadable_input
from tritongen.check.huggingface import comparison, files, serving, tokens
from tritongen.check.repositories import backend, ensembles, layout, parameters, settings

SECTIONS: Mapping[str, Sequence[Rule[Any]]] = {
    "Any input": (unreadable_input,),
    "Engines and checkpoints": (*ranks.RULES, *models.RULES, *releases.RULES, *limits.RULES),
    "Engines": (*built.RULES, *halves.RULES),
    "Hugging Face models": (*files.RULES, *serving.RULES, *comparison.RULES, *tokens.RULES),
    "Checkpoint weights": weights.RULES,
    "Build flags": (*flags.RULES, *attention.RULES, *options.RULES),
    "QServe folders": qserve.RULES,
    "Repositories": (*settings.RULES, *layout.RULES),
    "Ensembles": ensembles.RULES,
    "The tensorrtllm backend": (*parameters.RULES, *backend.RULES),
    "The PyTorch runtime": llm_options.RULES,
    "A repository against an older one": against.RULES,
}
RULES = {rule.id: rule for rules in SECTIONS.values() for rule in rules}
