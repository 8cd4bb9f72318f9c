"""A container engine for the tests: Docker where one answers, and otherwise a private Podman."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.stack.tools import ROOT, tool
from tests.support.waiting import until


@dataclass(frozen=True)
class ContainerEngine:
    program: str
    environment: dict = field(default_factory=lambda: dict(os.environ))
    network: list = field(default_factory=list)
    """What to put before a command that must reach the containers' published ports."""

    def run(self, *command, **options):
        """The standard output of a command that must succeed, in the containers' network."""
        options = {"env": self.environment, "stdout": subprocess.PIPE, "text": True, **options}
        return subprocess.run([*self.network, *map(str, command)], check=True, **options).stdout

    def call(self, *arguments, **options):
        return self.run(self.program, *arguments, **options)

    def build(self, tag, arguments=(), context=ROOT, dockerfile=None):
        """In the machine's own network, from which pip reaches its index."""
        flags = [f"--build-arg={name}={value}" for name, value in dict(arguments).items()]
        flags += ["--file=-"] if dockerfile else []
        command = [self.program, "build", "--network=host", "--tag", tag, *flags, context]
        subprocess.run(command, env=self.environment, input=dockerfile, text=True, check=True)

    def state(self, container):
        (found,) = json.loads(self.call("inspect", container))
        return {**found["State"], "RestartCount": found["RestartCount"]}

    def health(self, container):
        """Podman runs its checks from systemd's timers, which a machine need not have."""
        if self.program == "podman":
            with suppress(subprocess.CalledProcessError):
                self.call("healthcheck", "run", container)
        return self.state(container)["Health"]["Status"]


def docker_answers():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


def skip_if_refused(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        pytest.skip(f"this machine refuses containers: {result.stderr.strip()}")


@contextmanager
def podman(folder):
    """Its images and settings lie in `folder`, and its networks in a network namespace."""
    tool("podman")
    if os.geteuid():
        pytest.skip("no Docker engine answers, and these tests run Podman only as root")
    skip_if_refused(["unshare", "--net", "true"])
    (folder / "containers.conf").write_text(
        (ROOT / ".ci/podman.conf").read_text()
        + f'lock_type = "file"\ntmp_dir = "{folder}/tmp"\n'
        + f'[network]\nnetwork_backend = "netavark"\nnetwork_config_dir = "{folder}/networks"\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n'
    )
    socket = folder / "socket"
    socket.unlink(missing_ok=True)
    environment = os.environ | {
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "TMPDIR": str(folder),
        "DOCKER_HOST": f"unix://{socket}",
    }
    with ExitStack() as cleanup:
        # So that a run which is cut off by a time limit cleans up too.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        cleanup.callback(signal.signal, signal.SIGTERM, previous)
        cleanup.enter_context(_control_groups_removed())
        cleanup.enter_context(_mounts_removed(folder))
        skip_if_refused(["podman", "info"], env=environment)
        script = 'ip link set lo up && exec podman system service --time=0 "$DOCKER_HOST"'
        service = subprocess.Popen(["unshare", "--net", "sh", "-c", script], env=environment)
        cleanup.callback(service.wait)
        cleanup.callback(service.terminate)
        until(socket.exists)
        network = ["nsenter", f"--net=/proc/{service.pid}/ns/net"]
        engine = ContainerEngine("podman", environment, network)
        cleanup.callback(engine.call, "rm", "--all", "--force", "--time=0")
        yield engine


@contextmanager
def _mounts_removed(folder):
    """Podman mounts its storage, the layers of a build, and the folder of network namespaces."""

    def mounts():
        return [Path(line.split()[1]) for line in Path("/proc/mounts").read_text().splitlines()]

    before, namespaces = mounts(), Path("/run/netns")
    try:
        yield
    finally:
        for mount in reversed(mounts()):
            unused = mount == namespaces and mount not in before and not any(mount.iterdir())
            if unused or mount.is_relative_to(folder):
                subprocess.run(["umount", mount], check=True)


@contextmanager
def _control_groups_removed():
    """Podman leaves its parent groups behind. The kernel keeps any that is still in use."""

    def groups():
        return {*Path("/sys/fs/cgroup").glob("*/libpod_parent")} | {
            *Path("/sys/fs/cgroup").glob("libpod_parent")
        }

    before = groups()
    try:
        yield
    finally:
        for parent in groups() - before:
            for group, _, _ in os.walk(parent, topdown=False):
                with suppress(OSError):
                    Path(group).rmdir()
