"""Which few of an agent's records tell the story of one incident."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from tracestore.reading.made_up_times import MADE_UP_BEFORE
from tracestore.replay.history.facts import (
    CommitFact,
    Fact,
    OutcomeFact,
    RequestFact,
    ResponseFact,
    StateFact,
    StepFact,
    ValidationFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.findings import Finding
from tracestore.replay.rules.incidents import beside, story
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import value_at
from tracestore.web.beliefs import beliefs

_MOST_DRAWN = 80
_MOST_CORE = 50
_MOST_CALLS = 12
_SAMPLES = 10
"""The records drawn, evenly spread, of a long run that is beside the point, such as ticks."""
_SHORT_HISTORY = 30
"""A history of no more records than this is drawn whole."""
_LEAD_IN = 10
"""The records drawn before a change of state, which has no request to mark its start."""


@dataclass(frozen=True)
class Excerpt:
    """The records that one figure draws, in order."""

    facts: list[Fact]
    core: set[str]
    """The ids of those that led to the focus or came of it."""
    moves: set[str]
    """The ids of the states that changed a value at issue, and of their fills."""

    @property
    def left_out(self) -> int:
        """How many records between the first and the last are not drawn."""
        return self.facts[-1].position - self.facts[0].position + 1 - len(self.facts)


def incident_of(links: Links, incidents: list[list[Finding]], fact: Fact) -> list[Finding] | None:
    """The incident with a finding on `fact`, or else the worst in which it plays a part."""
    for findings in incidents:
        if any(finding.record_id == fact.id for finding in findings):
            return findings
    for findings in incidents:
        root = root_of(links, findings)
        if isinstance(fact, StepFact) and fact.decision is getattr(root, "decision", None):
            return findings
        if fact.id in story(links, root):
            return findings
    for findings in incidents if isinstance(fact, OutcomeFact | StateFact) else ():
        commit = commit_behind(links, root_of(links, findings))
        if commit and _overtook(links, fact, commit):
            return findings
    return None


def _overtook(links: Links, fact: Fact, commit: CommitFact) -> bool:
    """Whether a fill or a state changed a value behind the back of `commit`."""
    if fact.id in beside(links, commit):
        return True
    since, pointers = _blind_spot(links, commit)
    state = links.booking(fact) or fact if isinstance(fact, OutcomeFact) else fact
    if not since < state.position < commit.position:
        return False
    if isinstance(state, OutcomeFact):
        return any(at in pointers for at, _ in links.effects_of(state) or ())
    return fact in _moves(links, [state], pointers)


def overtaking(links: Links, commit: CommitFact) -> Iterator[StateFact]:
    """The states that changed a value behind the back of `commit`, the earliest first."""
    since, pointers = _blind_spot(links, commit)
    states = links.history.states.facts.values() if pointers else ()
    between: list[Fact] = [one for one in states if max(since, -1) < one.position < commit.position]
    return (one for one in _moves(links, between, pointers) if isinstance(one, StateFact))


def _blind_spot(links: Links, commit: CommitFact) -> tuple[int, list[str]]:
    """The position of the oldest thing that `commit` rests on, and the values that it mistook."""
    history = links.history
    asked = (history.facts[id] for id in story(links, commit) if id in history.facts)
    bound = history.states.facts.get(-1 if commit.bound is None else commit.bound, commit)
    since = min(one.position for one in (bound, *asked))
    return since, [row.pointer for row in beliefs(links, commit, []) if row.pointer]


def root_of(links: Links, incident: Sequence[Finding]) -> Fact:
    return links.history.facts[incident[0].incident or ""]


def is_root(fact: Fact, findings: Sequence[Finding]) -> bool:
    """Whether `findings` are those of an incident that is named after `fact`."""
    return any(finding.incident == fact.id for finding in findings)


def commit_behind(links: Links, fact: Fact) -> CommitFact | None:
    """The commit that `fact` is, or came of, or was asked for."""
    if isinstance(fact, StateFact):
        return next(filter(None, map(links.commit_of, links.named_fills(fact))), None)
    if isinstance(fact, OutcomeFact | ValidationFact):
        return links.commit_of(fact)
    if isinstance(fact, ResponseFact):
        fact = links.history.find(fact.request_id, RequestFact) or fact
    if isinstance(fact, RequestFact | StepFact):
        return next(reversed(fact.decision.commits), None)
    return fact if isinstance(fact, CommitFact) else None


def episode(
    links: Links, ordered: list[Fact], focus: Fact, findings: list[Finding], pointers: list[str]
) -> Excerpt:
    """The story of `focus`, then what moved `pointers` meanwhile, then whatever else fits."""

    def nearest_first(facts: Iterable[Fact]) -> list[Fact]:
        return sorted(facts, key=lambda fact: abs(fact.position - focus.position))

    history, commit = links.history, commit_behind(links, focus)
    related = chain(
        story(links, focus),
        [commit.id, *story(links, commit), *beside(links, commit)] if commit else (),
    )
    cited = CommitCase(links, commit).cited if commit else {}
    core = _first(
        history,
        _MOST_CORE,
        [focus],
        (response for (response, _), disposition in cited.items() if disposition != "admit"),
        (history.facts[finding.record_id] for finding in findings),
        nearest_first(history.facts[id] for id in related if id in history.facts),
    )
    start, end = min(fact.position for fact in core), max(fact.position for fact in core)
    incident = is_root(focus, findings)
    if len(ordered) <= _SHORT_HISTORY:
        start, end = 0, len(ordered)
    elif not incident:
        start, end = min(start, focus.position - _LEAD_IN * 2), max(end, focus.position + _LEAD_IN)
    else:
        start -= 2 if isinstance(focus, CommitFact) else _LEAD_IN
    window = ordered[max(start, 0) : end + 1]
    is_made_up = focus.id in history.inferred and focus.at < MADE_UP_BEFORE
    if is_made_up and (thread := _thread(history, focus)):
        # Made-up times shuffle the chats of a transcript together.
        window = [fact for fact in ordered if _thread(history, fact) in (thread, None)]
        place = window.index(focus)
        window = window[max(place - _LEAD_IN * 2, 0) : place + _LEAD_IN + 1]
    moves = nearest_first(_moves(links, window, pointers))
    lost = [fact for fact in window if fact.id in history.lost]
    if incident and len(ordered) > _SHORT_HISTORY:
        # The calls of other decisions would bury those of the incident.
        window = [fact for fact in window if not isinstance(fact, RequestFact | ResponseFact)]
    if len(window) > _MOST_CORE:
        window = window[:: len(window) // _SAMPLES]
    drawn = _first(history, _MOST_DRAWN, core, moves, lost, nearest_first(window))
    drawn.sort(key=lambda fact: fact.position)
    return Excerpt(drawn, {fact.id for fact in core}, {fact.id for fact in moves})


def _thread(history: History, fact: Fact) -> str | None:
    if isinstance(fact, ResponseFact):
        fact = history.find(fact.request_id, RequestFact) or fact
    return fact.decision.thread if isinstance(fact, RequestFact | StepFact | CommitFact) else None


def _first(history: History, most: int, *groups: Iterable[Fact]) -> list[Fact]:
    """The first `most` records, of only a few calls, and each response with its request."""
    kept: dict[Fact, None] = {}
    calls: set[str] = set()
    for fact in chain(*groups):
        if isinstance(fact, RequestFact | ResponseFact):
            call = fact.id if isinstance(fact, RequestFact) else fact.request_id
            if call not in calls and len(calls) == _MOST_CALLS:
                continue
            calls.add(call)
            ends = [fact, history.find(call, RequestFact), *history.deliveries.get(call, ())[:1]]
            kept.update(dict.fromkeys(filter(None, ends)))
        kept[fact] = None
        if len(kept) >= most:
            break
    return list(kept)[:most]


def _moves(links: Links, facts: list[Fact], pointers: list[str]) -> Iterator[Fact]:
    states = links.history.states
    for fact in facts:
        if isinstance(fact, StateFact):
            before, after = states.get(states.predecessor(fact.version)), states.get(fact.version)
            if before is None or after is None:
                continue
            if not all(equal(value_at(before, at), value_at(after, at)) for at in pointers):
                yield fact
                for fill in links.booked(fact):
                    if any(at in pointers for at, _ in links.effects_of(fill) or ()):
                        yield fill
