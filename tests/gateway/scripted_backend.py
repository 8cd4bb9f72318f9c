"""The echo backend, unless the prompt has scripts, each between two `^`: then it says the last.

An adapter says its own name.
"""

from tests.support import echo_backend
from tests.support.tokenizers import byte_level

_MARK = byte_level().token_to_id("^")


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
    def network(self, role):
        return ScriptedNetwork(role.contract.vocab_size)
