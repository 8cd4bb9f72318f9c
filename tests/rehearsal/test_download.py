"""The first download of weights, from a hub of the test's own on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40
FILES = {
    "model.safetensors.index.json": json.dumps({"weight_map": {"w": "1.safetensors"}}).encode(),
    "1.safetensors": bytes(2_000_000),
}
SCRIPT = f"""
from tritongen.errors import InputError
from tritongen.rehearsal.download import download_weights
for source in ("some/model", "some/model", "some/empty"):
    print("asking for", source)
    try:
        download_weights(source, "{COMMIT}", print)
    except InputError as error:
        print(error.message)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.removeprefix(f"/some/model/resolve/{COMMIT}/")
        self.send_response(200 if name in FILES else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        if name in FILES:
            self.send_header("ETag", hashlib.sha256(FILES[name]).hexdigest())
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", str(len(FILES.get(name, b""))))
        self.end_headers()
        return FILES.get(name, b"")

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_a_first_download_shows_its_progress_and_the_next_is_silent(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "PATH": os.environ["PATH"],
        }
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=settings, text=True)
        hub.shutdown()
    _, first, second, empty = output.split("asking for ")
    assert "downloading 1.safetensors of some/model: 0 of 2 MB" in first
    assert second == "some/model\n"
    assert "some/empty has no model.safetensors" in empty
    assert (tmp_path / f"hub/models--some--model/snapshots/{COMMIT}/1.safetensors").is_file()
