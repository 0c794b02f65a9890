"""Runs the rules: on one record, as the live gate does, or on all of an agent's."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any

from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact, RefusalFact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.records.refusals import stated_faults
from tracestore.replay.rules.cases import Case, CommitCase, OutcomeCase, StateCase
from tracestore.replay.rules.checks.declared import CHECKS, SEVERITIES, Check, MayBeLoss
from tracestore.replay.rules.coverage import Coverage
from tracestore.replay.rules.covered import Covered
from tracestore.replay.rules.findings import Finding, Unchecked
from tracestore.replay.rules.incidents import with_incidents

_CASES: dict[type[Fact], Callable[[Links, Any], Case[Fact]]] = {
    CommitFact: CommitCase,
    OutcomeFact: OutcomeCase,
    StateFact: StateCase,
}
_LOSS = "Records were dropped here, and that alone could explain this."


@dataclass(frozen=True, slots=True)
class AgentAudit:
    findings: list[Finding]
    """In the order of the records that they fall on."""
    unchecked: list[Unchecked]
    records: int
    commits: int


def findings_on(links: Links, fact: Fact) -> list[Finding]:
    """The findings that fall on one record, at most one of each code."""
    if type(fact) is RefusalFact:
        return _near_miss(links, fact)
    return _checked(links, fact, type(fact))


def as_if_made(links: Links, commit: CommitFact) -> list[Finding]:
    """The findings that a commit has, or would have had if the gate had not refused it."""
    return _checked(links, commit, CommitFact)


def _checked(links: Links, fact: Fact, kind: type[Fact]) -> list[Finding]:
    findings = []
    if checks := CHECKS.get(kind):
        case = _CASES.get(kind, Case)(links, fact)
        for check in checks:
            if check.given is None or check.given(case):
                for first in (others := check.run(case)):
                    findings.append(_finding(case, check, [first, *others]))
    return findings


def _finding(case: Case[Fact], check: Check, instances: list[str]) -> Finding:
    fact, severity = case.fact, check.severity
    if all(type(instance) is MayBeLoss for instance in instances):
        severity, instances = "warning", [*instances, _LOSS]
    message = " ".join(dict.fromkeys(instances))
    return Finding(check.code, severity, case.history.agent, fact.id, fact.at, message)


def _near_miss(links: Links, refusal: RefusalFact) -> list[Finding]:
    """What the gate said, and what else the rules find. No harm was done, so none is an error."""
    record = links.history.record(refusal.id)
    assert record.kind == "validation"
    said = {
        code: Finding(code, "warning", links.history.agent, refusal.id, refusal.at, message)
        for code, message in stated_faults(record).items()
        if code in SEVERITIES
    }
    others = [one for one in as_if_made(links, refusal) if one.code not in said]
    return [*said.values(), *(replace(one, severity="warning") for one in others)]


def audit(
    links: Links,
    earlier: Covered | None = None,
    pauses: Container[int] = (),
    pause: Callable[[Fact, Coverage], object] | None = None,
) -> AgentAudit:
    """Every finding on a history that has all its records, and what could not be checked.

    For a history with an opening, `earlier` is the coverage up to there. `pause` is called before
    the record at each of the positions `pauses`.
    """
    coverage, facts = Coverage(links, earlier), links.history.facts
    findings = []
    for fact in facts.values():
        if pause and fact.position in pauses:
            pause(fact, coverage)
        findings += findings_on(links, fact)
        coverage.see(fact)
    unchecked = list(coverage.unchecked())
    return AgentAudit(with_incidents(links, findings), unchecked, len(facts), coverage.commits)
