"""What happened to an agent, in order, with runs of market ticks folded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from tracestore.replay.explain.narration import summary
from tracestore.replay.explain.neighbours import linked_facts
from tracestore.replay.history.facts import Fact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.findings import Finding
from tracestore.replay.text.wording import counted, duration, listed
from tracestore.replay.values.comparison import diff, equal
from tracestore.replay.values.pointers import tokens, without

CONTEXT = 10
"""How many records `around` shows before and after what is linked to its record."""


@dataclass(frozen=True, slots=True)
class Event:
    """One line of a timeline: a record, or `records` ticks of which `id` is the first."""

    at: datetime
    id: str
    kind: str
    summary: str
    findings: list[Finding]
    records: int = 1
    at_inferred: bool = False


def event(links: Links, fact: Fact) -> Event:
    record, text = links.history.record(fact.id), summary(links.history, fact)
    return Event(
        fact.at, fact.id, record.kind, text, findings_on(links, fact), 1, record.at_inferred
    )


def timeline(
    links: Links, since: datetime | None, until: datetime | None, around: Fact | None
) -> Iterator[Event]:
    facts = list(links.history.facts.values())
    if around is not None:
        linked = linked_facts(links, around)
        facts = facts[max(linked[0].position - CONTEXT, 0) : linked[-1].position + CONTEXT + 1]
    shown = (fact for fact in facts if (since or fact.at) <= fact.at <= (until or fact.at))
    for ticks, run in groupby(shown, lambda fact: fact is not around and _is_tick(links, fact)):
        if ticks:
            yield _folded(links, run)
        else:
            yield from (event(links, fact) for fact in run)


def _is_tick(links: Links, fact: Fact) -> bool:
    """A state with no finding that moves only what is volatile, or else `/market`."""
    if type(fact) is not StateFact or fact.outcome_ids or fact.id in links.history.lost:
        return False
    states = links.history.states
    before, after = states.get(states.predecessor(fact.version)), states.get(fact.version)
    if before is None or after is None:
        return False
    for steps in map(tokens, fact.settings.volatile or ["/market"]):
        before, after = without(before, steps), without(after, steps)
    return equal(before, after) and not findings_on(links, fact)


def _folded(links: Links, run: Iterable[Fact]) -> Event:
    ticks = [fact for fact in run if isinstance(fact, StateFact)]
    first, last, states = ticks[0], ticks[-1], links.history.states
    if first is last:
        return event(links, first)
    moved = diff(states.get(states.predecessor(first.version)), states.get(last.version))
    paths = listed((change.path for change in moved), 3) or "no net change"
    text = (
        f"{counted(len(ticks), 'tick')} in {duration(last.at - first.at)}, versions "
        f"{first.version} to {last.version}: {paths}"
    )
    return Event(first.at, first.id, "state", text, [], len(ticks))
