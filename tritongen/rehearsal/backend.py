"""The model that Triton loads in place of the `tensorrtllm` backend."""

import os
from pathlib import Path
from types import ModuleType

import triton_python_backend_utils as pb_utils

from tritongen.rehearsal.guides import Guides
from tritongen.rehearsal.network import Network
from tritongen.rehearsal.scheduler import Scheduler
from tritongen.rehearsal.settings import RehearsedEngine
from tritongen.runtime import settings
from tritongen.runtime.engine.contract import Contract
from tritongen.runtime.engine.jobs import AdmissionError
from tritongen.runtime.engine.model import EngineModelBase
from tritongen.runtime.engine.producer import Cancel, Job, Listener, Producer, Progress
from tritongen.runtime.inputs import EngineError, RequestError, Tensors, string
from tritongen.runtime.metrics import Metric
from tritongen.runtime.sampling_limits import GUIDE_TYPES
from tritongen.runtime.triton import Reply

_LEAK = (
    "on the real backend each leaks a response factory, so that Triton waits out its whole exit "
    "timeout when it is stopped"
)


class TritonPythonModel(EngineModelBase):
    sends_all_metrics = True

    def open(self, args: dict[str, str]) -> tuple[Contract, Producer]:
        folder = Path(os.environ[settings.REHEARSAL_VARIABLE]).parent
        self._name = args["model_name"]
        self._rehearsed = rehearsed = RehearsedEngine.from_json(
            settings.read_section(folder, self._name)
        )
        if rehearsed.load_errors:
            raise ValueError("; ".join(rehearsed.load_errors))
        return rehearsed.contract, self.producer(rehearsed)

    def open_for_pytorch(self, args: dict[str, str], errors: ModuleType) -> Producer:
        """For a rendered PyTorch model, whose copy of `runtime.inputs` is `errors`."""
        return _WithRenderedErrors(self.open(args)[1], errors)

    def producer(self, rehearsed: RehearsedEngine) -> Producer:
        guides = Guides(rehearsed.guide_vocabulary, rehearsed.weights, rehearsed.revision)
        return Scheduler(
            self.network(rehearsed), rehearsed.limits, rehearsed.normalize_log_probs, guides
        )

    def network(self, rehearsed: RehearsedEngine) -> Network:
        from tritongen.rehearsal.batching import PackedNetwork, can_pack
        from tritongen.rehearsal.weights import Weights

        weights = Weights(rehearsed.weights, rehearsed.revision, rehearsed.contract.adapters)
        return PackedNetwork(weights) if can_pack(weights.model) else weights

    def initialize(self, args: dict[str, str]) -> None:
        self._warned: set[str] = set()
        self._leaked = self._leaks_reported = 0
        self._leaks = Metric(
            "tritongen_rehearsal_leaks",
            "Requests that leak on the real backend",
            args["model_name"],
        )
        self._leaks.add(0)
        super().initialize(args)

    def finalize(self) -> None:
        super().finalize()
        self._leaks.close()

    def _report(self) -> None:
        super()._report()
        change = self._leaked - self._leaks_reported
        self._leaks_reported += change
        self._leaks.add(change)

    def _start(self, request_id: str, tensors: Tensors, reply: Reply) -> None:
        try:
            self._check_prompt_table(tensors)
            super()._start(request_id, self._without_unknown_guide(tensors), reply)
        except RequestError as error:
            if not isinstance(error, AdmissionError):
                self._leak("requests were refused at enqueue")
            raise

    def _stop(self, request_id: str, reply: Reply) -> None:
        self._leak("stop requests were sent")
        super()._stop(request_id, reply)

    def _check_prompt_table(self, tensors: Tensors) -> None:
        has_table = "prompt_embedding_table" in tensors
        if (
            has_table
            and self._rehearsed.reuses_kv_cache
            and "prompt_table_extra_ids" not in tensors
        ):
            raise AdmissionError(
                "Input token extra ids must be provided when enabling kv cache reuse with prompt "
                "table"
            )

    def _without_unknown_guide(self, tensors: Tensors) -> Tensors:
        unguided = {name: a for name, a in tensors.items() if not name.startswith("guided_")}
        kind = string(tensors, "guided_decoding_guide_type", 0)
        if len(unguided) == len(tensors) or kind in GUIDE_TYPES:
            return tensors
        self._warn("a guide with a missing or unknown type was ignored, as the real backend does")
        return unguided

    def _leak(self, what: str) -> None:
        self._leaked += 1
        self._warn(f"{what}: {_LEAK}")

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            pb_utils.Logger.log_warn(f"rehearsal of {self._name}: {message}")


class _WithRenderedErrors:
    """A rendered model has its own copy of the error classes, by which it picks a status."""

    def __init__(self, producer: Producer, errors: ModuleType) -> None:
        self._producer = producer
        self._classes = {RequestError: errors.RequestError, EngineError: errors.EngineError}

    def start(self, job: Job, listen: Listener) -> Cancel:
        def pass_on(event: Progress | Exception) -> None:
            for ours, theirs in self._classes.items():
                if isinstance(event, ours):
                    return listen(theirs(str(event)))
            return listen(event)

        return self._producer.start(job, pass_on)

    def close(self) -> None:
        self._producer.close()
