"""`explore`."""

import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import click

from tracestore.cli.fixture import REALLY_RUNS, redact_option, setup_options
from tracestore.cli.options import agent_option, json_option, open_store
from tracestore.cli.output import line, note, print_json, progress, say


@click.command()
@click.option("--handler", required=True, metavar="MODULE:NAME", help="Your own step or agent.")
@click.option("--out", required=True, metavar="DIR", help="The folder for the failures' fixtures.")
@agent_option
@click.option(
    "--budget",
    default=500,
    show_default=True,
    metavar="N",
    help="The most pairs of disturbances to try on each decision.",
)
@click.option("--seed", default=0, metavar="N", help="The seed that chooses the pairs.")
@setup_options
@redact_option
@json_option
def explore(handler: str, out: str, as_json: bool, **options: Any) -> None:
    """Find a race before it happens, by disturbing healthy decisions.

    No tool that goes through the recorder or an adapter is called. All other code in your step
    really runs. Exit status 1 means that a failure was found.
    """
    from tracestore.replay.text.wording import counted, listed

    if not as_json:
        note(REALLY_RUNS)
    with redirect_stdout(sys.stderr), progress("Looking for healthy decisions") as advance:
        result = open_store().explore(out, handler, progress=advance, **options)
    for warning in result.warnings:
        note(f"Warning: {warning}")
    if as_json:
        failures = [asdict(one) | {"path": str(one.path)} for one in result.failures]
        print_json(asdict(result) | {"failures": failures})
    else:
        for failure in result.failures:
            line(f"FAIL {failure.path}")
            say(f"If {listed(failure.disturbances, None)}: {listed(failure.codes, None)}", indent=2)
        tried = counted(result.schedules, "schedule")
        found = counted(len(result.failures), "failure")
        say(f"Tried {tried} on {counted(result.decisions, 'decision')}: {found}.")
        if result.cannot_tell:
            say(f"In {result.cannot_tell}, the step lacked an answer. `--stubs` can give those.")
        if result.failures:
            note(
                f"Next: tracestore fixture run {shlex.quote(out)} --handler {shlex.quote(handler)}"
            )
    if result.failures:
        click.get_current_context().exit(1)
