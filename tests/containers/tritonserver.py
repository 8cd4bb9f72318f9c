#!/usr/bin/env python3
"""Mounted where NVIDIA's image has `tritonserver`: the real Triton, with the rehearsal backend."""

import os
import sys
import tempfile
from pathlib import Path

from tritongen.serve.launch import Launch
from tritongen.serve.rehearsal import rehearsal_command

repository = Path(sys.argv[1].removeprefix("--model-repository="))
command = rehearsal_command(Launch(repository), Path(tempfile.mkdtemp()), "unused")
executable, *options = command.arguments
backends = [option for option in options if option.startswith("--backend-directory=")]
os.execve(executable, [executable, *sys.argv[1:], *backends], os.environ | command.environment)
