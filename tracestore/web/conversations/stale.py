"""The results that were stale when a model read them or a commit used them. The rules decide."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tracestore.replay.history.extracts import is_whole_answer
from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    PromptFact,
    RequestFact,
    ResponseFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.rules.admission import STALE, admit_claim, rule_on
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.text.wording import listed


class StaleResult(NamedTuple):
    request: RequestFact
    reason: str


def stale_in_commit(history: History, commit: CommitFact) -> Iterator[StaleResult]:
    """What `commit` used as current, and was not."""
    used: dict[ResponseFact, list[ClaimFact]] = {}
    for item in evidence(history, commit):
        if item.response and item.use.role == "current":
            used.setdefault(item.response, []).extend(item.claims)
    for response, claims in used.items():
        yield from _judged(history, response, claims, commit)


def stale_in_prompt(
    history: History, call: RequestFact, results: Iterable[RequestFact], orders: Iterable[str]
) -> Iterator[StaleResult]:
    """Those of `results` that a commit would have found stale as the model was called.

    `orders` are the commits that stand in the prompt, whose own fills make nothing stale. An
    answer that does not say what it depends on is left alone: any tick would mark it.
    """
    place = call.id, call.position, call.at, call.current, call.settings
    prompt = PromptFact(tuple(orders), (), None)
    commit = CommitFact(
        *place, call.decision, call.bound, None, None, None, None, (), prompt=prompt
    )
    for request in results:
        replies = history.deliveries.get(request.id, ())
        read = [one for one in replies if one.is_answer and one.position < call.position]
        for response in read[-1:]:
            claims = [one for one in response.claims if not is_whole_answer(one.id, one.type)]
            yield from _judged(history, response, claims, commit)


def _judged(
    history: History, response: ResponseFact, claims: list[ClaimFact], commit: CommitFact
) -> Iterator[StaleResult]:
    stale = [one for one in claims if rule_on(history, one, response, commit)[0] in STALE]
    if stale and (request := history.find(response.request_id, RequestFact)):
        reasons = (admit_claim(history, one, response, commit).reason for one in stale)
        yield StaleResult(request, listed(dict.fromkeys(reasons), 3))
