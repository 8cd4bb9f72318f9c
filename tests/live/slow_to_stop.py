"""An echo backend that logs a `stop` request at once, and is slow to obey it."""

import time

from tests.support import echo_backend


class TritonPythonModel(echo_backend.TritonPythonModel):
    def _stop(self, request_id, reply):
        print("asked to stop", flush=True)
        time.sleep(0.5)
        super()._stop(request_id, reply)
