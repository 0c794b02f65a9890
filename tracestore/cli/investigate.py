"""`agents`, `timeline`, `show` and `why`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

import click

from tracestore.cli.audit import print_finding, time_of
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

_MOST_CHANGES, _MOST_FAULTY, _MOST_SENTENCES = 20, 10, 40


@click.command()
@workers_options
@json_option
def agents(jobs: int | None, scheduler: str | None, as_json: bool) -> None:
    """List the agents, those with most error findings first."""
    from tracestore.reading.made_up_times import NO_TIME, real_span
    from tracestore.store import log_of

    with progress("Reading agents") as advance:
        found = open_store().agents(executor=open_executor(jobs, scheduler), progress=advance)
    if as_json:
        print_json(found)
    elif found:
        log = log_of(open_store())
        spans = (real_span(log, one.agent, one.first_at, one.last_at) for one in found)
        rows = (
            (
                one.agent,
                *(clock(time) if time else NO_TIME for time in span),
                f"{one.records:,}",
                f"{one.errors:,}",
            )
            for one, span in zip(found, spans, strict=True)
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
    from tracestore.reading.made_up_times import MADE_UP_BEFORE, NO_TIME

    day, count = None, 0
    for event in events:
        count += 1
        made_up = event.at_inferred and event.at < MADE_UP_BEFORE
        if (heading := NO_TIME if made_up else f"{event.at.date()}, UTC") != day:
            say(day := heading, style="dim")
        time = event.at.time().isoformat("milliseconds") + ("~" if event.at_inferred else " ")
        name = f"{event.id}: " if event.records == 1 else ""
        start = f"{event.kind:<10} " if made_up else f"{time} {event.kind:<10} "
        say(f"{start}{name}{event.summary}", hang=len(start))
        for severity, style in (("error", "red"), ("warning", "yellow"), ("info", "dim")):
            if codes := [one.code for one in event.findings if one.severity == severity]:
                say(f"! {severity}: {', '.join(codes)}", indent=len(start), hang=2, style=style)
    return count


@click.command()
@click.argument("agent")
@click.argument("id")
@json_option
def show(agent: str, id: str, as_json: bool) -> None:
    """Show a record or decision with everything linked to it."""
    from tracestore.reading.made_up_times import MADE_UP_BEFORE, NO_TIME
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
        if name == "at" and record.at_inferred and record.at < MADE_UP_BEFORE:
            say(f"at: {NO_TIME}", indent=2)
        elif name not in ("kind", "agent", "id"):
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

    POINTER is a JSON Pointer into the state, such as /portfolio/ACME. If there are many changes,
    it prints the latest ones, and also some earlier ones that have an error.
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
        when = time_of(agent, change.record_id, change.at)
        say(
            f"version {change.version} ({change.record_id}), {when}: {step}",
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
