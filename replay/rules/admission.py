"""What may be done with each claim of a response, and whether the response came late."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    DecisionLife,
    Pointers,
    RequestFact,
    ResponseFact,
    StepFact,
)
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import ClaimType, Disposition
from tracestore.replay.rules.staleness import Drift, changes, describe, drift, with_mandate
from tracestore.replay.text.wording import duration, listed
from tracestore.replay.values.comparison import Change
from tracestore.replay.values.pointers import MISSING, value_at
from tracestore.replay.values.times import format_time

LateReason: TypeAlias = Literal["decision_ended", "past_deadline", "state_changed"]
_Cause: TypeAlias = Literal[
    "repeat", "no_request", "no_answer", "expired", "drift", "ended", "foreign", "fresh"
]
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
    mandate = request.mandate_version if concludes else None
    found = drift(history, dependencies(claim, request), request.bound, now, mandate)
    stale: Disposition = "recompute" if concludes else "refresh"
    if claim.valid_until is not None and claim.valid_until < now.at:
        return stale, "expired", found
    if found.changed != "no":
        return stale if found.changed == "yes" else "unverifiable", "drift", found
    if concludes and commit is None and request.decision.ended_before(response):
        return "historical", "ended", None
    if concludes and commit is not None and request.decision is not commit.decision:
        return "historical", "foreign", None
    return "admit", "fresh", None


def admit_claim(
    history: History, claim: ClaimFact, response: ResponseFact, commit: CommitFact | None = None
) -> ClaimAdmission:
    """`rule_on`, explained."""
    disposition, cause, found = rule_on(history, claim, response, commit)
    request = history.find(response.request_id, RequestFact)
    depends_on = list(dict.fromkeys(dependencies(claim, request)))
    if response.repeats is not None and cause == "repeat":
        reason = f"{response.id} repeats {response.repeats.id}"
    elif request is None:
        reason = f"its request {response.request_id} is not in the log"
    elif cause == "no_answer":
        reason = f"{response.id} is no answer: its status is {response.status}"
    elif found is not None:
        reason = _staleness(history, claim, (commit or response).at, cause, found)
    elif cause == "ended":
        reason = f"it was worked out for a decision that had ended: {_ending(request.decision)}"
    elif cause == "foreign":
        reason = f"it was worked out for another decision, {request.decision.id}"
    else:
        reason = _freshness(history, depends_on, request.bound, (commit or response).current)
    changed = changes(history, found) if found else []
    return ClaimAdmission(
        claim.id, claim.type, disposition, reason, claim.source_at, depends_on, changed
    )


def _staleness(
    history: History, claim: ClaimFact, now: datetime, cause: _Cause, found: Drift
) -> str:
    if cause != "expired" or claim.valid_until is None:
        return describe(history, found)
    expiry = f"it expired {duration(now - claim.valid_until)} earlier"
    also = f", and {describe(history, found)}" if found.changed == "yes" else ""
    return f"{expiry}, at {format_time(claim.valid_until)}{also}"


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
    if request.deadline is not None and response.at > request.deadline:
        reasons["past_deadline"] = (
            f"it was {duration(response.at - request.deadline)} past its deadline"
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
