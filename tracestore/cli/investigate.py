"""`agents`, `timeline`, `show` and `why`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

import click

from tracestore.cli.audit import print_finding
from tracestore.cli.options import (
    json_option,
    open_executor,
    open_store,
    window_options,
    workers_options,
)
from tracestore.cli.output import clock, print_json, print_table, progress, say
from tracestore.cli.states import print_admission, print_claim

if TYPE_CHECKING:
    from datetime import tzinfo

    from tracestore.replay.explain.timeline import Event
    from tracestore.replay.explain.why import ValueChange

_MARGIN = len("00:00:00.000  validation ")
_MOST_CHANGES, _MOST_FAULTY, _MOST_SENTENCES = 20, 10, 40


@click.command()
@workers_options
@json_option
def agents(jobs: int | None, scheduler: str | None, as_json: bool) -> None:
    """List the agents, those with most error findings first."""
    with progress("Reading agents") as advance:
        found = open_store().agents(executor=open_executor(jobs, scheduler), progress=advance)
    if as_json:
        print_json(found)
    elif found:
        rows = (
            (
                one.agent,
                clock(one.first_at),
                clock(one.last_at),
                f"{one.records:,}",
                f"{one.errors:,}",
            )
            for one in found
        )
        print_table(
            ["agent", "first", "last", "records", "errors"], rows, right=["records", "errors"]
        )
    else:
        say("The log holds no records.")


@click.command()
@click.argument("agent")
@window_options
@click.option("--around", metavar="ID", help="Only what is linked to this record, and near it.")
@json_option
def timeline(
    agent: str,
    since: str | None,
    until: str | None,
    timezone: tzinfo | None,
    around: str | None,
    as_json: bool,
) -> None:
    """Tell what happened to an agent, in order."""
    from tracestore.replay.values.times import window

    start, end = window(since, until, timezone, "--")
    with progress("Replaying"):
        events = open_store().timeline(agent, since=start, until=end, around=around)
    if as_json:
        print_json(list(events))
    elif not _print_events(events):
        say(
            f"Agent {agent} has no records between those times. `tracestore agents` gives its span."
        )


def _print_events(events: Iterable[Event]) -> int:
    """Prints them under their dates, and returns how many there were."""
    day, count = None, 0
    for event in events:
        count += 1
        if event.at.date() != day:
            day = event.at.date()
            say(f"{day}, UTC", style="dim")
        time = event.at.time().isoformat("milliseconds") + ("~" if event.at_inferred else " ")
        name = f"{event.id}: " if event.records == 1 else ""
        say(f"{time} {event.kind:<10} {name}{event.summary}", hang=_MARGIN)
        for severity, style in (("error", "red"), ("warning", "yellow"), ("info", "dim")):
            if codes := [one.code for one in event.findings if one.severity == severity]:
                say(f"! {severity}: {', '.join(codes)}", indent=_MARGIN, hang=2, style=style)
    return count


@click.command()
@click.argument("agent")
@click.argument("id")
@json_option
def show(agent: str, id: str, as_json: bool) -> None:
    """Show a record or decision with everything linked to it."""
    from tracestore.replay.records.parsing import data_of
    from tracestore.replay.text.wording import shown

    with progress("Replaying"):
        dossier = open_store().show(agent, id)
    if as_json:
        print_json(dossier)
        return
    record = dossier.record
    say(f"{record.kind} {record.id} of {agent}, at log position {dossier.seq:,}", style="bold")
    for name, value in data_of(record).items():
        if name not in ("kind", "agent", "id"):
            say(f"{name}: {shown(value, 400)}", indent=2, hang=2)
    say()
    _print_events(dossier.linked)
    for admission in dossier.admissions:
        say()
        print_admission(admission)
    source = None
    for cited in dossier.citations:
        if (cited.commit_id, cited.response_id) != source:
            source = cited.commit_id, cited.response_id
            say()
            say(f"{cited.response_id}, as it stood at {cited.commit_id}", hang=4, style="bold")
        print_claim(cited.claim, f"used as {cited.role}")
    if findings := [finding for event in dossier.linked for finding in event.findings]:
        say()
        say("Findings", style="bold")
        for finding in findings:
            print_finding(finding)


@click.command()
@click.argument("agent")
@click.argument("pointer")
@window_options
@click.option("--all", "show_all", is_flag=True, help="Print every change, however many there are.")
@json_option
def why(
    agent: str,
    pointer: str,
    since: str | None,
    until: str | None,
    timezone: tzinfo | None,
    show_all: bool,
    as_json: bool,
) -> None:
    """Trace each change of a value back to its evidence.

    POINTER is a JSON Pointer into the state, such as /portfolio/ACME. Of many changes, it prints
    the latest, and the latest before those that have an error.
    """
    from tracestore.replay.text.wording import shown
    from tracestore.replay.values.times import window

    start, end = window(since, until, timezone, "--")
    with progress("Replaying"):
        changes = open_store().why(agent, pointer, since=start, until=end)
    if as_json:
        print_json(changes)
        return
    if not changes:
        say(f"{pointer or 'The state'} did not change between those times.")
    told = range(len(changes)) if show_all else _most_telling(changes)
    for before, index in pairwise([-1, *told]):
        if left_out := index - before - 1:
            say(f"... {left_out:,} not shown", style="dim")
        change = changes[index]
        step = f"{shown(change.before)} -> {shown(change.after)}"
        say(
            f"version {change.version} ({change.record_id}), {clock(change.at)}: {step}",
            hang=2,
            style="bold",
        )
        sentences = change.explanation[: None if show_all else _MOST_SENTENCES]
        for sentence in sentences:
            say(sentence, indent=2, hang=2)
        if more := len(change.explanation) - len(sentences):
            say(f"... and {more:,} more (--all prints them)", indent=2, style="dim")
        for finding in change.findings:
            print_finding(finding, whole=show_all)
    if len(told) < len(changes):
        say()
        say(
            f"{len(told):,} of {len(changes):,} changes are shown. Narrow it with --since and "
            "--until, or pass --all."
        )


def _most_telling(changes: list[ValueChange]) -> list[int]:
    """The indexes of the latest changes, and of the latest before those that have an error."""
    latest = max(len(changes) - _MOST_CHANGES, 0)
    faulty = [
        index
        for index in range(latest)
        if any(finding.severity == "error" for finding in changes[index].findings)
    ]
    return [*faulty[-_MOST_FAULTY:], *range(latest, len(changes))]
