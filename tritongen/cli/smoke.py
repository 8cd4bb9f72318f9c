"""`tritongen smoke`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from tritongen.results import as_json, is_ok, printable

_FILE = click.Path(dir_okay=False, path_type=Path)
_DAY = 86_400


@click.command(short_help="Send requests to a server, and judge its answers.")
@click.option("--url", metavar="URL", help="A running server: localhost:8000, https://host/prefix.")
@click.option(
    "--launch",
    type=click.Path(path_type=Path),
    metavar="REPO",
    help="Start Triton on this repository, test it with --stress, and stop it.",
)
@click.option("--rehearse", is_flag=True, help="With --launch: use the rehearsal backend.")
@click.option("--weights", metavar="ID|DIR", help="With --rehearse: the weights to run.")
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Default: every entry model."
)
@click.option(
    "--protocol",
    type=click.Choice(["http", "grpc", "openai"]),
    help="Default: http, or openai for a URL that ends in /v1 and is no Triton.",
)
@click.option(
    "--wait",
    type=click.FloatRange(0, _DAY),
    default=0,
    metavar="S",
    help="Wait this long for the server and its models to be ready.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, _DAY, min_open=True),
    default=60,
    show_default=True,
    metavar="S",
    help="A request that takes longer has hung.",
)
@click.option(
    "-H",
    "--header",
    "headers",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Sent with every request. The value never reaches a report.",
)
@click.option(
    "--cacert",
    type=_FILE,
    envvar=["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"],
    help="The certificate authorities to trust for TLS.",
)
@click.option("--stress", is_flag=True, help="Add probes that could disturb a server in use.")
@click.option(
    "--beam-width",
    type=click.IntRange(1),
    metavar="N",
    help="The beam width that the server's other clients use. Default: the one that it serves.",
)
@click.option("--only", multiple=True, metavar="PROBE", help="Run only these probes.")
@click.option("--skip", multiple=True, metavar="PROBE", help="Leave these probes out.")
@click.option(
    "--accept",
    multiple=True,
    metavar="'PROBE: TEXT'",
    help="Do not fail on a known finding of this probe that holds this text.",
)
@click.option(
    "--hf-model",
    metavar="ID|DIR",
    help="Compare token counts with this model's own tokenizer and chat template.",
)
@click.option("--prompt", "prompts", multiple=True, metavar="TEXT", help="Add a prompt.")
@click.option("--audio", multiple=True, type=_FILE, help="Add a clip.")
@click.option(
    "--bundled-clips/--no-bundled-clips",
    default=True,
    help="Leave the English clips out for a model that knows no English.",
)
@click.option("--cases", type=_FILE, help="Your own requests and expectations, in YAML or JSON.")
@click.option("--save-baseline", type=_FILE, help="Record a trusted server's answers.")
@click.option("--baseline", type=_FILE, help="Compare with recorded answers.")
@click.option(
    "--min-agreement",
    type=click.FloatRange(0, 1),
    metavar="FRACTION",
    help="With --baseline: fail below this. Default: warn below 0.85, and fail below 0.75.",
)
@click.option("--server-log", type=_FILE, help="Explain a failure from this log.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("--junit", type=_FILE, help="Also write JUnit XML to this file.")
@click.option("--report", "markdown", type=_FILE, help="Also write Markdown to this file.")
def smoke(form: str, junit: Path | None, markdown: Path | None, **given: Any) -> None:
    """Send requests to a Triton or OpenAI server, and judge its answers.

    Every failure shows the request, the reply, the likely cause and a curl command. Options that
    take a name, a prompt, a clip or a header can be repeated.
    """
    from tritongen.documents import write_bytes
    from tritongen.smoke import report, run
    from tritongen.smoke.markdown import as_markdown
    from tritongen.smoke.options import SmokeOptions

    options = SmokeOptions(**given)
    run.refuse_unwritable(junit)
    run.refuse_unwritable(markdown)
    with _progress() as progress:
        outcome = run.run(options, progress)
    records, strict = outcome.records, options.strict
    if markdown:
        write_bytes(markdown, as_markdown(outcome, strict))
    if junit:
        write_bytes(junit, report.as_junit(records, strict))
    if form == "json":
        click.echo(as_json(records, strict, run=outcome.run))
    else:
        report.write_text(records, strict, sys.stdout)
    sys.exit(0 if is_ok((record["status"] for record in records), strict) else 1)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda step: click.echo(printable(step), err=True)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(printable(step)))
