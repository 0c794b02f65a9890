"""Runs the rules: on one record, as the live gate does, or on all of an agent's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    RequestFact,
    ResponseFact,
    StateFact,
    ValidationFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.checks import calls, commits, outcomes, states
from tracestore.replay.rules.coverage import Coverage
from tracestore.replay.rules.findings import SEVERITIES, Finding, Unchecked
from tracestore.replay.rules.incidents import with_incidents

_RULES: dict[type[Fact], Sequence[Callable[..., Iterator[str]]]] = {
    RequestFact: calls.REQUEST_RULES,
    ResponseFact: calls.RESPONSE_RULES,
    CommitFact: commits.RULES,
    ValidationFact: outcomes.VALIDATION_RULES,
    OutcomeFact: outcomes.OUTCOME_RULES,
    StateFact: states.RULES,
}
"""A rule's name is the code of its finding."""


@dataclass(frozen=True, slots=True)
class AgentAudit:
    findings: list[Finding]
    """In the order of the records that they fall on."""
    unchecked: list[Unchecked]
    records: int
    commits: int


def findings_on(links: Links, fact: Fact) -> list[Finding]:
    """The findings that fall on one record, at most one of each code."""
    subject: tuple[Any, ...] = fact, links
    if type(fact) is StateFact:
        subject = (states.StateCase(links, fact),)
    elif type(fact) is CommitFact:
        subject = (commits.CommitCase(links.history, fact),)
    findings = []
    for rule in _RULES.get(type(fact), ()):
        if instances := [*rule(*subject)]:
            code, message = rule.__name__, " ".join(dict.fromkeys(instances))
            agent = links.history.agent
            findings.append(Finding(code, SEVERITIES[code], agent, fact.id, fact.at, message))
    return findings


def audit(history: History) -> AgentAudit:
    """Every finding on a history that has all its records, and what could not be checked."""
    links = Links(history)
    coverage = Coverage(links)
    findings = []
    for fact in history.facts.values():
        findings += findings_on(links, fact)
        coverage.see(fact)
    unchecked = list(coverage.unchecked())
    findings = with_incidents(links, findings)
    return AgentAudit(findings, unchecked, len(history.facts), coverage.commits)
