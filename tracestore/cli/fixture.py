"""`fixture extract` and `fixture run`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from tracestore.cli.options import (
    agent_option,
    json_option,
    open_executor,
    open_store,
    workers_options,
)
from tracestore.cli.output import line, note, print_json, print_table, progress, say

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tracestore.fixtures.extract import ExtractedFixture
    from tracestore.fixtures.run import FixtureResult
    from tracestore.replay.fixtures.scores import ArmPlay


@click.group()
def fixture() -> None:
    """Turn incidents into regression tests, and run them."""


@fixture.command()
@click.option("--out", required=True, metavar="DIR", help="The folder to write into.")
@agent_option
@click.option(
    "--redact",
    multiple=True,
    metavar="POINTER",
    help="Blank this value, such as /broker/api_key, and every copy of it. May be repeated.",
)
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
    """Write one fixture for each shape of incident.

    A fixture that you have edited is never written over.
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
            "No fixture was written, as there is no incident: a commit with an error finding that "
            "cites evidence or follows a request. `tracestore audit` lists the other findings."
        )


@fixture.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--handler",
    required=True,
    metavar="reference|recorded|MODULE:NAME",
    help="Correct behaviour, what the agent did, or your own step.",
)
@json_option
def run(paths: tuple[str, ...], handler: str, as_json: bool) -> None:
    """Play fixtures, or folders of them, on a virtual clock.

    Exit status 1 means that an arm failed.
    """
    from tracestore.fixtures.files import find_fixtures
    from tracestore.fixtures.run import resolve, run_fixture
    from tracestore.replay.text.wording import counted

    with redirect_stdout(sys.stderr):  # What a step prints is no result.
        files, step = find_fixtures(paths), resolve(handler)
        results = [run_fixture(file, step) for file in files]
    failed = sum(not result.passed for result in results)
    for result in results:
        for warning in result.warnings:
            note(f"Warning: {result.path}: {warning}")
    if as_json:
        _print_json(results)
    else:
        for result in results:
            _print_result(result)
        say(f"{counted(len(results), 'fixture')}: {len(results) - failed} passed, {failed} failed.")
    if failed:
        click.get_current_context().exit(1)


def _print_json(results: Sequence[ExtractedFixture | FixtureResult]) -> None:
    from dataclasses import asdict

    print_json([asdict(result) | {"path": str(result.path)} for result in results])


def _print_result(result: FixtureResult) -> None:
    line(f"{'PASS' if result.passed else 'FAIL'} {result.path}")
    # Of an arm's plays, the first that failed speaks for it; or else the last.
    plays = {
        name: next((play for play in arm.plays if not play.passed), arm.plays[-1])
        for name, arm in result.arms.items()
    }
    columns = [_column(play) for play in plays.values()]
    rows = [[f"  {label}", *(column[label] for column in columns)] for label in columns[0]]
    print_table(["", *plays], rows)
    for name, reason in result.left_out.items():
        say(f"{name} is left out: {reason}.", indent=2, hang=2)
    told: set[str] = set()
    for name, play in plays.items():
        if play.failures and not told:
            say(f"How {name} went, {play.mode}:", indent=2)
            for text in play.story:
                say(text, indent=2, hang=12)
        for code, message in play.failures.items():
            if message not in told:
                say(f"{name}, {play.mode}: {code}", indent=2, style="red")
                for text in message.splitlines():
                    say(text, indent=4)
            told.add(message)
    say()


def _column(play: ArmPlay) -> dict[str, str]:
    def spelt(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    scores, answers = play.scores, {None: "-", True: "yes", False: "NO"}
    return {
        "verdict": "pass" if play.passed else "FAIL",
        "eligible claims admitted": spelt(scores.eligible_admitted, "{:.0%}"),
        "claims given a disposition": spelt(scores.explicit_dispositions, "{:.0%}"),
        "obsolete claims used": str(scores.obsolete_used),
        "support counted twice": str(scores.counted_twice),
        "unanswered taken as resolved": str(scores.unanswered_as_resolved),
        "action rebound": answers[scores.rebound],
        "action within limits": answers[scores.within_limits],
        "recovery latency": spelt(scores.recovery_seconds, "{:g} s"),
    }
