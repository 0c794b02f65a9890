"""Findings on the evidence that a commit relies on."""

from collections.abc import Iterator

from tracestore.replay.history.facts import CommitFact, ResponseFact
from tracestore.replay.rules.admission import STALE
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.checks.declared import finding, unless_lost
from tracestore.replay.rules.evidence import Evidence, logical_result, request_of
from tracestore.replay.text.wording import listed


@finding("error", on=CommitFact, given="has_unadmitted")
def obsolete_claim_used(case: CommitCase) -> Iterator[str]:
    for name, _, reason in case.relied_on(*STALE):
        yield f"{case.fact.id} relied on {name}, which had gone stale: {reason}."


@finding("error", on=CommitFact)
def duplicate_counted(case: CommitCase) -> Iterator[str]:
    if len(case.current) < 2:
        return
    support: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for response, claim in case.cited:
        key = logical_result(case.history, response), claim.id
        support.setdefault(key, []).append(response.id)
    claims: dict[tuple[str, ...], list[str]] = {}
    for (_, claim_id), response_ids in support.items():
        if len(response_ids) > 1:
            claims.setdefault(tuple(response_ids), []).append(claim_id)
    for twins, claim_ids in claims.items():
        yield (
            f"{case.fact.id} counted {listed(twins, None)} as separate support for "
            f"{listed(claim_ids, None)}, but they are one result."
        )


@finding("error", on=CommitFact)
def unanswered_treated_as_resolved(case: CommitCase) -> Iterator[str]:
    for item in case.current:
        if not item.claims:
            absent = item.response is None and item.use.response_id not in case.history.facts
            lost = absent and case.lost_since(request_of(case.history, item))
            yield unless_lost(f"{case.fact.id} relied on {_non_answer(case, item)}.", lost)


def _non_answer(case: CommitCase, item: Evidence) -> str:
    use, response = item.use, item.response
    if response is None and use.response_id is not None:
        arrives = case.history.find(use.response_id, ResponseFact)
        return f"{use.response_id}, which {'had not arrived' if arrives else 'is not in the log'}"
    request = request_of(case.history, item)
    question = f"from {request.tool} to {request.id}" if request else f"to {item.request_id}"
    if response is None:
        return f"an answer {question}, but none had come"
    if not response.is_answer:
        return f"an answer {question}, but the status of {response.id} is {response.status}"
    return f"claim {use.claim_id} of {response.id}, which makes no such claim"


@finding("error", on=CommitFact, given="has_unadmitted")
def crossed_answer_used(case: CommitCase) -> Iterator[str]:
    return _impossible(case, "crossed")


@finding("error", on=CommitFact, given="has_unadmitted")
def future_claim_used(case: CommitCase) -> Iterator[str]:
    return _impossible(case, "future")


def _impossible(case: CommitCase, wanted: str) -> Iterator[str]:
    for name, cause, reason in case.relied_on("unverifiable"):
        if cause == wanted:
            yield f"{case.fact.id} relied on {name}, but {reason}."


@finding("warning", on=CommitFact, given="has_unadmitted")
def historical_unlabelled(case: CommitCase) -> Iterator[str]:
    for name, _, reason in case.relied_on("historical"):
        yield f"{case.fact.id} took {name} as current, but {reason}."
