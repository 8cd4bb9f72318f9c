"""What TensorRT-LLM's executor does with requests that its backend has let through.

Where it would hang, the request fails here and says so. All of this was read in its source.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tritongen.runtime.engine.jobs import AdmissionError, check_sequences
from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import EngineError

_ENDS_ALL = "Encountered an error in forwardAsync function"


@dataclass(frozen=True)
class ExecutorLimits:
    max_batch_size: int
    failure: str | None = None
    """Why no request can succeed."""
    max_input_len: int | None = None
    """Of an encoder-decoder's decoder."""
    tokens_per_step: int | None = None
    """What that decoder takes in one step, over all requests."""
    longest_stream: int | None = None
    """Prompt and output, where a streamed request may be evicted and started again."""
    cache_tokens: int | None = None
    """Of each cache, where there are two."""
    attention_window: int | None = None
    on_pytorch: bool = False

    def check_request(self, job: Job) -> None:
        """Raises what the executor answers when the request reaches the head of the queue."""
        if self.failure:
            raise EngineError(self.failure)
        check_sequences(job, self.max_batch_size)
        length = len(job.prompt) + job.max_tokens
        if job.streaming and self.longest_stream and length > self.longest_stream:
            raise AdmissionError(
                "Request sequence length is potentially greater than max input length: under "
                f"max_utilization without chunked context, a stream has {self.longest_stream} "
                f"tokens with its prompt, not {length}"
            )
        cached = len(job.prompt) + job.max_tokens * job.beam_width
        _check_room("KV cache", min(cached, self.attention_window or cached), self.cache_tokens)
        if (source := job.encoder_input) is not None:
            # Whisper's encoder halves its frames.
            positions = len(source) // source.ndim
            _check_room("cross-attention cache", positions, self.cache_tokens)

    def check_batch(self, jobs: Sequence[Job], tokens: int) -> None:
        """Raises what ends every active request. `tokens` are the decoder's in this step."""
        widths = sorted({job.beam_width for job in jobs})
        if len(widths) > 1:
            raise EngineError(
                f"{_ENDS_ALL}: All active requests must have same beam width, but they have "
                f"{widths[0]} and {widths[1]}"
            )
        if self.tokens_per_step and tokens > self.tokens_per_step:
            raise EngineError(
                f"{_ENDS_ALL}: the active requests give the decoder {tokens} tokens in one step, "
                f"and it was built for {self.tokens_per_step}: a prompt exceeds maximum input "
                f"length ({self.max_input_len})"
            )
        shared_beams = self.on_pytorch and len(jobs) > 1 and widths[0] > 1
        if shared_beams and any(job.wants_log_probs for job in jobs):
            raise EngineError(
                "the PyTorch runtime fails every active request when beams with log-probs share "
                "a batch"
            )

    def check_prompt(self, job: Job) -> None:
        """Stricter than the executor, which runs such a prompt as long as the step has room."""
        if self.max_input_len and len(job.prompt) > self.max_input_len:
            raise AdmissionError(
                f"Prompt length ({len(job.prompt)}) exceeds maximum input length "
                f"({self.max_input_len}), the decoder's max_input_len. In a fuller batch it would "
                "end every active request."
            )


def _check_room(cache: str, needed: int, room: int | None) -> None:
    if room is not None and needed > room:
        raise EngineError(
            f"this request needs {needed} tokens of the {cache}, and max_tokens_in_paged_kv_cache "
            f"leaves it {room}: TensorRT-LLM would never schedule it"
        )
