"""The records that are linked to a given one."""

from collections.abc import Iterator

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
from tracestore.replay.history.links import Links
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.rules.incidents import beside, story


def linked_facts(links: Links, fact: Fact) -> list[Fact]:
    """`fact` and all the records of each decision that it belongs to or fed, in order."""
    history = links.history
    ids = {fact.id, *(fact.outcome_ids if isinstance(fact, StateFact) else ())}
    if isinstance(fact, ResponseFact):
        ids.add(fact.request_id)
    seeds = [history.facts[id] for id in ids if id in history.facts]
    decisions = {decision for seed in seeds for decision in _decisions(links, seed)}
    told: set[str] = set()
    for other in history.facts.values():
        if not decisions.isdisjoint(_own_decisions(links, other)):
            ids.add(other.id)
            if isinstance(other, CommitFact):
                ids.update(story(links, other, told), beside(links, other))
                ids.update(item.response.id for item in evidence(history, other) if item.response)
    return [
        other
        for other in history.facts.values()
        if other.id in ids
        or (isinstance(other, ResponseFact) and other.request_id in ids)
        or (isinstance(other, StateFact) and not ids.isdisjoint(other.outcome_ids))
    ]


def _own_decisions(links: Links, fact: Fact) -> Iterator[str]:
    if isinstance(fact, RequestFact | StepFact | CommitFact):
        yield fact.decision.id
    elif isinstance(fact, ValidationFact | OutcomeFact):
        if fact.decision_id is not None:
            yield fact.decision_id
        if commit := links.commit_of(fact):
            yield commit.decision.id


def _decisions(links: Links, fact: Fact) -> Iterator[str]:
    """Its own decision and, for a request, each that cites it or a response to it."""
    yield from _own_decisions(links, fact)
    if isinstance(fact, RequestFact):
        replies = {reply.id for reply in links.history.deliveries.get(fact.id, ())}
        for decision in links.history.decisions.values():
            uses = (use for commit in decision.commits for use in commit.uses or ())
            if any(use.request_id == fact.id or use.response_id in replies for use in uses):
                yield decision.id
