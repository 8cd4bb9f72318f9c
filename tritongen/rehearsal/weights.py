"""Any Hugging Face weights as a network: `transformers` runs each sequence on its own."""

import inspect
from typing import Any

import numpy as np
import torch
import transformers

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array
from tritongen.runtime.speech.features import log_mel


class Weights:
    def __init__(self, source: str, revision: str | None = None) -> None:
        transformers.logging.disable_progress_bar()
        origin = {"revision": revision, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(source, **origin)
        if config.model_type == "whisper":
            loader = transformers.AutoModelForSpeechSeq2Seq
        elif config.is_encoder_decoder:
            loader = transformers.AutoModelForSeq2SeqLM
        else:
            loader = transformers.AutoModelForCausalLM
        cuda = torch.cuda.is_available()
        # A CPU is slow at half precision; a GPU is short of memory without it.
        model = loader.from_pretrained(source, dtype="auto" if cuda else torch.float32, **origin)
        self.model = model.to("cuda" if cuda else "cpu").eval()

    def context(self, job: Job) -> "CachedContext":
        return CachedContext(self.model, job)


def encode(model: Any, source: Array) -> Any:
    """The encoder's output [1, positions, width] for a job's `encoder_input`."""
    if source.dtype.kind != "f":
        batch = torch.tensor([source.tolist()], device=model.device)
    else:
        if source.ndim == 1:
            source = log_mel(source, model.config.num_mel_bins)
        # The backend takes frames first and any even count; `transformers` wants all 30 s.
        features = np.zeros((1, source.shape[1], 2 * model.config.max_source_positions))
        features[0, :, : len(source)] = source.T
        batch = torch.tensor(features, device=model.device, dtype=model.dtype)
    with torch.inference_mode():
        return model.get_encoder()(batch).last_hidden_state


class CachedContext:
    def __init__(self, model: Any, job: Job) -> None:
        self.model = model
        self.job = job
        self.cache: Any = None
        self.encoded: Any = None
        self._beams = 1

    def prefill(self) -> Array:
        options = {}
        if self.job.encoder_input is not None:
            self.encoded = encode(self.model, self.job.encoder_input)
        elif "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            options["logits_to_keep"] = 0 if self.job.wants_context_logits else 1
        logits: Array = self._forward([self.job.prompt], **options)[0]
        return logits if self.job.wants_context_logits else logits[-1:]

    def step(self, tokens: list[int], parents: list[int]) -> Array:
        if parents != list(range(self._beams)):
            with torch.inference_mode():
                self.cache.reorder_cache(torch.tensor(parents, device=self.model.device))
            self._beams = len(parents)
        return self._forward([[token] for token in tokens])[:, -1]

    def _forward(self, rows: list[list[int]], **options: Any) -> Array:
        ids = torch.tensor(rows, device=self.model.device)
        if self.encoded is None:
            options["input_ids"] = ids
        else:
            options["decoder_input_ids"] = ids
            options["encoder_outputs"] = (self.encoded.expand(len(rows), -1, -1),)
        with torch.inference_mode():
            output = self.model(**options, past_key_values=self.cache, use_cache=True)
        self.cache = output.past_key_values
        logits: Array = output.logits.float().cpu().numpy()
        return logits
