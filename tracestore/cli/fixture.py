"""`fixture extract`, `fixture run` and `fixture list`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tracestore.cli.options import (
    agent_option,
    json_option,
    open_executor,
    open_store,
    workers_options,
)
from tracestore.cli.output import line, note, print_json, progress, say

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracestore.fixtures.extract import ExtractedFixture
    from tracestore.fixtures.registry import ListedFixture
    from tracestore.fixtures.results import FixtureResult

_Command = TypeVar("_Command", bound=Callable[..., Any])

REALLY_RUNS = "No recorded tool is called. All other code in the step really runs."

redact_option = click.option(
    "--redact",
    multiple=True,
    metavar="POINTER",
    help="Blank this value, such as /broker/api_key, and every copy of it. May be repeated.",
)


@click.group()
def fixture() -> None:
    """Turn incidents into regression tests, and run them."""


@fixture.command()
@click.option("--out", required=True, metavar="DIR", help="The folder to write into.")
@agent_option
@redact_option
@workers_options
@json_option
def extract(
    out: str,
    agent: str | None,
    redact: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Save the incidents as regression tests.

    Incidents that show the same fault share one fixture. One that you have edited is never
    written over.
    """
    import shlex

    from tracestore.replay.text.wording import counted, listed

    with progress("Looking for incidents") as advance:
        results = open_store().extract_fixtures(
            out,
            agent=agent,
            redact=redact,
            executor=open_executor(jobs, scheduler),
            progress=advance,
        )
    for result in results:
        if not as_json:
            line(f"{result.status} {result.path}")
            first = f"{counted(result.count, 'incident')}, first {result.agent} {result.commit_id}"
            say(f"{first}: {listed(result.errors, None)}", indent=2)
        for warning in result.warnings:
            note(f"Warning: {result.path.name}: {warning}")
    if as_json:
        _print_json(results)
    elif results:
        note(f"Next: tracestore fixture run {shlex.quote(out)} --handler MODULE:NAME")
    else:
        say(
            "No fixture was written, as there is no incident: a commit that was refused or has an "
            "error finding, and that had evidence or orders to mind. "
            "`tracestore audit` lists the other findings."
        )


def setup_options(command: _Command) -> _Command:
    """The options that say how the user's step is played."""
    stubs = "A dict of functions that answer the calls which a fixture cannot."
    options = [
        click.option("--stubs", metavar="MODULE:NAME", help=stubs),
        click.option("--enforce", is_flag=True, help="Let the step's recorder refuse bad orders."),
        click.option("--desk", metavar="FILE", help="A desk file in place of the recorded desk."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@fixture.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--handler",
    required=True,
    metavar="reference|recorded|MODULE:NAME",
    help="What to test: correct behaviour, what the agent did, or your own step or agent.",
)
@setup_options
@click.option("--live-model", is_flag=True, help="Call the model, in place of its recording.")
@click.option(
    "--trials", type=int, default=1, metavar="N", help="Play N times, and give the pass rate."
)
@json_option
def run(paths: tuple[str, ...], handler: str, as_json: bool, **options: Any) -> None:
    """Play fixtures, or folders of them, on a virtual clock.

    No tool that goes through the recorder or an adapter is called. All other code in your step
    really runs. Exit status 1 means that an arm failed, or that no fixture could be judged.
    """
    from tracestore.cli.fixture_text import print_result, print_total
    from tracestore.fixtures.files import find_fixtures
    from tracestore.fixtures.play_setup import Setup
    from tracestore.fixtures.run import resolve, run_with

    with redirect_stdout(sys.stderr):  # What a step prints is no result.
        files, step, setup = find_fixtures(paths), resolve(handler), Setup.checked(**options)
        if not isinstance(step, str) and not as_json:
            note(REALLY_RUNS)
        results = [run_with(file, step, setup) for file in files]
    for result in results:
        for warning in result.warnings:
            note(f"Warning: {result.path}: {warning}")
    if as_json:
        _print_json(results)
    else:
        for result in results:
            print_result(result)
        print_total(results)
    verdicts = {result.verdict for result in results}
    if "fail" in verdicts or "pass" not in verdicts:
        click.get_current_context().exit(1)


@fixture.command("list")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@json_option
def list_(paths: tuple[str, ...], as_json: bool) -> None:
    """Say what each fixture is about, and what it holds."""
    from tracestore.cli.fixture_text import print_listed
    from tracestore.fixtures.registry import list_fixtures

    (_print_json if as_json else print_listed)(list_fixtures(*paths))


def _print_json(results: Sequence[ExtractedFixture | FixtureResult | ListedFixture]) -> None:
    from dataclasses import asdict

    print_json([asdict(result) | {"path": str(result.path)} for result in results])
