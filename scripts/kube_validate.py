"""Applies what `stack kubernetes` writes to a real Kubernetes API server on loopback.

Usage: python -m scripts.kube_validate

It needs etcd, kube-apiserver and kubectl on PATH, as from conda-forge's packages etcd,
kubernetes-server and kubernetes-client. There is no kubelet, so no pod runs.
"""

import secrets
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.stack.tools import add_engine, add_pytorch, free_ports, written
from tests.support.waiting import until

VARIANTS = {
    "plain": [],
    "open": ["--openai-port=80", "--open"],
    "everything": [
        *("--openai-port=8080", "--registry=registry.example/team", "--replicas=2", "--surge"),
        *("--claim=models", "--cache-claim=hub", "--smoke-image=registry.example/tritongen"),
    ],
}


@contextmanager
def api_server(folder):
    """Gives a function that runs kubectl against it."""
    client, peer, port = free_ports(3)
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key], check=True)
    etcd = [
        *("etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://127.0.0.1:{peer}"),
        *(f"--{role}-client-urls=http://127.0.0.1:{client}" for role in ("listen", "advertise")),
    ]
    server = [
        *("kube-apiserver", f"--etcd-servers=http://127.0.0.1:{client}", f"--cert-dir={folder}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--token-auth-file={folder}/tokens.csv", "--service-account-issuer=https://localhost"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
    ]

    def kubectl(*arguments, **options):
        flags = [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        flags += [f"--certificate-authority={folder}/apiserver.crt", "--kubeconfig=/dev/null"]
        command = ["kubectl", *flags, f"--cache-dir={folder}/cache", *arguments]
        return subprocess.run(command, text=True, **{"check": True, **options})

    def is_ready():
        return not kubectl("get", "--raw=/readyz", check=False, capture_output=True).returncode

    with ExitStack() as running:
        for command in (etcd, server):
            log = running.enter_context((folder / f"{command[0]}.log").open("w"))
            process = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(process.kill)
        until(is_ready, patience=300, pause=3)
        yield kubectl


def main():
    with tempfile.TemporaryDirectory() as scratch, api_server(folder := Path(scratch)) as kubectl:
        kubectl("version")
        repositories = [
            add_engine(folder / "a/llama", ranks=2),
            add_pytorch(folder / "b/qwen", hub_id="someone/model"),
        ]
        for name, flags in VARIANTS.items():
            kubectl("create", "namespace", name)
            apply = ["apply", f"--namespace={name}", "--validate=strict", "--warnings-as-errors"]
            # The second is an update after a new render, which must touch no immutable field.
            for size in ("4", "8"):
                add_engine(repositories[0], ranks=2, settings={"max_queue_size": size})
                kubectl(*apply, "--filename=-", input=written("kubernetes", *repositories, *flags))
        print("the API server accepted every object")


if __name__ == "__main__":
    main()
