"""What a commit's `uses` entries come to: the responses and the claims that they cite."""

from bisect import bisect_left
from operator import attrgetter

from msgspec import Struct

from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    RequestFact,
    ResponseFact,
    UseFact,
)
from tracestore.replay.history.fold import History


class Evidence(Struct, frozen=True):
    """One `uses` entry. It is *unanswered* if it cites no claim."""

    use: UseFact
    response: ResponseFact | None
    claims: tuple[ClaimFact, ...]


def evidence(history: History, commit: CommitFact) -> list[Evidence]:
    """Every entry of `commit`, whatever its role, in order."""
    entries = []
    by_id: dict[str, dict[str, ClaimFact]] = {}
    for use in commit.uses or ():
        response = _resolve(history, use, commit)
        claims = response.claims if response else ()
        if response and use.claim_id is not None:
            if response.id not in by_id:
                by_id[response.id] = {claim.id: claim for claim in claims}
            named = by_id[response.id].get(use.claim_id)
            claims = (named,) if named else ()
        if response and not response.is_answer and any(c.type == "conclusion" for c in claims):
            claims = ()
        entries.append(Evidence(use, response, claims))
    return entries


def _resolve(history: History, use: UseFact, commit: CommitFact) -> ResponseFact | None:
    if use.response_id is not None:
        response = history.find(use.response_id, ResponseFact)
        return response if response and response.position < commit.position else None
    deliveries = history.deliveries.get(use.request_id or "", [])
    for index in reversed(range(bisect_left(deliveries, commit.position, key=_POSITION))):
        if deliveries[index].is_answer:
            return deliveries[index]
    return None


_POSITION = attrgetter("position")


def logical_result(history: History, response: ResponseFact) -> tuple[str, ...]:
    """A key that two responses share exactly when they are one logical result."""
    first = response.repeats or response
    request = history.find(first.request_id, RequestFact)
    if request is None or first.result_id is None:
        return (first.id,)
    return request.tool, first.result_id
