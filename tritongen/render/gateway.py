"""The gateway as a repository carries it. Triton allows files in the root, but no other folder."""

import io
import zipfile

from tritongen.render.shipping import runtime_files
from tritongen.runtime.gateway import ARCHIVE, REQUIREMENTS

_MAIN = b"from runtime.gateway.command import gateway\n\ngateway()\n"
_PACKAGES = f"""\
# What {ARCHIVE} needs. Triton's own models need none of it.
click>=8.1
fastapi>=0.115
prometheus_client>=0.20
pydantic>=2.9
python-multipart>=0.0.18
tritonclient[grpc]>=2.50
uvicorn>=0.30
"""


def gateway_files() -> dict[str, bytes]:
    archive = io.BytesIO()
    # With no dates and no compression, the bytes depend on the sources alone.
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in {"__main__.py": _MAIN, **runtime_files("gateway.command")}.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return {ARCHIVE: archive.getvalue(), REQUIREMENTS: _PACKAGES.encode()}
