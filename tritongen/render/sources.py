"""Everything that a deployment is rendered from, read and found to belong together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tritongen.check.engines import check_engine
from tritongen.check.verdict import require_known
from tritongen.errors import Fault, InputError
from tritongen.hub import HubModel, find_model
from tritongen.render import pairing, pytorch
from tritongen.render.options import Options, check_name
from tritongen.render.tokenizer import Tokenizer, read_tokenizer
from tritongen.trtllm import releases
from tritongen.trtllm.engine import Engine, read_engine
from tritongen.trtllm.planned import plan_engine
from tritongen.trtllm.releases import Release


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
    warnings: list[str]

    def token_ids(self, key: str) -> list[int]:
        """Those under a key of the generation config that the engine has."""
        value = self.generation_config.get(key)
        ids = [] if value is None else value if isinstance(value, list) else [value]
        if not all(type(token) is int for token in ids):
            raise InputError(f"{self.model.source}: {key} must be token ids, not {value!r:.60}")
        return [token for token in ids if 0 <= token < self.engine.decoder.vocab_size]


def gather(options: Options) -> Sources:
    if options.name:
        check_name(options.name, "the name")
    require_known(options.allow)
    on_engine = options.runtime == "engine"
    engine = read_engine(options.engine) if options.engine else None
    release, origin = _release(options, engine if on_engine else None)
    warnings = []
    # The engine comes first: its faults need no download to be found.
    if options.engine and engine and on_engine:
        pairing.check_release(release, engine)
        warnings += _engine_warnings(options, release)
        pairing.check_halves(engine)
    model = find_model(options.hf_model)
    engine = engine or plan_engine(model, release)
    if on_engine:
        pairing.check_release(release, engine)
    else:
        pytorch.check_supported(engine, release)
    config = model.json("config.json")
    tokenizer = read_tokenizer(model, release)
    warnings += pairing.check_model(engine, config, tokenizer)
    generation = {k: v for k, v in model.json("generation_config.json").items() if v is not None}
    return Sources(
        options, release, origin, engine, model, {**config, **generation}, tokenizer, warnings
    )


def _release(options: Options, engine: Engine | None) -> tuple[Release, str]:
    if options.trtllm:
        return Release.parse(options.trtllm), "--trtllm"
    if engine:
        return engine.release, "the engine's"
    if installed := releases.installed():
        return installed, "installed here"
    return Release.parse(releases.NEWEST_KNOWN), "the newest known"


def _engine_warnings(options: Options, release: Release) -> list[str]:
    assert options.engine
    serving_release = release if options.trtllm else None
    findings = [
        f for f in check_engine(options.engine, serving_release) if f.rule not in options.allow
    ]
    if errors := [finding for finding in findings if finding.severity == "error"]:
        overrides = " ".join(dict.fromkeys(f"--allow {finding.rule}" for finding in errors))
        raise Fault(
            "\n".join(["the engine is faulty", *(finding.describe() for finding in errors)]),
            f"mend it as above, or render all the same with {overrides}.",
        )
    return [finding.describe() for finding in findings]
