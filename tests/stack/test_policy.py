"""The health policy, apart from any transport."""

from dataclasses import replace

import pytest

from tritongen.runtime import health
from tritongen.runtime.description import ROLES, Description
from tritongen.runtime.health import Evidence

TEXT = Description("text", "engine", "1.2.1", {role: role for role in ROLES}, "llm", 8, 64, 63)
DEAD = "Stub process 'tensorrt_llm_0_0' is not healthy."


@pytest.mark.parametrize(
    "evidence, state, healthy",
    [
        (Evidence(answered=True), "answers", True),
        (Evidence(since_progress=9, waited=99), "busy", True),
        (Evidence(error="Exceeds maximum queue size", since_progress=0), "busy", True),
        (Evidence(error="Too many requests [queue_full]", waited=10), "stalled", False),
        (Evidence(error="All requests must have the same beam width"), "waiting", False),
        (Evidence(error=DEAD, since_progress=0), "failed", False),
        (Evidence(waited=9), "waiting", False),
        (Evidence(waited=10, since_progress=10), "stalled", False),
    ],
)
def test_only_an_answer_or_recent_progress_is_healthy(evidence, state, healthy):
    verdict = health.judge(evidence, stall_timeout=10)
    assert (verdict.state, verdict.healthy) == (state, healthy)


def test_the_probe_has_the_deployments_beam_width_or_none():
    assert health.probe(TEXT) == {"text_input": "Hi", "max_tokens": 2}
    assert health.probe(replace(TEXT, beam_width=4))["beam_width"] == 4


def test_an_engine_with_work_is_probed_only_after_a_wait():
    assert health.should_probe(has_work=False, waited=0)
    assert not health.should_probe(has_work=True, waited=1)
    assert health.should_probe(has_work=True, waited=31)


def test_only_the_models_own_refusal_answers_a_ping():
    assert health.is_pong("max_tokens must be at least 1 [invalid_request]")
    assert not health.is_pong(DEAD)
