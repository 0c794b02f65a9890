"""The audit of a whole log: each agent by itself, gathered into one report."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from tracestore.log.log import Log
from tracestore.log.rows import Head
from tracestore.reading.agent_history import position
from tracestore.reading.by_agent import Progress
from tracestore.reading.resuming import audit_agent, audit_agents
from tracestore.reading.stretches import Incident as Incident
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.rules.checks.declared import SEVERITIES
from tracestore.replay.rules.findings import (
    RULES_VERSION,
    Finding,
    Severity,
    Unchecked,
)
from tracestore.replay.rules.incidents import worst_first
from tracestore.replay.text.wording import listed


@dataclass(frozen=True, slots=True)
class AuditReport:
    """What an audit found, what it could not check, and how much it looked at."""

    findings: list[Finding]
    """By agent, then in the order of the records that they fall on."""
    incidents: list[Incident]
    """Worst first."""
    unchecked: list[Unchecked]
    agents: int
    records: int
    commits: int
    head: Head
    """The log position that was audited."""
    rules_version: int = RULES_VERSION


def audit_log(
    log: Log,
    agent: str | None,
    known_at: int | None,
    selection: "Selection",
    executor: Executor | None,
    progress: Progress | None,
) -> AuditReport:
    upto, since, until = position(log, known_at), selection.since, selection.until
    if agent is None:
        audits = list(
            audit_agents(log, upto, since=since, until=until, executor=executor, progress=progress)
        )
    else:
        audits = [audit_agent(log, agent, upto, since=since, until=until)]
        if progress:
            progress(1, 1)
    findings = [finding for one in audits for finding in one.findings]
    unchecked = [gap for one in audits for gap in one.unchecked]
    if not audits:
        unchecked = [Unchecked("", "no_records", "There are no records to audit.")]
    incidents = {(it.agent, it.record_id): it for one in audits for it in one.incidents}
    ranked = [incidents[first.agent, first.incident or ""] for first, *_ in worst_first(findings)]
    counts = len(audits), sum(one.records for one in audits), sum(one.commits for one in audits)
    head = Head(upto, log.hash_at(upto) or "")
    return selection.of(AuditReport(findings, ranked, unchecked, *counts, head))


@dataclass(frozen=True, slots=True)
class Selection:
    """Which findings a report keeps. The rules still see every record."""

    since: datetime | None
    until: datetime | None
    severity: str
    """The mildest that is kept."""
    codes: Collection[str]

    def __post_init__(self) -> None:
        if self.severity not in get_args(Severity):
            raise TracestoreError(f"A severity is error, warning or info, not {self.severity!r}.")
        for code in self.codes:
            if code not in SEVERITIES:
                hint = listed(nearest(code, SEVERITIES))
                raise TracestoreError(f"There is no finding {code}. Nearest: {hint}.")
            if SEVERITIES[code] not in self._severities():
                raise TracestoreError(
                    f"The severity of {code} is {SEVERITIES[code]}, which severity "
                    f"{self.severity} leaves out. Drop one of the two filters."
                )

    def _severities(self) -> tuple[str, ...]:
        return get_args(Severity)[: get_args(Severity).index(self.severity) + 1]

    def of(self, report: AuditReport) -> AuditReport:
        severities = self._severities()
        kept = [
            finding
            for finding in report.findings
            if finding.severity in severities
            and (not self.codes or finding.code in self.codes)
            and (self.since or finding.at) <= finding.at <= (self.until or finding.at)
        ]
        named = {(finding.agent, finding.incident) for finding in kept}
        incidents = [one for one in report.incidents if (one.agent, one.record_id) in named]
        return replace(report, findings=kept, incidents=incidents)
