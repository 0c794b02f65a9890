"""`report` and `serve`."""

import os

import click

from tracestore.cli import options, output

_SERVE_NEEDS = ("starlette", "uvicorn", "opentelemetry", "google")


@click.command()
@click.argument("agent")
@click.option("--out", required=True, metavar="FILE.html", help="The page to write.")
@click.option("--around", metavar="ID", help="Only the incident of this record or decision.")
@options.json_option
def report(agent: str, out: str, around: str | None, as_json: bool) -> None:
    """Write one self-contained page on an agent's incidents."""
    path = options.open_store().report(agent, out, around=around)
    if as_json:
        output.print_json({"path": str(path)})
    else:
        output.line(f"Wrote {path}")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=4318,
    show_default=True,
    metavar="P",
    help="The port to listen on. 0 picks a free one.",
)
@click.option(
    "--token",
    envvar="TRACESTORE_TOKEN",
    help="The secret that every request must present. It is required for any host but loopback. "
    "Default: TRACESTORE_TOKEN, "
    "which other users of the machine cannot see.",
)
@options.json_option
def serve(host: str, port: int, token: str | None, as_json: bool) -> None:
    """Show a live store in the browser, and take OpenTelemetry spans."""
    from tracestore.replay.errors import TracestoreError

    def ready(url: str) -> None:
        if as_json:
            output.print_json({"url": url})
        else:
            output.line(url)
        output.note(f"Pages are at that address, and OTLP at {url}/v1/traces. Ctrl-C stops.")

    try:
        from tracestore.web import server
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _SERVE_NEEDS:
            raise
        raise TracestoreError(
            "serve needs more packages. Install tracestore with the extra `serve`, or run: "
            "pip install starlette uvicorn opentelemetry-proto"
        ) from None
    if token is None:  # click takes an empty variable for one that is not set.
        token = os.environ.get("TRACESTORE_TOKEN")
    server.serve(options.store_target(), host=host, port=port, token=token, ready=ready)
