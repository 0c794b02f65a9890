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
from tracestore.replay.records.models import Request
from tracestore.replay.records.prompts import length_of
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal


class Evidence(Struct, frozen=True):
    """One `uses` entry. It is *unanswered* if it cites no claim."""

    use: UseFact
    response: ResponseFact | None
    claims: tuple[ClaimFact, ...]

    @property
    def request_id(self) -> str | None:
        return self.response.request_id if self.response else self.use.request_id


def evidence(history: History, commit: CommitFact) -> list[Evidence]:
    """Every entry of `commit`, whatever its role, in order."""
    by_id: dict[str, dict[str, ClaimFact]] = {}
    return [resolved(history, use, commit, by_id) for use in commit.uses or ()]


def resolved(
    history: History,
    use: UseFact,
    commit: CommitFact,
    by_id: dict[str, dict[str, ClaimFact]] | None = None,
) -> Evidence:
    """One entry. `by_id` keeps each response's claims from one call to the next."""
    response = _resolve(history, use, commit)
    claims = response.claims if response else ()
    if response and use.claim_id is not None:
        by_id = {} if by_id is None else by_id
        if response.id not in by_id:
            by_id[response.id] = {claim.id: claim for claim in claims}
        named = by_id[response.id].get(use.claim_id)
        claims = (named,) if named else ()
    if response and not response.is_answer and any(c.type == "conclusion" for c in claims):
        claims = ()
    return Evidence(use, response, claims)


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


def request_of(history: History, item: Evidence) -> RequestFact | None:
    return history.find(item.request_id, RequestFact)


def input_of(history: History, request: RequestFact) -> Json:
    return history.prompts().whole(_record(history, request)).input


def _record(history: History, request: RequestFact) -> Request:
    record = history.record(request.id)
    assert record.kind == "request"
    return record


def supersedes(history: History, later: RequestFact, earlier: RequestFact) -> bool:
    """Whether `later` asks the question of `earlier` again, in the same decision."""
    same = later.decision is earlier.decision and later.tool == earlier.tool
    if not same or later.position <= earlier.position:
        return False
    first, second = _record(history, earlier), _record(history, later)
    if length_of(first) != length_of(second):
        return False  # This spares putting the prompts of a conversation together.
    prompts = history.prompts()
    asked = prompts.whole(first).input
    if asked is None and later.depends_on != earlier.depends_on:
        return False
    return equal(asked, prompts.whole(second).input)


def logical_result(history: History, response: ResponseFact) -> tuple[str, ...]:
    """A key that two responses share exactly when they are one logical result."""
    first = response.repeats or response
    request = history.find(first.request_id, RequestFact)
    if request is None or first.result_id is None:
        return (first.id,)
    return request.tool, first.result_id
