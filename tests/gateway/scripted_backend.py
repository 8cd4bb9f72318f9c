"""The echo backend, but that a prompt with a script between two `^` is answered by the last one."""

from tests.support import echo_backend
from tests.support.tokenizers import byte_level

_MARK = byte_level().token_to_id("^")


class Certain(echo_backend.ScriptedContext):
    """It keeps to its script even at the default temperature."""

    def logits(self, rows):
        return 4 * super().logits(rows)


class ScriptedNetwork(echo_backend.EchoNetwork):
    def context(self, job):
        marks = [at for at, token in enumerate(job.prompt) if token == _MARK]
        if len(marks) >= 2:
            return Certain(job.prompt[marks[-2] + 1 : marks[-1]], job, self.vocab_size)
        return super().context(job)


class TritonPythonModel(echo_backend.TritonPythonModel):
    def network(self, role):
        return ScriptedNetwork(role.contract.vocab_size)
