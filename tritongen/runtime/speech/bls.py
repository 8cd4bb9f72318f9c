"""`whisper_bls`: audio of any length to a transcript, with its language and timestamps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import settings
from ..bls.orchestration import OpenRequest, Orchestrator
from ..bls.settings import EngineLink
from ..hooks import Hooks
from ..inputs import Array, Cancelled, Tensors, batch_size, beams_of
from ..vocabulary import Vocabulary
from .audio import DurationLimit, read_audio
from .memory import MemoryBudget, request_bytes, window_bytes
from .prompts import DecoderPrompt, DecoderPrompts
from .segments import Generation
from .settings import MAX_AUDIO_SECONDS, SpeechSettings
from .transcription import Transcription
from .transcripts import string_tensor, transcript_tensors
from .windows import windows

_LIMIT = DurationLimit(MAX_AUDIO_SECONDS, "split it into shorter files")
_MAX_CONCURRENT_WINDOWS = 8


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._vocabulary = Vocabulary.load(folder)
        self._hooks = Hooks(folder)
        self._prompts = DecoderPrompts(self._vocabulary, speech, self._hooks)
        self._concurrency = min(speech.sequences_at_once, _MAX_CONCURRENT_WINDOWS)
        self._memory = MemoryBudget()
        self._orchestrator = Orchestrator(settings.load(EngineLink, folder), self._answer)

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, client: OpenRequest, request: Tensors) -> None:
        with self._memory.hold(request_bytes(request)):
            clips = [
                (self._prompts.prompt(request, row), read_audio(request, row, _LIMIT))
                for row in range(batch_size(request))
            ]
            request.clear()  # Frees the base64 text, which is larger than its file.
            longest = max(audio.seconds for _, audio in clips)
            with self._memory.hold(window_bytes(longest, self._concurrency)):
                rows = [self._transcribe(client, prompt, audio.blocks) for prompt, audio in clips]
        tensors = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        client.reply.send(tensors, ends_part=True)

    def _transcribe(
        self, client: OpenRequest, prompt: DecoderPrompt, blocks: Iterator[Array]
    ) -> Tensors:
        def generate(tensors: Tensors) -> Generation:
            outputs = ["output_log_probs"] if prompt.segment_details else []
            [response] = [r for burst in client.call(tensors, outputs).responses() for r in burst]
            tokens = beams_of(response)[0]
            if not prompt.segment_details:
                return Generation(tokens)
            return Generation(tokens, response["output_log_probs"][0, 0, : len(tokens)].tolist())

        def until_cancelled() -> Iterator[Array]:
            for block in blocks:
                if client.reply.closed:
                    raise Cancelled
                yield block

        work = Transcription(self._prompts, prompt, generate)
        transcript = work.run(windows(until_cancelled()), client.pool, self._concurrency)
        return transcript_tensors(transcript, prompt, self._vocabulary, self._hooks) | {
            "detected_language": string_tensor(self._prompts.language(work.prompt)),
            "duration": np.array([work.seconds], np.float32),
        }
