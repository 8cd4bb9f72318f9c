"""The echo backend, unless the prompt has scripts, each between two `^`: then it says the last.

An adapter says its own name.
"""

import time

from tests.support import echo_backend
from tests.support.tokenizers import byte_level

_MARK = byte_level().token_to_id("^")
_HOLDS_THE_MODEL = 77
"""A `max_tokens` that keeps the model from taking requests for a second, so that they queue."""


class Certain(echo_backend.ScriptedContext):
    """It keeps to its script even at the default temperature."""

    def logits(self, rows):
        return 4 * super().logits(rows)


class ScriptedNetwork(echo_backend.EchoNetwork):
    def context(self, job):
        if job.adapter:
            name = byte_level().encode(job.adapter, add_special_tokens=False).ids
            return Certain(name, job, self.vocab_size)
        marks = [at for at, token in enumerate(job.prompt) if token == _MARK]
        if len(marks) >= 2:
            return Certain(job.prompt[marks[-2] + 1 : marks[-1]], job, self.vocab_size)
        return super().context(job)


class TritonPythonModel(echo_backend.TritonPythonModel):
    def execute(self, requests):
        inputs = (tensor for request in requests for tensor in request.inputs())
        limits = [t.as_numpy().flat[0] for t in inputs if t.name() == "request_output_len"]
        time.sleep(_HOLDS_THE_MODEL in limits)
        super().execute(requests)

    def network(self, role):
        return ScriptedNetwork(role.contract.vocab_size)
