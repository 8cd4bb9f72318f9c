"""`whisper_bls`: audio of any length to a transcript, with its language and timestamps."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from .. import settings
from ..bls.orchestration import OpenRequest, Orchestrator
from ..bls.settings import EngineLink
from ..inputs import Array, Cancelled, Tensors, batch_size
from ..vocabulary import Vocabulary
from .audio import DurationLimit, decoder, read_blocks
from .prompts import DecoderPrompt, DecoderPrompts
from .settings import MAX_AUDIO_SECONDS, SpeechSettings
from .transcription import Transcription
from .transcripts import segments_json, string_tensor, text_tensors
from .windows import windows

_LIMIT = DurationLimit(MAX_AUDIO_SECONDS, "split it into shorter files")
_MAX_CONCURRENT_WINDOWS = 8


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = settings.version_folder(args)
        speech = settings.load(SpeechSettings, folder)
        self._vocabulary = Vocabulary.load(folder)
        self._prompts = DecoderPrompts(self._vocabulary, speech)
        self._concurrency = min(speech.max_batch_size, _MAX_CONCURRENT_WINDOWS)
        self._orchestrator = Orchestrator(settings.load(EngineLink, folder), self._answer)
        decoder()  # Its import is slow, and the first request should not wait for it.

    def execute(self, requests: list[Any]) -> None:
        self._orchestrator.execute(requests)

    def finalize(self) -> None:
        self._orchestrator.close()

    def _answer(self, client: OpenRequest, request: Tensors) -> None:
        clips = [
            (self._prompts.prompt(request, row), read_blocks(request, row, _LIMIT))
            for row in range(batch_size(request))
        ]
        request.clear()  # Frees the base64 text, which is larger than its file.
        rows = [self._transcribe(client, prompt, blocks) for prompt, blocks in clips]
        tensors = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        client.reply.send(tensors, ends_part=True)

    def _transcribe(
        self, client: OpenRequest, prompt: DecoderPrompt, blocks: Iterator[Array]
    ) -> Tensors:
        def generate(tensors: Tensors) -> list[int]:
            return list(chain.from_iterable(client.call(tensors, []).tokens()))

        def while_wanted() -> Iterator[Array]:
            for block in blocks:
                if client.reply.closed:
                    raise Cancelled
                yield block

        work = Transcription(self._prompts, prompt, generate)
        transcript = work.run(windows(while_wanted()), client.pool, self._concurrency)
        segments = transcript.segments if prompt.timestamps else []
        return text_tensors(self._vocabulary, transcript.tokens, transcript.incomplete) | {
            "segments": string_tensor(segments_json(self._vocabulary, segments)),
            "detected_language": string_tensor(self._prompts.language(work.prompt)),
            "duration": np.array([work.seconds], np.float32),
        }
