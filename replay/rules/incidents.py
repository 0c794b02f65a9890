"""Findings grouped by the story that they belong to: a bad commit, a bad fill or a bad state."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import get_args

from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact, StateFact
from tracestore.replay.history.links import Execution, Links
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.rules.findings import Finding

_EXECUTED, *_MILDER = get_args(Execution)
_WORST_FIRST = [_EXECUTED, None, *_MILDER]


def with_incidents(links: Links, findings: list[Finding]) -> list[Finding]:
    """`findings`, each with the incident that it belongs to, if any."""
    facts = links.history.facts
    faulty = {f.record_id: facts[f.record_id] for f in findings if f.severity == "error"}
    roots: dict[str, tuple[str, Execution | None]] = {}
    # A cause takes in its consequences: a commit its fills, and a fill the state that books it.
    # A change that those fills do not explain is no consequence of them.
    unexplained = {one.record_id for one in findings if one.code == "unreconciled_change"}
    told: set[str] = set()
    for kind in (CommitFact, OutcomeFact, StateFact):
        for id, root in faulty.items():
            if type(root) is kind and id not in roots:
                roots[id] = id, _execution(links, root)
                for member in story(links, root, told):
                    if member not in unexplained:
                        roots.setdefault(member, roots[id])
    return [
        replace(finding, incident=found[0], execution=found[1])
        if (found := roots.get(finding.record_id))
        else finding
        for finding in findings
    ]


def story(links: Links, root: Fact, told: set[str] | None = None) -> Iterator[str]:
    """The ids of the records that led to `root` or came of it. Some may not be in the log.

    `told` gathers decisions over several calls, so that each one's requests are given once.
    """
    if isinstance(root, StateFact):
        yield from (fill.id for fill in links.named_fills(root))
    elif isinstance(root, OutcomeFact):
        if root.is_fill and (state := links.booking(root)):
            yield state.id
    elif isinstance(root, CommitFact):
        told = set() if told is None else told
        asked = [] if root.decision.id in told else [one.id for one in root.decision.requests]
        told.add(root.decision.id)
        for item in evidence(links.history, root):
            request_id = item.response.request_id if item.response else item.use.request_id
            if request_id is not None and item.use.role != "excluded":
                asked.append(request_id)
        for request_id in dict.fromkeys(asked):
            yield request_id
            yield from (reply.id for reply in links.history.deliveries.get(request_id, ()))
        for fact in links.following(root):
            yield fact.id
            yield from story(links, fact)


def _execution(links: Links, root: Fact) -> Execution | None:
    if isinstance(root, CommitFact):
        return links.execution(root)
    return None if isinstance(root, StateFact) and not links.named_fills(root) else "executed"


def worst_first(findings: Iterable[Finding]) -> list[list[Finding]]:
    """The findings of each incident: executed before blocked, then by errors, then by time."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        if finding.incident is not None:
            groups.setdefault((finding.agent, finding.incident), []).append(finding)
    return sorted(
        groups.values(),
        key=lambda group: (
            _WORST_FIRST.index(group[0].execution),
            -sum(finding.severity == "error" for finding in group),
            group[0].at,
        ),
    )
