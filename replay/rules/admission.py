"""What may be done with each claim of a response, and whether the response came late."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Literal, TypeAlias

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    DecisionLife,
    Fact,
    Pointers,
    RequestFact,
    ResponseFact,
    RunEndFact,
    StepFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import ClaimType, Disposition
from tracestore.replay.rules import shown, sources
from tracestore.replay.rules.staleness import (
    MAX_CHANGES,
    Drift,
    changes,
    describe,
    drift,
    with_mandate,
)
from tracestore.replay.text.wording import duration, listed
from tracestore.replay.values.comparison import Change
from tracestore.replay.values.pointers import MISSING, value_at
from tracestore.replay.values.times import format_time

LateReason: TypeAlias = Literal["decision_ended", "past_deadline", "state_changed"]
_Cause: TypeAlias = Literal[
    "repeat",
    "no_request",
    "no_answer",
    "crossed",
    "future",
    "expired",
    "old",
    "range",
    "drift",
    "cached",
    "shown",
    "ended",
    "foreign",
    "fresh",
]
STALE: tuple[Disposition, ...] = ("recompute", "refresh")
"""The dispositions of a claim that no longer holds."""
Ruling: TypeAlias = tuple[Disposition, _Cause, Drift | None]


@dataclass(frozen=True, slots=True)
class ClaimAdmission:
    """One claim's disposition, with the reason and what changed under it."""

    id: str
    type: ClaimType
    disposition: Disposition
    reason: str
    source_at: datetime | None
    depends_on: list[str]
    changes: list[Change]


@dataclass(frozen=True, slots=True)
class Admission:
    """How a response stood when it arrived."""

    response_id: str
    request_id: str
    late: list[LateReason]
    claims: list[ClaimAdmission]


def dependencies(claim: ClaimFact, request: RequestFact | None) -> Pointers:
    """The pointers whose change makes `claim` stale."""
    own = claim.depends_on
    if claim.type != "conclusion":
        return own or ()
    asked = request.depends_on if request else None
    if own is None or asked is None:
        return with_mandate(asked if own is None else own)
    return with_mandate(own + asked)


def rule_on(
    history: History, claim: ClaimFact, response: ResponseFact, commit: CommitFact | None = None
) -> Ruling:
    """The disposition of `claim` at `commit`, or else at its response's arrival, and its cause."""
    if commit is None and response.repeats is not None:
        return "duplicate", "repeat", None
    request = history.find(response.request_id, RequestFact)
    if request is None:
        return "unverifiable", "no_request", None
    concludes, now = claim.type == "conclusion", commit or response
    if concludes and not response.is_answer:
        return "unverifiable", "no_answer", None
    if response.echo and response.echo[0] not in (None, request.decision.id):
        return "unverifiable", "crossed", None
    if claim.source_at and sources.ahead(history, claim, response):
        return "unverifiable", "future", None
    if (ruling := _lapse(history, claim, response, request, now)) is not None:
        return ruling
    if concludes and commit is None and request.decision.ended_before(response):
        return "historical", "ended", None
    if concludes and commit and request.decision is not commit.decision and not commit.prompt:
        return "historical", "foreign", None
    return "admit", "fresh", None


def _lapse(
    history: History, claim: ClaimFact, response: ResponseFact, request: RequestFact, now: Fact
) -> Ruling | None:
    """The ruling on a claim that time or a change has overtaken, or may have."""
    concludes = claim.type == "conclusion"
    stale: Disposition = "recompute" if concludes else "refresh"
    mandate = request.mandate_version if concludes else None
    inside: Pointers = ()
    outside = None
    if claim.holds_while:
        inside, outside = sources.in_range(history, claim, request.bound, now)
    found = _drift(history, claim, request, now, mandate, inside)
    if claim.valid_until is not None and claim.valid_until < history.clock(now, response):
        return stale, "expired", found
    if now.settings.max_age and sources.too_old(history, claim, response, now):
        return stale, "old", found
    if outside:
        return stale, "range", found
    if claim.shown and any(shown.mismatches(history, claim.shown, response, request, now)):
        return stale, "shown", found
    if claim.depends_on and (claim.source_at or response.echo) and found.changed != "yes":
        cached = sources.cached(history, claim, response, now, inside)
        if cached is not None:
            return stale, "cached", cached
    if found.changed != "no":
        return stale if found.changed == "yes" else "unverifiable", "drift", found
    return None


def _drift(
    history: History,
    claim: ClaimFact,
    request: RequestFact,
    now: Fact,
    mandate: int | None,
    inside: Pointers,
) -> Drift:
    """A shown value is compared with the state instead. A prompt's own fills change nothing."""
    pointers = dependencies(claim, request)
    if claim.shown:
        lost = now.current is not None and history.states.get(now.current) is None
        return Drift(
            "unknown" if lost else "no", pointers if lost else (), now.current, now.current
        )
    found = drift(history, pointers, request.bound, now, mandate, inside)
    if found.changed == "yes" and isinstance(now, CommitFact) and now.prompt:
        own = shown.own_changes(history, pointers, request, now)
        return drift(history, pointers, request.bound, now, mandate, inside + own)
    return found


def admit_claim(
    history: History, claim: ClaimFact, response: ResponseFact, commit: CommitFact | None = None
) -> ClaimAdmission:
    """`rule_on`, explained."""
    disposition, cause, found = rule_on(history, claim, response, commit)
    request = history.find(response.request_id, RequestFact)
    depends_on = list(dict.fromkeys(dependencies(claim, request)))
    changed = changes(history, found) if found else []
    if response.repeats is not None and cause == "repeat":
        reason = f"{response.id} repeats {response.repeats.id}"
    elif request is None:
        reason = f"its request {response.request_id} is not in the log"
    elif cause == "no_answer":
        reason = f"{response.id} is no answer: its status is {response.status}"
    elif cause == "crossed" and response.echo:
        reason = f"it answers decision {response.echo[0]}, and {request.decision.id} had asked"
    elif cause == "future":
        reason = sources.ahead(history, claim, response) or ""
    elif claim.shown and cause in ("shown", "fresh"):
        differing = shown.mismatches(history, claim.shown, response, request, commit or response)
        changed = list(islice(differing, MAX_CHANGES))
        reason = shown.mismatch_text(changed) or _still_shown(history, claim, commit or response)
    elif found is not None:
        reason = _staleness(history, claim, response, commit or response, cause, found)
    elif cause == "ended":
        reason = f"it was worked out for a decision that had ended: {_ending(request.decision)}"
    elif cause == "foreign":
        reason = f"it was worked out for another decision, {request.decision.id}"
    elif claim.holds_while:
        reason = f"it holds while {listed(map(sources.range_text, claim.holds_while))}"
    else:
        reason = _freshness(history, depends_on, request.bound, (commit or response).current)
    if request and commit and commit.prompt and disposition in STALE:
        reason += shown.fills_text(history, changed, request, commit)
    return ClaimAdmission(
        claim.id, claim.type, disposition, reason, claim.source_at, depends_on, changed
    )


def _still_shown(history: History, claim: ClaimFact, now: Fact) -> str:
    [pointer] = claim.depends_on or ()
    if value_at(history.states.get(now.current), pointer) is MISSING:
        return f"the state has nothing at {pointer} that differs from it"
    return f"it agrees with the state at {pointer}"


def _staleness(
    history: History,
    claim: ClaimFact,
    response: ResponseFact,
    now: Fact,
    cause: _Cause,
    found: Drift,
) -> str:
    if cause == "cached":
        return f"its source is older than a change: {describe(history, found)}"
    if cause == "range":
        return sources.in_range(history, claim, None, now)[1] or ""
    if cause == "expired" and claim.valid_until is not None:
        since = duration(history.clock(now, response) - claim.valid_until)
        lapse = f"it expired {since} earlier, at {format_time(claim.valid_until)}"
    elif cause == "old":
        lapse = sources.too_old(history, claim, response, now) or ""
    else:
        return describe(history, found)
    return f"{lapse}, and {describe(history, found)}" if found.changed == "yes" else lapse


def _freshness(
    history: History, depends_on: list[str], bound: int | None, current: int | None
) -> str:
    if not depends_on:
        return "it depends on nothing in the state"
    if current is None:
        return "no state had been recorded, so no change could be seen"
    if bound is not None and bound > current:
        return f"it is about version {bound}, which the state had not reached"
    unchanged = f"{listed(pointer or 'the state' for pointer in depends_on)} had not changed"
    if (state := history.states.get(current)) is not None:
        absent = [
            one for one in depends_on if one != "/mandate" and value_at(state, one) is MISSING
        ]
        if absent:
            return f"{unchanged}, but the state has nothing at {listed(absent)}"
    return unchanged


def _ending(decision: DecisionLife) -> str:
    by = decision.ended_by
    assert by is not None
    if isinstance(by, RunEndFact):
        return f"{decision.id} ended with its run"
    if not isinstance(by, RequestFact | StepFact | CommitFact):
        return f"{decision.id} was cut off by a restart ({by.id})"
    if by.decision is not decision:
        return f"{decision.id} was replaced by {by.decision.id}"
    return f"{decision.id} was {'committed' if isinstance(by, CommitFact) else 'abandoned'}"


def lateness(history: History, response: ResponseFact) -> dict[LateReason, str]:
    """Each reason for which `response` is late, with a clause that tells of it."""
    request = history.find(response.request_id, RequestFact)
    reasons: dict[LateReason, str] = {}
    if request is None or response.status == "timeout":
        return reasons
    if request.decision.ended_before(response):
        reasons["decision_ended"] = f"decision {_ending(request.decision)}"
    arrival = history.clock(response, request)
    if request.deadline is not None and arrival > request.deadline:
        reasons["past_deadline"] = (
            f"it was {duration(arrival - request.deadline)} past its deadline"
        )
    pointers = with_mandate(request.depends_on)
    found = drift(history, pointers, request.bound, response, request.mandate_version)
    if found.changed == "yes":
        reasons["state_changed"] = describe(history, found)
    return reasons


def admit(history: History, response: ResponseFact) -> Admission:
    """Every claim's disposition when `response` arrived, and why it was late, if it was."""
    claims = [admit_claim(history, claim, response) for claim in response.claims]
    return Admission(response.id, response.request_id, list(lateness(history, response)), claims)


def admissions(history: History, response_id: str | None) -> list[Admission]:
    """`admit` for the response with this id, or for each one in order."""
    if response := history.find(response_id, ResponseFact):
        return [admit(history, response)]
    responses = [fact for fact in history.facts.values() if isinstance(fact, ResponseFact)]
    if response_id is None:
        return [admit(history, response) for response in responses]
    if replies := history.deliveries.get(response_id):
        hint = f"That is a request, answered by {listed(reply.id for reply in replies)}."
    elif responses:
        hint = f"Nearest: {listed(nearest(response_id, (fact.id for fact in responses)))}."
    else:
        hint = "It has no responses."
    raise TracestoreError(f"Agent {history.agent} has no response {response_id}. {hint}")
