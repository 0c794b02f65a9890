"""Findings on a commit that acts without the evidence that it asked for or needs."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from tracestore.replay.history.facts import CommitFact, RequestFact, UseFact
from tracestore.replay.rules.admission import STALE, admit_claim, rule_on
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.checks.declared import finding, unless_lost
from tracestore.replay.rules.evidence import Evidence, input_of, request_of, resolved
from tracestore.replay.values.comparison import equal

_POSITION = attrgetter("position")


@finding("error", on=CommitFact, given="fact.needs")
def needed_answer_missing(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    if not commit.needs or not commit.acts:
        return
    dropped = {request.tool: what for request, what in _dropped(case)}
    requests = (request_of(case.history, item) for item in case.current if _counts(case, item))
    seen = {request.tool for request in requests if request}
    for tool in commit.needs:
        needs = f"{commit.id} needs a current answer from {tool}"
        if tool in dropped:
            yield f"{needs}, but acted after dropping {dropped[tool]}."
        elif tool not in seen:
            cites_lost = any(request_of(case.history, item) is None for item in case.current)
            yield unless_lost(f"{needs}, and had none.", cites_lost and case.lost_since(None))


def _counts(case: CommitCase, item: Evidence) -> bool:
    """An entry that is stale or unanswered has an error of its own, and is not told twice."""
    if item.response is None or not item.claims:
        return True
    return any(case.cited[item.response, claim] != "historical" for claim in item.claims)


@finding("warning", on=CommitFact)
def evidence_dropped(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    if commit.acts and (len(case.current) < len(case.entries) or not case.entries):
        for request, what in _dropped(case):
            if request.tool not in commit.needs:
                yield f"{commit.id} acted after dropping {what}, with nothing in its place."


def _dropped(case: CommitCase) -> Iterator[tuple[RequestFact, str]]:
    """Each question whose stale or missing answer was set aside and not made up for."""
    kept: dict[str, set[str]] = {}
    for response, claim in case.cited:
        kept.setdefault(response.request_id, set()).add(claim.id)
    answered = [one for id in kept if (one := case.history.find(id, RequestFact))]
    told = {item.request_id for item in case.current if not item.claims}
    aside = [item for item in case.entries if item.use.role != "current"]
    for item in aside + ([] if kept else _passed_over(case)):
        request = request_of(case.history, item)
        if request is None or request.is_model or request.id in told:
            continue
        if request.id in kept and not case.fact.settings.orders:
            continue
        if what := _loss(case, item, request, kept.get(request.id)):
            told.add(request.id)
            if not any(_replaces(case, one, request) for one in reversed(answered)):
                yield request, what


def _loss(
    case: CommitCase, item: Evidence, request: RequestFact, kept: set[str] | None
) -> str | None:
    """What was lost with `item`, given the ids of the claims kept from the same question."""
    history, commit, response = case.history, case.fact, item.response
    if response is None or not response.is_answer:
        latest = resolved(history, UseFact(None, request.id, None, "excluded"), commit)
        return (
            None if latest.response else f"its unanswered question {request.id} to {request.tool}"
        )
    for claim in item.claims:
        if claim.id not in (kept or ()) and rule_on(history, claim, response, commit)[0] in STALE:
            reason = admit_claim(history, claim, response, commit).reason
            return f"{case.name(response, claim)}, which had gone stale ({reason})"
    return None


def _passed_over(case: CommitCase) -> list[Evidence]:
    """The questions about the order's own pointers, since the last commit, that `uses` omits."""
    commit, decision = case.fact, case.fact.decision
    if commit.uses is None or commit.prompt or not decision.requests:
        return []
    earlier = bisect_left(decision.commits, commit.position, key=_POSITION)
    since = decision.commits[earlier - 1].position if earlier else -1
    first, last = (
        bisect_left(decision.requests, at, key=_POSITION) for at in (since, commit.position)
    )
    own, listed = {at for at, _ in commit.effects or ()}, {one.request_id for one in case.entries}
    return [
        resolved(case.history, UseFact(None, request.id, None, "excluded"), commit)
        for request in decision.requests[first:last]
        if request.id not in listed and not own.isdisjoint(request.depends_on or ())
    ]


def _replaces(case: CommitCase, other: RequestFact, dropped: RequestFact) -> bool:
    """Whether `other` asks about the same thing, of the same tool or of another."""
    if other is dropped or other.is_model:
        return False
    if other.tool != dropped.tool and dropped.tool in case.fact.needs:
        return False
    if other.depends_on == dropped.depends_on and (other.depends_on or other.tool == dropped.tool):
        return True
    asked = input_of(case.history, dropped)
    return asked is not None and equal(asked, input_of(case.history, other))
