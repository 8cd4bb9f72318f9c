"""Finding the entry models of a server from its own configs, under whatever names they have."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tritongen.errors import did_you_mean
from tritongen.smoke import models
from tritongen.smoke.analysis import causes
from tritongen.smoke.clients.connection import Connection
from tritongen.smoke.clients.exchanges import ModelRequest, RequestFailure
from tritongen.smoke.excerpts import shorten
from tritongen.smoke.models import ServedModel
from tritongen.smoke.verdicts import Result, Verdict, failed, passed, skipped

_USUAL_NAMES = ("ensemble", "tensorrt_llm_bls", "whisper_bls", "tensorrt_llm")
_POLL_SECONDS = 0.5


@dataclass
class Survey:
    entries: list[ServedModel] = field(default_factory=list)
    models: dict[str, ServedModel] = field(default_factory=dict)
    """Every model whose config was read, the entry models' parts among them."""
    results: list[Result] = field(default_factory=list)
    may_improve: bool = False
    """Whether waiting could help."""

    def note(self, model: str | None, verdict: Verdict, may_improve: bool = False) -> None:
        self.results.append(Result("ready", model, verdict))
        self.may_improve |= may_improve


@dataclass(frozen=True)
class Surveyor:
    connection: Connection
    named: Sequence[str]

    def survey(self, wait: float) -> Survey:
        deadline = time.monotonic() + wait
        while (survey := self._look()).may_improve and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return survey

    def _look(self) -> Survey:
        survey = Survey()
        try:
            self._fill(survey)
        except RequestFailure as failure:
            message = f"{self.connection.endpoint.url}: {causes.summary(failure)}"
            survey.entries.clear()
            survey.note(None, failed(message, causes.of_no_server(failure)), may_improve=True)
        return survey

    def _fill(self, survey: Survey) -> None:
        no_index: RequestFailure | None = None
        try:
            states = _states(self.connection.index())
        except RequestFailure as failure:
            if failure.kind in ("unreachable", "hung"):
                raise
            states, no_index = {}, failure
        wanted = list(dict.fromkeys(self.named)) or list(states)
        ready = [name for name, state in states.items() if state == "READY"]
        refusals = self._read(survey, (wanted or _USUAL_NAMES) if no_index else ready)
        if no_index and not self.named:
            if not survey.models:
                raise no_index
            wanted = list(survey.models)

        for name in wanted:
            if name in survey.models:
                self._admit(survey, survey.models[name])
            elif name in refusals and "unknown model" not in refusals[name].text:
                self._guess(survey, name)
            elif self.named or states[name]:
                self._not_ready(survey, name, states)
        if survey.entries:
            names = ", ".join(model.name for model in survey.entries)
            survey.results.insert(0, Result("ready", None, passed(f"found {names}")))
        elif not any(result.verdict.status == "fail" for result in survey.results):
            cause = "An entry model takes text_input, WAV or audio, and gives text_output or "
            cause += "TRANSCRIPTS. Is this the right server, and are its models loaded?"
            survey.note(None, failed("nothing to test: no entry model", cause), may_improve=True)

    def _read(self, survey: Survey, names: Sequence[str]) -> dict[str, RequestFailure]:
        """Adds the configs of `names` and of their steps. Returns why any is not shown."""
        refusals: dict[str, RequestFailure] = {}
        pending = list(names)
        for name in pending:
            if name in survey.models or name in refusals:
                continue
            try:
                model = models.from_config(name, self.connection.config(name))
            except ValueError as error:
                refusals[name] = RequestFailure("garbled", str(error))
            except RequestFailure as failure:
                if failure.kind in ("unreachable", "hung"):
                    raise
                refusals[name] = failure
            else:
                survey.models[name] = model
                pending += [step.model for step in model.steps]
        return refusals

    def _guess(self, survey: Survey, name: str) -> None:
        """Tells a hidden model's flavour from what it makes of NVIDIA's plainest request."""
        text = models.assume_text(name)
        hello = self.connection.exchange(
            ModelRequest(text, {"text_input": "1 2 3", "max_tokens": 1})
        )
        if hello.failure is None:
            unlimited = len("".join(map(str, hello.values("text_output"))).split()) > 5
            survey.entries.append(models.assume_text(name, llm_api=unlimited))
        elif re.search(r"\b0 inputs|WAV|audio", hello.failure.text):
            survey.entries.append(models.assume_speech(name))
        elif re.search(r"expected .*inputs", hello.failure.text):
            survey.entries.append(models.assume_text(name, word_lists_required=True))
        else:
            survey.note(name, causes.broken(hello), may_improve=True)

    def _admit(self, survey: Survey, model: ServedModel) -> None:
        steps = {step.model for other in survey.models.values() for step in other.steps}
        if model.kind and not model.unknown_requirements:
            # An ensemble is decoupled by its steps, whatever its own config says.
            parts = [survey.models.get(step.model) for step in model.steps]
            decoupled = model.decoupled or any(part and part.decoupled for part in parts)
            survey.entries.append(replace(model, decoupled=decoupled))
        elif model.kind:
            required = ", ".join(model.unknown_requirements)
            survey.note(model.name, skipped(f"cannot be driven: it requires {required}"))
        elif self.named or model.name not in steps:
            survey.note(model.name, skipped("not a text or speech entry model"))

    def _not_ready(self, survey: Survey, name: str, states: dict[str, str]) -> None:
        state = shorten(states.get(name, ""), 600)
        if state.startswith("UNAVAILABLE"):
            cause = causes.known(state) or "The server's log says why: pass it with --server-log."
            survey.note(name, failed(f"failed to load: {state}", cause))
        elif name in states:
            cause = "Load it, or allow it time with --wait."
            survey.note(name, failed(f"not ready: {state or 'not loaded'}", cause), True)
        else:
            cause = f"Check the name: {did_you_mean(name, states)}" if states else "Check the name."
            survey.note(name, failed("not ready: the server knows no such model", cause), True)


def _states(index: list[dict[str, Any]]) -> dict[str, str]:
    """Each model's state, over all its versions. It is empty for one that nobody wants loaded."""
    states: dict[str, str] = {}
    for entry in index:
        name, state, reason = (str(entry.get(key) or "") for key in ("name", "state", "reason"))
        if name and states.get(name) != "READY":
            told = f"{state}: {reason}" if reason and state != "READY" else state
            states[name] = states.get(name, "") if reason == "unloaded" else told
    return states
