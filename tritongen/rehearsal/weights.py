"""Any Hugging Face weights as a network: `transformers` runs each sequence on its own."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import transformers

from tritongen.runtime.engine.producer import Job
from tritongen.runtime.inputs import Array
from tritongen.runtime.speech.features import log_mel


class Weights:
    """`adapters` are PEFT folders by name. Their layers are put into `model`."""

    def __init__(
        self, source: str, revision: str | None = None, adapters: Mapping[str, str] | None = None
    ) -> None:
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
        self._peft: Any = None
        # PyTorch refuses some characters in the name of a module.
        self._keys = {name: f"adapter_{number}" for number, name in enumerate(adapters or ())}
        for name, folder in (adapters or {}).items():
            self._load_adapter(self._keys[name], folder)
        self._active: str | None = None

    def use(self, adapter: str) -> None:
        """Applies this adapter in the passes that follow, or none if the name is empty."""
        if self._peft is None or adapter == self._active:
            return
        self._active, tuner = adapter, self._peft.base_model
        if adapter:
            tuner.enable_adapter_layers()
            tuner.set_adapter(self._keys[adapter])
        else:
            tuner.disable_adapter_layers()

    def _load_adapter(self, key: str, folder: str) -> None:
        from peft import PeftModel

        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self.model, folder, key)
        else:
            self._peft.load_adapter(folder, key)
        self._peft.eval()

    def context(self, job: Job) -> "CachedContext":
        return CachedContext(self, job)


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
    def __init__(self, weights: Weights, job: Job) -> None:
        self._weights = weights
        self.model = weights.model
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
        self._weights.use(self.job.adapter)
        with torch.inference_mode():
            output = self.model(**options, past_key_values=self.cache, use_cache=True)
        self.cache = output.past_key_values
        logits: Array = output.logits.float().cpu().numpy()
        return logits
