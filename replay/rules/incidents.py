"""Findings grouped by the story that they belong to: a bad commit, a bad fill or a bad state."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import get_args

from tracestore.replay.history.facts import CommitFact, Fact, OutcomeFact, RefusalFact, StateFact
from tracestore.replay.history.holds import LANES
from tracestore.replay.history.links import Execution, Links
from tracestore.replay.rules.cases import CommitCase, StateCase
from tracestore.replay.rules.checks import states
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.rules.exposure import Breach
from tracestore.replay.rules.findings import Finding

_EXECUTED, *_MILDER = get_args(Execution)
_WORST_FIRST = [_EXECUTED, None, *_MILDER]
_APART = ("unreconciled_change", "fill_not_booked", "poll_disagrees")
"""A fault in the books is no consequence of the order whose fill it concerns."""

_Roots = dict[str, tuple[str, Execution | None]]


def with_incidents(links: Links, findings: list[Finding]) -> list[Finding]:
    """`findings`, each with the incident that it belongs to, if any."""
    facts = links.history.facts
    faulty = {
        one.record_id: facts[one.record_id]
        for one in findings
        if one.severity == "error" or type(facts[one.record_id]) is RefusalFact
    }
    apart = {one.record_id for one in findings if one.code in _APART and one.severity == "error"}
    breaking = {one.record_id for one in findings if one.code == "limit_breached"}
    roots: _Roots = {}
    told: set[str] = set()
    # A cause takes in its consequences: a commit its fills, and a fill the state that books it.
    for kind in (CommitFact, RefusalFact, OutcomeFact, StateFact, None):
        if kind is StateFact:
            _join_unbooked(links, findings, faulty, roots)
        for id, root in faulty.items():
            if kind in (type(root), None) and id not in roots:
                roots[id] = id, _execution(links, root)
                members = [*story(links, root, told)]
                if id in breaking and type(root) is CommitFact:
                    members += _bookings_beside(links, root)
                for member in members:
                    if member not in apart:
                        roots.setdefault(member, roots[id])
    return [
        replace(finding, incident=found[0], execution=found[1])
        if (found := roots.get(finding.record_id))
        else finding
        for finding in findings
    ]


def open_orders(links: Links, breaches: Iterable[Breach]) -> list[CommitFact]:
    """The first few orders that were open beside the one that made these breaches."""
    ids = dict.fromkeys(id for breach in breaches for id in breach.sources("up", "down"))
    return [order for id in ids if (order := links.history.find(id, CommitFact))]


def beside(links: Links, commit: CommitFact) -> Iterator[str]:
    """The ids of what was pending behind a breach, and of what came of the orders among that."""
    breaches = CommitCase(links, commit).breaches
    yield from (id for breach in breaches for id in breach.sources(*LANES))
    for order in open_orders(links, breaches):
        for fact in links.following(order):
            yield fact.id
            yield from story(links, fact)


def _bookings_beside(links: Links, commit: CommitFact) -> Iterator[str]:
    """The position can pass its limit with the fill of an earlier order, which is not at fault."""
    if links.fills_of(commit):
        for order in open_orders(links, CommitCase(links, commit).breaches):
            yield from (
                state.id for fill in links.fills_of(order) if (state := links.booking(fill))
            )


def _join_unbooked(
    links: Links, findings: list[Finding], faulty: dict[str, Fact], roots: _Roots
) -> None:
    """A state that is wrong where a fill was left out of it belongs to that fill's incident."""
    fills = {one.record_id for one in findings if one.code == "fill_not_booked"} & roots.keys()
    missing: dict[str, OutcomeFact] = {}
    for id, fact in faulty.items() if fills else ():
        if id in fills and isinstance(fact, OutcomeFact):
            missing |= {pointer: fact for pointer, _, _ in links.lag.overdue[id]}
        elif missing and isinstance(fact, StateFact) and id not in roots:
            case = StateCase(links, fact)
            wrong = [one[0] for one in states.new_breaches(case)]
            for pointer in wrong + [one[0] for one in states.mismatches(case)]:
                if (fill := missing.get(pointer)) and _was_missing(links, fill, pointer, fact):
                    roots.setdefault(id, roots[fill.id])


def _was_missing(links: Links, fill: OutcomeFact, pointer: str, state: StateFact) -> bool:
    """Whether no state before this one had booked the overdue fill, or shown it unnamed."""
    if booking := links.booking(fill):
        return booking.version >= state.version
    return links.lag.caught_up.get((fill.id, pointer), state.position) >= state.position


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
            if item.request_id is not None and item.use.role != "excluded":
                asked.append(item.request_id)
        for request_id in dict.fromkeys(asked):
            yield request_id
            yield from (reply.id for reply in links.history.deliveries.get(request_id, ()))
        for fact in links.following(root):
            yield fact.id
            yield from story(links, fact)


def _execution(links: Links, root: Fact) -> Execution | None:
    if isinstance(root, CommitFact):
        return links.execution(root)
    if isinstance(root, StateFact):
        return "executed" if links.named_fills(root) else None
    return "executed" if isinstance(root, OutcomeFact) else None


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
