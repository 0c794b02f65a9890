"""`demo`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from tracestore.cli.options import json_option
from tracestore.cli.output import line, print_json, say

if TYPE_CHECKING:
    from tracestore.demo.tour import Chapter, Tour


@click.command()
@click.option(
    "--out",
    default="tracestore-demo",
    show_default=True,
    metavar="DIR",
    help="Where to leave the store, the fixtures and the example agent.",
)
@json_option
def demo(out: str, as_json: bool) -> None:
    """See a stale answer cause a bad trade, and become a test.

    It makes a store of its own, whatever --db and TRACESTORE_DB say.
    """
    from pathlib import Path

    from tracestore.demo.tour import run_demo

    tour = run_demo(Path(out))
    if as_json:
        print_json(tour)
        return
    loop = tour.tool_loop
    say("1. A model in a tool loop, just now. A fill landed while it thought.", style="bold")
    say(loop.cause, indent=2, hang=2)
    gated = f"with enforce that is not sent; it reads again, and buys {loop.sent_with_enforce[0]}"
    say(f"-> {gated}", indent=4, hang=3, style="cyan")
    say()
    say("2. Sample traces and a live agent. Each incident became a fixture.", style="bold")
    for episode in tour.samples:
        _print_episode(episode)
    _print_episode(tour.live)
    say("The fix: check d.admit(answer).usable, and d.rebind() before acting.", indent=4)
    say()
    say("3. Your turn.", style="bold")
    _print_commands(out, tour)


def _print_episode(episode: Chapter) -> None:
    title = f"{episode.name.replace('_', ' ').capitalize()}: "
    say(title + (episode.cause or f"{episode.agent} has no incident."), indent=2, hang=2)
    verdicts = [
        f"{handler} FAILS ({', '.join(arms)})" if arms else f"{handler} passes every arm"
        for handler, arms in episode.failed_arms.items()
    ]
    if verdicts:
        say(f"-> {'; '.join(verdicts)}", indent=4, hang=3, style="cyan")


def _print_commands(out: str, tour: Tour) -> None:
    import os
    import shlex
    import shutil
    import sys
    from pathlib import Path

    scripts = Path(sys.executable).parent
    if shutil.which("tracestore") is None and shutil.which("tracestore", path=scripts):
        line(f'  export PATH={shlex.quote(str(scripts))}:"$PATH"')
    folder = f"./{out}" if out.startswith("-") else out
    line(
        f"  cd {shlex.quote(folder)}" + " && unset TRACESTORE_DB" * ("TRACESTORE_DB" in os.environ)
    )
    line("  tracestore audit")
    line(f"  tracestore timeline {tour.samples[0].agent}")
    line(f"  tracestore report {tour.samples[0].agent} --out report.html")
    line("  tracestore fixture run fixtures/live --handler agent:naive")
    line("  tracestore fixture run fixtures/live --handler agent:fixed")
