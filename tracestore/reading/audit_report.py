"""The audit of a whole log: each agent by itself, gathered into one report."""

from collections.abc import Collection
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import datetime
from typing import get_args

from tracestore.log.log import Log
from tracestore.log.rows import Head
from tracestore.reading.agent_history import position, read_agent
from tracestore.reading.by_agent import Progress, each_agent
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.explain.causes import headline
from tracestore.replay.history.links import Execution
from tracestore.replay.rules.audit import AgentAudit, audit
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
class Incident:
    """A record with an error, or a refused commit. Its findings have its id as `incident`."""

    agent: str
    record_id: str
    at: datetime
    execution: Execution | None
    cause: str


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
    executor: Executor | None,
    progress: Progress | None,
) -> AuditReport:
    upto = position(log, known_at)
    if agent is not None:
        log.require_agent(agent, upto)
    agents = log.agents(upto) if agent is None else [agent]
    findings: list[Finding] = []
    unchecked = [] if agents else [Unchecked("", "no_records", "There are no records to audit.")]
    incidents: dict[tuple[str, str | None], Incident] = {}
    records = commits = 0
    for one, its_incidents in each_agent(log, _audit_agent, agents, upto, executor, progress):
        findings += one.findings
        unchecked += one.unchecked
        incidents.update(((found.agent, found.record_id), found) for found in its_incidents)
        records, commits = records + one.records, commits + one.commits
    ranked = [incidents[first.agent, first.incident] for first, *_ in worst_first(findings)]
    head = Head(upto, log.hash_at(upto) or "")
    return AuditReport(findings, ranked, unchecked, len(agents), records, commits, head)


def _audit_agent(log: Log, agent: str, upto: int) -> tuple[AgentAudit, list[Incident]]:
    links = read_agent(log, agent, upto)
    found, history = audit(links), links.history
    incidents = []
    for group in sorted(worst_first(found.findings), key=lambda group: group[0].at):
        root = history.facts[group[0].incident or ""]
        cause = headline(links, group)
        incidents.append(Incident(agent, root.id, root.at, group[0].execution, cause))
    return found, incidents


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
