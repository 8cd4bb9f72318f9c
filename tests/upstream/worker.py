"""Upstream's real proxy over plain queues. A test plays the worker at their other end."""

import pickle
import queue
from concurrent.futures import Future
from types import SimpleNamespace
from unittest.mock import Mock

from tests.upstream.stubs import FinishReason


class _Channel(queue.Queue):
    def put_noblock(self, item, retry):
        self.put(item)

    def close(self):
        pass


class Worker:
    def __init__(self, proxy):
        self.proxy = proxy

    def receive(self):
        """The next request or cancellation, after the pickling that it would go through."""
        return pickle.loads(pickle.dumps(self.proxy.request_queue.get(timeout=30)))

    def respond(self, request, *beams, finish="NOT_FINISHED", log_probs=None):
        result = Mock(
            spec=[],
            is_final=finish != "NOT_FINISHED",
            sequence_index=0,
            output_token_ids=list(beams),
            finish_reasons=[FinishReason[finish]] * len(beams),
            log_probs=log_probs,
            cum_log_probs=None,
            context_logits=None,
            generation_logits=None,
            context_phase_params=None,
            request_perf_metrics=None,
            decoding_iter=0,
            avg_decoded_tokens_per_iter=1,
        )
        response = SimpleNamespace(client_id=request.id, result=result, has_error=lambda: False)
        self.proxy.result_queue.put(response)

    def fail(self, request, message):
        """As the executor does it: once for each sequence of the request."""
        from tensorrt_llm.executor.utils import ErrorResponse

        for _ in range(request.sampling_params.best_of):
            self.proxy.result_queue.put(ErrorResponse(request.id, message, request.id))

    def die(self):
        self.proxy._error_queue.put(RuntimeError("the worker has died"))


def replace_workers(patch):
    """From here on `LLM()` finds eight GPUs, and starts no process."""
    import torch
    from tensorrt_llm.executor import GenerationExecutor, proxy
    from tensorrt_llm.llmapi import llm

    class Proxy(proxy.GenerationExecutorProxy):
        def _setup_queues(self):
            self.request_queue, self.result_queue = _Channel(), _Channel()
            self.worker_init_status_queue = _Channel()

        def _start_executor_workers(self, arguments):
            self.mpi_futures, self.workers_started = [Future()], True

        def shutdown(self):
            if self.workers_started:
                self.pre_shutdown()
                self.mpi_futures[0].set_result(None)
                self.result_queue.put(None)
            super().shutdown()

    def create(engine, llm_args, is_llm_executor, **others):
        return Proxy({"llm_args": llm_args}, is_llm_executor=is_llm_executor)

    patch.setattr(GenerationExecutor, "create", create)
    patch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(major=9))
    patch.setattr(torch.cuda, "device_count", lambda: 8)
    patch.setattr(torch.cuda, "set_device", Mock())
    patch.setattr(llm, "get_device_count", lambda: 8)
    patch.setattr(llm, "create_input_processor", lambda _, tokenizer, __: Mock(tokenizer=tokenizer))
    for module, name in ((llm, "MpiPoolSession"), (proxy, "MpiPoolSession"), (proxy, "RPCClient")):
        patch.setattr(module, name, Mock())
