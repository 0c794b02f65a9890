"""`watch`."""

from __future__ import annotations

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracestore.cli.options import POSITION, open_log
from tracestore.cli.output import json_bytes, line, note, say

if TYPE_CHECKING:
    from tracestore.watching.place import Alert


@click.command()
@click.option(
    "--webhook",
    envvar="TRACESTORE_WEBHOOK",
    metavar="URL",
    help="Also post each alert here, in a form that Slack accepts. Default: TRACESTORE_WEBHOOK.",
)
@click.option("--base-url", metavar="URL", help="Link to each incident on the `serve` at this URL.")
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Keep the position and any unposted alerts in this file, to go on after a restart.",
)
@click.option(
    "--after",
    type=POSITION,
    metavar="SEQ",
    help="Start at this log position and not at the head, unless --state holds one.",
)
@click.option(
    "--grace",
    type=float,
    default=5,
    metavar="SECONDS",
    help="How long to wait for an answer or a fill before calling it missing. Default: 5.",
)
@click.option("--jsonl", is_flag=True, help="Print each alert as one line of JSON.")
def watch(
    webhook: str | None,
    base_url: str | None,
    state: Path | None,
    after: int | None,
    grace: float,
    jsonl: bool,
) -> None:
    """Follow the log, and tell of each new incident.

    It also says when later records withdraw one. It runs until Ctrl-C or SIGTERM.
    """
    from tracestore.watching.service import Service
    from tracestore.watching.slack import page_of, title
    from tracestore.watching.webhook import checked_url

    url = None if webhook is None else checked_url(webhook, "--webhook")
    pages = None if base_url is None else checked_url(base_url, "--base-url")

    def tell(alert: Alert) -> None:
        if jsonl:
            click.echo(json_bytes(alert))
            return
        say(title(alert), hang=2, style="bold")
        say(alert.cause, indent=2)
        if pages:
            line(f"  {page_of(alert, pages)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Service(open_log(), state, tell, note).run(after, grace, url, pages)
