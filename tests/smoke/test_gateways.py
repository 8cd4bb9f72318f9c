"""Rate limits, and gateways that answer in the server's place."""

import email.utils
import itertools
import time

import pytest

from tests.smoke import proxies
from tests.smoke.fault_server import failures, told


def turning_away(status, when, retry_after=None):
    def intercept(handler):
        if not when():
            return proxies.PASS_ON
        headers = [("Retry-After", retry_after())] if retry_after else []
        return handler.reply(status, b"slow down", "text/plain", headers)

    return intercept


@pytest.mark.parametrize("status", [429, 503])
def test_a_request_that_is_turned_away_is_sent_again(fault_server, status):
    count = itertools.count()
    intercept = turning_away(status, lambda: next(count) % 3 == 0)
    with proxies.gateway(fault_server.server.http, intercept=intercept) as url:
        records = fault_server.smoke("ensemble", url=url, only=["concurrency", "stream"])
    assert {record["status"] for record in records.values()} == {"pass"}
    assert "answered when sent again" in records["concurrency"]["message"]


@pytest.mark.parametrize(
    "retry_after", [lambda: "1", lambda: email.utils.formatdate(time.time() + 2, usegmt=True)]
)
def test_retry_after_is_obeyed(fault_server, retry_after):
    times = []

    def first():
        times.append(time.monotonic())
        return len(times) == 1

    with proxies.gateway(
        fault_server.server.http, intercept=turning_away(429, first, retry_after)
    ) as url:
        assert failures(fault_server.smoke("ensemble", url=url, only=["blank"])) == {}
    assert times[1] - times[0] >= 0.9


@pytest.mark.parametrize(
    ("status", "says"),
    [
        (429, "turned away with HTTP 429 and Retry-After 3600"),
        (503, "turned away with HTTP 503"),
        (502, "the gateway answered with HTTP 502"),
        (504, "the gateway answered with HTTP 504"),
    ],
)
def test_a_lasting_refusal_at_the_gate_fails_and_is_not_called_a_crash(fault_server, status, says):
    count = itertools.count()
    intercept = turning_away(status, lambda: next(count) > 6, lambda: "3600")
    with proxies.gateway(fault_server.server.http, intercept=intercept) as url:
        records = fault_server.smoke("ensemble", url=url, only=["stream", "cache-reuse"])
    assert set(failures(records)) == {"stream", "alive"}
    for probe in failures(records):
        assert says in told(records[probe])
        assert not any(word in told(records[probe]) for word in ("crash", "stopped", "hang"))


def test_a_queue_that_stays_full_under_concurrency_warns(fault_server):
    count = itertools.count()
    # The first five requests go one by one.
    intercept = turning_away(429, lambda: next(count) in (6, 7), lambda: "3600")
    with proxies.gateway(fault_server.server.http, intercept=intercept) as url:
        records = fault_server.smoke("ensemble", url=url, only=["concurrency"])
    assert failures(records) == {}
    assert records["concurrency"]["message"] == "2 of 4 requests at once are turned away"
