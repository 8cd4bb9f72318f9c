"""Everything that a deployment is rendered from, read and found to belong together."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritongen.check.engines import check_engine
from tritongen.check.findings import Finding, apply, unreadable_input
from tritongen.check.huggingface import compare, tokens
from tritongen.check.huggingface.serving import check_runs
from tritongen.check.verdict import require_known
from tritongen.errors import Fault, InputError
from tritongen.hub import HubModel, find_model
from tritongen.render.hooks import HooksFile, read_hooks
from tritongen.render.names import check_names
from tritongen.render.options import Options
from tritongen.render.tokenizer import Tokenizer, read_tokenizer
from tritongen.trtllm import features
from tritongen.trtllm.engine import Engine, read_engine
from tritongen.trtllm.hf_config import require_hugging_face
from tritongen.trtllm.llm_adapters import Adapter, read_adapter
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import NEWEST, Release, installed


@dataclass(frozen=True)
class Sources:
    options: Options
    release: Release
    release_origin: str
    engine: Engine
    model: HubModel
    generation_config: Mapping[str, Any]
    """`generation_config.json` over `config.json`, where older models keep the same keys."""
    tokenizer: Tokenizer
    findings: list[Finding]
    """Those that did not stop the render: warnings, and whatever `--allow` names."""
    hooks_file: HooksFile | None
    adapters: Mapping[str, Adapter]

    @property
    def hooks(self) -> frozenset[str]:
        """The names of the hooks that the user's file defines."""
        return self.hooks_file.names if self.hooks_file else frozenset()

    def token_ids(self, key: str) -> list[int]:
        """Those under a key of the generation config that the engine has."""
        value = self.generation_config.get(key)
        ids = [] if value is None else value if isinstance(value, list) else [value]
        if not all(type(token) is int for token in ids):
            raise InputError(f"{self.model.source}: {key} must be token ids, not {value!r:.60}")
        return [token for token in ids if 0 <= token < self.engine.decoder.vocab_size]


def gather(options: Options) -> Sources:
    check_names(options)
    require_known(options.allow)
    hooks = read_hooks(options.hooks) if options.hooks else None
    on_engine = options.runtime == "engine"
    asked = Release.parse(options.trtllm) if options.trtllm else None
    adapters = {
        name: read_adapter(Path(folder).expanduser().resolve())
        for name, folder in options.adapters.items()
    }
    # The engine comes first: its faults need no download to be found.
    findings = check_engine(options.engine, asked) if options.engine and on_engine else []
    refuse_errors(findings, options.allow)
    engine = _read_whole_engine(options.engine) if options.engine else None
    release, origin = _release(asked, engine if on_engine else None)
    model = find_model(options.hf_model)
    if options.engine and on_engine:
        if model.config:
            require_hugging_face(model)
        findings += compare(options.engine, model)
    else:
        findings += check_runs(model, options.runtime, release)
        refuse_errors(findings, options.allow)
    engine = engine or plan_engine(model, release)
    config, whisper = model.config, engine.family == "whisper"
    tokenizer = read_tokenizer(model, release)
    place, inexact = options.engine or model.folder, tokenizer.unlike_sentencepiece
    findings += apply(tokens.RULES, tokens.Tokens(place, engine, config, tokenizer.ids, inexact))
    refuse_errors(findings, options.allow)
    if whisper and on_engine and release.series not in features.WHISPER_ON_TRITON:
        # Only after --allow.
        release, origin = Release.parse(features.WHISPER_ON_TRITON.since), "the first with Whisper"
    generation = {k: v for k, v in model.json("generation_config.json").items() if v is not None}
    generation = {**config, **generation}
    return Sources(
        options, release, origin, engine, model, generation, tokenizer, findings, hooks, adapters
    )


def _read_whole_engine(folder: Path) -> Engine:
    engine = read_engine(folder)
    if engine.is_one_half:
        raise InputError(
            f"this {engine.decoder.architecture} engine is one half of an encoder-decoder model",
            "give the folder that holds encoder/ and decoder/.",
        )
    return engine


def _release(asked: Release | None, engine: Engine | None) -> tuple[Release, str]:
    if asked:
        return asked, "--trtllm"
    if engine:
        return engine.release, "the engine's"
    if here := installed():
        return here, "installed here"
    return NEWEST, "the newest known"


def refuse_errors(findings: list[Finding], allow: Collection[str]) -> None:
    for unread in (each for each in findings if each.rule == unreadable_input.id):
        raise InputError(unread.message, unread.fix)
    if errors := [each for each in findings if each.severity == "error" and each.rule not in allow]:
        overrides = " ".join(dict.fromkeys(f"--allow {finding.rule}" for finding in errors))
        raise Fault(
            "\n".join(["nothing was rendered", *(finding.describe() for finding in errors)]),
            f"mend it as above, or render all the same with {overrides}.",
        )
