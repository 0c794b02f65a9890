"""`audit`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from tracestore.cli.options import (
    agent_option,
    fail_check,
    json_option,
    known_at_option,
    open_executor,
    open_store,
    window_options,
    workers_options,
)
from tracestore.cli.output import clock, print_json, progress, say

if TYPE_CHECKING:
    from datetime import datetime

    from tracestore.reading.audit_report import AuditReport
    from tracestore.replay.rules.findings import Finding, Unchecked

_MOST_INCIDENTS = 20
_MOST_OF_A_KIND = 5
_MOST_CHARACTERS = 1000

_COLOURS = {"error": "red", "warning": "yellow", "info": "dim"}


@click.command()
@agent_option
@known_at_option
@window_options
@click.option(
    "--severity",
    type=click.Choice(["error", "warning", "info"], case_sensitive=False),
    default="info",
    help="Leave out findings that are milder than this.",
)
@click.option("--code", "codes", multiple=True, metavar="CODE", help="Only these findings.")
@click.option("--all", "show_all", is_flag=True, help="Print everything, however much there is.")
@workers_options
@json_option
def audit(show_all: bool, as_json: bool, **options: Any) -> None:
    """Find what went wrong, worst first.

    It also says what it could not check. Exit status 1 means that it lists an error finding.
    """
    from tracestore.replay.values.times import window

    since, until = window(options["since"], options["until"], options["timezone"], "--")
    with progress("Auditing agents") as advance:
        report = open_store().audit(
            options["agent"],
            known_at=options["known_at"],
            since=since,
            until=until,
            severity=options["severity"],
            codes=[code.strip().lower() for some in options["codes"] for code in some.split(",")],
            executor=open_executor(options["jobs"], options["scheduler"]),
            progress=advance,
        )
    if any(finding.severity == "error" for finding in report.findings):
        fail_check()
    if as_json:
        print_json(report)
    else:
        _print_incidents(report, show_all)
        _print_others([one for one in report.findings if one.incident is None], show_all)
        _print_unchecked(report.unchecked, show_all)
        narrowed = since or until or options["codes"]
        _print_totals(report, bool(narrowed) or options["severity"] != "info")


def time_of(agent: str, id: str, at: datetime) -> str:
    """A record's time, unless an importer made it up."""
    from tracestore.reading.made_up_times import NO_TIME, is_made_up
    from tracestore.store import log_of

    return NO_TIME if is_made_up(log_of(open_store()), agent, id, at) else clock(at)


def print_finding(
    finding: Finding, *, indent: int = 2, whole: bool = False, where: str = ""
) -> None:
    title = f"{finding.severity} {finding.code} on {finding.record_id}{where}"
    say(title, indent=indent, hang=2, style=_COLOURS[finding.severity])
    text = finding.message
    if len(text) > _MOST_CHARACTERS and not whole:
        text = f"{text[:_MOST_CHARACTERS]}... ({len(text):,} characters; --json has them all)"
    say(text, indent=indent + 2)


def _print_incidents(report: AuditReport, show_all: bool) -> None:
    from tracestore.replay.text.wording import EXECUTIONS

    members: dict[tuple[str, str | None], list[Finding]] = {}
    for finding in report.findings:
        members.setdefault((finding.agent, finding.incident), []).append(finding)
    incidents = report.incidents if show_all else report.incidents[:_MOST_INCIDENTS]
    for number, incident in enumerate(incidents, 1):
        where = f"{incident.agent} {incident.record_id}, "
        where += time_of(incident.agent, incident.record_id, incident.at)
        say(f"Incident {number}: {where}: {EXECUTIONS[incident.execution]}", hang=2, style="bold")
        say(incident.cause, indent=2)
        say()
        for finding in members[incident.agent, incident.record_id]:
            print_finding(finding, whole=show_all)
        say()
    if more := len(report.incidents) - len(incidents):
        say(f"Incidents not shown: {more:,}. Narrow it with --agent or --since, or pass --all.")
        say()


def _print_others(findings: list[Finding], show_all: bool) -> None:
    if not findings:
        return
    say("Outside any incident", style="bold")
    counts: Counter[str] = Counter()
    for finding in sorted(findings, key=lambda one: one.severity == "info"):
        counts[finding.code] += 1
        if show_all or counts[finding.code] <= _MOST_OF_A_KIND:
            print_finding(finding, whole=show_all, where=f" of {finding.agent}")
    _print_rest(counts, show_all)


def _print_unchecked(gaps: list[Unchecked], show_all: bool) -> None:
    from tracestore.replay.text.wording import listed

    if not gaps:
        return
    say("Not checked", style="bold")
    agents: dict[tuple[str, str], list[str]] = {}
    for gap in gaps:
        agents.setdefault((gap.code, gap.reason), []).append(gap.agent)
    counts: Counter[str] = Counter()
    for (code, reason), names in agents.items():
        counts[code] += 1
        if show_all or counts[code] <= _MOST_OF_A_KIND:
            who = listed(names, None if show_all else _MOST_OF_A_KIND)
            say(f"{who}: {reason}" if who else reason, indent=2, hang=2)
    _print_rest(counts, show_all)


def _print_rest(counts: Counter[str], show_all: bool) -> None:
    for code, count in counts.items():
        if count > _MOST_OF_A_KIND and not show_all:
            say(f"... and {count - _MOST_OF_A_KIND:,} more {code} (--all lists them)", indent=2)
    say()


def _print_totals(report: AuditReport, narrowed: bool) -> None:
    from tracestore.replay.text.wording import counted

    counts = Counter(finding.severity for finding in report.findings)
    found = f"{counted(counts['error'], 'error')}, {counted(counts['warning'], 'warning')} and "
    found = f"{found}{counts['info']:,} info" if counts else "No findings"
    say(
        f"{found}{' within the filters' if narrowed else ''}, in "
        f"{counted(report.records, 'record')} and {counted(report.commits, 'commit')} of "
        f"{counted(report.agents, 'agent')}, up to log position {report.head.seq:,}."
    )
