"""`experiment`: run the late-answers and planning experiments on real models."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from tracestore.cli.model_options import model_options, take_settings
from tracestore.cli.options import json_option
from tracestore.cli.output import line, note, print_json, progress, say
from tracestore.cli.plan import record_option, refuse_working_store, store_to_paste

if TYPE_CHECKING:
    from tracestore.experiments.runs import Experiment

_MOST_CASES = 10_000
_QUIET_S = 10


@click.group()
def experiment() -> None:
    """Test a real model on late answers, or on planning.

    Each takes any OpenAI-compatible endpoint, and exits 0 whatever the scores are.
    """


def _options(cases: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    options = (
        model_options,
        click.option("--out", metavar="FILE.html", help="Write the result as one offline page."),
        click.option(
            "--cases",
            type=click.IntRange(1, _MOST_CASES),
            default=cases,
            show_default=True,
            metavar="N",
            help="How many cases each model meets.",
        ),
        click.option(
            "--seed",
            type=click.IntRange(0, 2**32),
            default=0,
            show_default=True,
            metavar="S",
            help="What the cases are made from.",
        ),
        click.option(
            "--parallel",
            type=click.IntRange(1, 64),
            default=4,
            show_default=True,
            metavar="N",
            help="The most calls under way at once.",
        ),
        click.option("--dry-run", is_flag=True, help="Count the calls, and make none."),
        record_option,
        json_option,
    )

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


@experiment.command("late-answers")
@_options(cases=48)
def late_answers(seed: int, **options: Any) -> None:
    """Does a model act on an answer that a fill made stale?"""
    from tracestore.experiments.late_answers import LateAnswers

    _run(LateAnswers(seed), **options)


@experiment.command()
@_options(cases=108)
def planning(seed: int, **options: Any) -> None:
    """Does a model's research plan follow odds and costs?"""
    from tracestore.experiments.planning import Planning

    _run(Planning(seed), **options)


def _run(
    chosen: Experiment,
    models: list[str],
    out: str | None,
    cases: int,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    from tracestore.cli import experiment_text
    from tracestore.experiments.page import write_page
    from tracestore.experiments.runs import count_calls, run_experiment
    from tracestore.experiments.settings import ModelSettings
    from tracestore.replay.text.wording import counted

    if not models:
        raise click.UsageError("Name a model with --model NAME.")
    settings, record = ModelSettings(**take_settings(models, options)), options["record"]
    refuse_working_store(record)
    if out is not None:
        _require_page_path(out, record)
    if dry_run:
        ahead = list(count_calls(chosen, models, settings, cases))
        if as_json:
            print_json({"cases": cases, "calls": sum(one.calls for one in ahead), "models": ahead})
        else:
            experiment_text.calls_ahead(ahead, cases)
        return
    with _progress() as advance:
        result, sent = run_experiment(chosen, models, settings, cases, progress=advance, **options)
    cached = sum(one.calls.total for one in result.models) - sent
    note(f"{counted(sent, 'new call')}, and {counted(cached, 'reply', 'replies')} from the cache.")
    if out is not None:
        write_page(chosen, result, out)
    if as_json:
        print_json(result)
        return
    experiment_text.result(chosen, result)
    if record is not None:
        say()
        say(f"The episodes are kept as the agents whose names start with lab{result.run}:")
        line(f"  tracestore --db {store_to_paste(record)} agents")
    if out is not None:
        say()
        line(f"Wrote {out}")


def _require_page_path(out: str, record: str | None) -> None:
    """Refuse now, and not after the calls have been paid for."""
    path = os.path.realpath(out)
    if os.path.isdir(path) or not os.access(os.path.dirname(path), os.W_OK):
        raise click.BadParameter(
            "name a file in a folder that you can write to.", param_hint="--out"
        )
    is_store = record is not None and os.path.realpath(record) == path
    if os.path.isfile(path):
        with open(path, "rb") as file:
            is_store |= file.read(15) == b"SQLite format 3"
    if is_store:
        raise click.BadParameter(f"{out} is a store. Name another file.", param_hint="--out")


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. A run is long, so a log file gets a line now and then."""
    last = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_S:
            last = time.monotonic()
            note(f"Played {done:,} of {total:,} cases.")

    with progress("Playing cases") as bar:
        yield bar if sys.stderr.isatty() else log
