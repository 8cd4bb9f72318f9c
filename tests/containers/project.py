"""A Compose project on the tests' engine, with the real docker-compose."""

import json
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from tests.containers.engines import ContainerEngine
from tests.stack.tools import ROOT, tool
from tests.support.triton import LLAMA, WHISPER

KEY = "synthetic-key"


@dataclass(frozen=True)
class Project:
    engine: ContainerEngine
    name: str
    command: list
    environment: dict

    def compose(self, *arguments):
        return self.engine.run(*self.command, *arguments, env=self.environment)

    def container(self, service):
        return f"{self.name}-{service}-1"

    def state(self, service):
        return self.engine.state(self.container(service))

    def health(self, service):
        return self.engine.health(self.container(service))

    def up(self, checked, watch=lambda: None):
        """Starts everything, and waits until the services in `checked` are healthy."""
        command = [*self.engine.network, *self.command, "up", "--detach"]
        with subprocess.Popen(command, env=self.environment) as starting:
            try:
                while not self.compose("ps", "--quiet"):
                    assert not starting.poll(), "Compose could not build or create the services"
                    time.sleep(2)
                for service in checked:
                    while not self.state(service)["Running"] or self.health(service) != "healthy":
                        assert not starting.poll(), "Compose could not start the services"
                        state = self.state(service)
                        assert state["Status"] != "exited" and not state["RestartCount"], state
                        assert state.get("Health", {}).get("Status") != "unhealthy", state
                        watch()
                        time.sleep(2)
                assert starting.wait(120) == 0
            finally:
                starting.kill()

    def ask_gateway(self, port):
        """What the `openai` SDK gets from the published port."""
        client = [sys.executable, "-m", "tests.containers.client", f"http://127.0.0.1:{port}/v1"]
        return json.loads(self.engine.run(*client, KEY, cwd=ROOT))


@contextmanager
def project(engine, files, variables=None, built=False):
    """With `built`, the services' images are removed at the end too."""
    name = f"tritongen-test-{secrets.token_hex(4)}"
    command = [tool("docker-compose"), "--project-name", name, "--env-file", "/dev/null"]
    command += [word for file in files for word in ("--file", file)]
    environment = engine.environment | {"TRITONGEN_API_KEY": KEY} | (variables or {})
    running = Project(engine, name, command, environment)
    try:
        yield running
    finally:
        # pytest shows this if the test has failed.
        print(running.compose("logs", "--tail=60"))
        running.compose("down", "--volumes", "--remove-orphans", "--timeout=0")
        for image in running.compose("config", "--images").split() if built else []:
            if engine.call("images", "--quiet", image):
                engine.call("rmi", image)


def offline_models():
    """Compose settings that give a service this machine's copies of the two models."""
    folders = [f"models--{model.replace('/', '--')}" for model in (LLAMA, WHISPER)]
    return {
        "environment": {"HF_HUB_OFFLINE": "1"},
        "volumes": [f"{Path(constants.HF_HUB_CACHE, f)}:/cache/hub/{f}:ro" for f in folders],
    }
