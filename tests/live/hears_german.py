"""A scripted Whisper that takes every clip for German, unless its prompt says otherwise."""

from tests.support.echo_backend import ScriptedContext
from tritongen.rehearsal import backend

START, GERMAN = 50258, 50261
LETTERS = {"D": 35, "E": 36}


class GermanNetwork:
    def context(self, job):
        if job.prompt == [START]:
            script = [GERMAN]
        else:
            script = [LETTERS["D" if GERMAN in job.prompt else "E"]]
        return ScriptedContext(script, job, 51865)


class TritonPythonModel(backend.TritonPythonModel):
    def network(self, role):
        return GermanNetwork()
