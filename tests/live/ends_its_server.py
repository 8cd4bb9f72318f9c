"""A parrot that is slow to obey a `stop` request, and whose server gets SIGTERM meanwhile."""

import os
import signal
import time

from tests.support import parrot


class TritonPythonModel(parrot.TritonPythonModel):
    def _stop(self, request_id, reply):
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(0.3)
        super()._stop(request_id, reply)
