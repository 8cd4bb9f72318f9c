"""Why a request got no answer, in words."""

from collections.abc import Iterable

from tritongen.check import logs
from tritongen.check.findings import Finding
from tritongen.smoke.clients.exchanges import Exchange, RequestFailure
from tritongen.smoke.excerpts import shorten
from tritongen.smoke.servers import TRITON, on
from tritongen.smoke.verdicts import ProbeVerdict, failed

READ_THE_LOG = "The server's log may say why." + on(TRITON, "pass it with --server-log.")
_BY_KIND = {
    "refused": f"The model refused or failed a valid request. {READ_THE_LOG}",
    "unreachable": f"It takes no connections now, so it has stopped or crashed. {READ_THE_LOG}",
    "dropped": f"The server or a proxy hung up before the reply was whole. {READ_THE_LOG}",
    "hung": "The engine hangs, or the reply never ends. If it is only slow, raise --timeout.",
    "garbled": "The model's output is out of control, or something else answered.",
    "busy": "A rate limit, a full queue or a service that is unavailable turned the request away, "
    "for longer than --timeout allows. Raise that, or try when there is less traffic.",
    "gateway": "This is the gateway's word, not the model's: it could not reach the server, or "
    "gave up waiting for it. Look at the gateway's log and its timeouts.",
}


def summary(failure: RequestFailure) -> str:
    text = shorten(" ".join(failure.text.split()), 240)
    status = f" with HTTP {failure.status}" if failure.status else ""
    if failure.kind == "busy":
        wait = f" and Retry-After {failure.retry_after:.0f}" if failure.retry_after else ""
        return f"turned away{status}{wait}: {text}"
    if failure.kind == "gateway":
        return f"the gateway answered{status}: {text}"
    if failure.kind != "refused":
        return text
    return f"error under HTTP {failure.status}: {text}" if failure.status else f"error: {text}"


def in_words(findings: Iterable[Finding]) -> str:
    return "\n".join(f"[{found.rule}] {found.message} Fix: {found.fix}" for found in findings)


def known(error: str) -> str:
    """What `check`'s log rules make of an error text, if anything."""
    return in_words(logs.known_causes(error))


def request_failed(exchange: Exchange, what: str = "") -> ProbeVerdict:
    """The failure for a request that deserved an answer."""
    failure = exchange.failure
    assert failure
    if exchange.responses:
        what = f"{what}after {len(exchange.responses):,} responses, "
    cause = _access(failure) or _BY_KIND[failure.kind]
    if failure.kind not in ("busy", "gateway"):
        cause = known(failure.text) or cause
    return failed(what + summary(failure), cause, exchange)


def of_no_server(failure: RequestFailure, wrong_server: str) -> str:
    if "certificate" in failure.text.lower():
        return "The server's certificate is not trusted: name its authority with --cacert."
    if failure.kind == "unreachable":
        return (
            "Nothing of this protocol listens there. Triton's ports are usually 8000 for HTTP and "
            "8001 for gRPC, and /v1 is on the --openai-port of `tritongen serve` or `stack`. For a "
            "server that is still starting, use --wait."
        )
    if failure.kind in ("busy", "gateway"):
        return _BY_KIND[failure.kind]
    return _access(failure) or wrong_server


def _access(failure: RequestFailure) -> str:
    if failure.status in (401, 403):
        return (
            "Access was denied: pass credentials with -H, as in -H 'Authorization: Bearer KEY'. "
            "If the key may not list models, name one with --model."
        )
    if failure.status and 300 <= failure.status < 400:
        return "Redirects are not followed, as they would pass -H values on. Give the final URL."
    return ""
