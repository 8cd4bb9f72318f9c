"""The rehearsal backend, with whatever `planting.json` in the repository asks for planted in it.

A test rewrites that file between runs, so one Triton serves nearly every fault and control.
"""

import functools
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from tests.smoke import networks
from tests.smoke.faults import PLANTINGS, Fault
from tests.smoke.ngram_backend import NgramNetwork
from tritongen.rehearsal import backend


@dataclass
class Planting:
    """One planting, and what its hooks remember while it lasts."""

    settings: dict
    fault: Fault
    tokenizer: Tokenizer
    jobs: list = field(default_factory=list)
    active: list = field(default_factory=list)
    blocks: dict = field(default_factory=dict)
    random: np.random.Generator = field(default_factory=np.random.default_rng)

    def ids(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids


class TritonPythonModel(backend.TritonPythonModel):
    def open(self, args):
        engine = Path(args["model_repository"])
        self.root = engine.parent
        encoder = engine.with_name(engine.name.replace("tensorrt_llm", "postprocessing"))
        self.tokenizer = Tokenizer.from_file(str(encoder / "1" / "tokenizer.json"))
        self.planting = None
        return super().open(args)

    def producer(self, role):
        self.role, self.scheduler = role, super().producer(role)
        return self

    def network(self, role):
        return self

    def close(self):
        self.scheduler.close()

    def start(self, job, listen):
        settings = json.loads((self.root / "planting.json").read_text())
        if self.planting is None or self.planting.settings != settings:
            self.planting = Planting(
                settings, PLANTINGS.get(settings["fault"], Fault("")), self.tokenizer
            )
            self.planting.random = np.random.default_rng(settings["seed"])
        planting, fault = self.planting, self.planting.fault
        source = job.prompt if job.encoder_input is None else job.encoder_input
        with (self.root / "ledger.txt").open("a") as ledger:
            ledger.write(f"{len(source) + len(job.prompt) * (source is not job.prompt)} ")
            ledger.write(f"{job.max_tokens} {len(planting.active) + 1} {len(job.prompt)} ")
            ledger.write(f"{job.beam_width}\n")
        planting.jobs.append(job)
        if (job := fault.job(job, planting)) is None:
            return lambda: None
        planting.active.append(job)

        def pass_on(event):
            if isinstance(event, Exception) or event.done:
                planting.active[:] = [other for other in planting.active if other is not job]
            if not isinstance(event, Exception):
                # The hook gets copies, since the scheduler goes on with its own.
                beams = [
                    replace(b, tokens=[*b.tokens], log_probs=[*b.log_probs]) for b in event.beams
                ]
                event = replace(event, beams=beams)
                event = fault.progress(event, job, planting) or event
            listen(event)

        return self.scheduler.start(job, pass_on)

    @functools.cached_property
    def ngrams(self):
        return NgramNetwork(self.tokenizer, self.role.contract.vocab_size)

    def context(self, job):
        planting = self.planting
        if (precision := planting.settings["network"]) == "scripted":
            return Planted(self.ngrams.context(job), job, planting)
        weights = (self.role.weights, self.role.revision, precision)
        folder = self.root.with_name("logits")
        return Planted(networks.Memoised(folder, weights, job, planting.fault.cache), job, planting)


class Planted:
    def __init__(self, context, job, planting):
        self.context, self.job, self.planting = context, job, planting
        self.generated = []

    def prefill(self):
        return self._planted(self.context.prefill())

    def step(self, tokens, parents):
        self.generated.append(tokens[0])
        return self._planted(self.context.step(tokens, parents))

    def _planted(self, logits):
        planting = self.planting
        if noise := planting.settings["noise"]:
            logits = logits + noise * planting.random.standard_normal(logits.shape, np.float32)
        if (token := planting.fault.token(self.generated, self.job, planting)) is not None:
            logits = logits.copy()
            logits[:, token] = logits.max() + 20
        return logits
