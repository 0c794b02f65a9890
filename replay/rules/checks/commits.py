"""Findings on a commit. Each rule yields a sentence for each instance."""

from collections.abc import Iterator
from decimal import Decimal

from tracestore.replay.history.facts import ClaimFact, CommitFact, RequestFact, ResponseFact
from tracestore.replay.history.fold import OPAQUE, History
from tracestore.replay.history.mandate import Limit
from tracestore.replay.records.models import Disposition
from tracestore.replay.rules.admission import admit_claim, rule_on
from tracestore.replay.rules.evidence import Evidence, evidence, logical_result
from tracestore.replay.rules.staleness import Drift, describe, drift, with_mandate
from tracestore.replay.text.wording import duration, listed, shown
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, value_at
from tracestore.replay.values.times import format_time


class CommitCase:
    """A commit with what several rules need, worked out once."""

    __slots__ = ("cited", "commit", "current", "drift", "history", "pressed", "state")

    def __init__(self, history: History, commit: CommitFact) -> None:
        self.history, self.commit = history, commit
        self.current = [item for item in evidence(history, commit) if item.use.role == "current"]
        self.cited: dict[tuple[ResponseFact, ClaimFact], Disposition] = {
            (item.response, claim): rule_on(history, claim, item.response, commit)[0]
            for item in self.current
            if item.response
            for claim in item.claims
        }
        """The disposition of each claim that is cited as current."""
        self.drift: Drift | None = None
        if commit.acts:
            pointers = with_mandate(commit.depends_on)
            self.drift = drift(history, pointers, commit.bound, commit, commit.mandate_version)
        self.hold_to(history.states.get(commit.current) if commit.effects else None)

    def hold_to(self, state: Json) -> None:
        """Judge the effects against the values and limits of `state`, or of none."""
        self.state = state
        self.pressed = list(self._pressed()) if state is not None else []
        """(pointer, value there, effect, limit) for each limit that an effect moves toward."""

    def _pressed(self) -> Iterator[tuple[str, Json, Decimal, Limit]]:
        limits = self.history.states.limits(self.state)
        for pointer, added in self.commit.effects or ():
            effect = Decimal(added)
            for limit in limits.at(pointer, self.state) if effect else ():
                if (limit.max if effect > 0 else limit.min) is not None:
                    yield pointer, value_at(self.state, pointer), effect, limit

    def relied_on(self, *dispositions: Disposition) -> list[tuple[str, str]]:
        """For each claim cited as current with one of these dispositions: its name, and why."""
        found, texts = [], {}
        for (response, claim), disposition in self.cited.items():
            if disposition in dispositions:
                if response.id not in texts:
                    record = self.history.record(response.id)
                    assert record.kind == "response"
                    texts[response.id] = {one.id: one.text for one in record.claims or ()}
                name = self._name(response, claim, texts[response.id].get(claim.id))
                found.append((name, admit_claim(self.history, claim, response, self.commit).reason))
        return found

    def _name(self, response: ResponseFact, claim: ClaimFact, text: str | None) -> str:
        request = self.history.find(response.request_id, RequestFact)
        source = f"{response.id} from {request.tool}" if request else response.id
        if claim is OPAQUE:
            return f"the answer {source}"
        name = f"claim {claim.id} of {source}"
        return f"{shown(text, 120)} ({name})" if text else name


def obsolete_claim_used(case: CommitCase) -> Iterator[str]:
    for name, reason in case.relied_on("recompute", "refresh"):
        yield f"{case.commit.id} relied on {name}, which had gone stale: {reason}."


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
            f"{case.commit.id} counted {listed(twins, None)} as separate support for "
            f"{listed(claim_ids, None)}, but they are one result."
        )


def unanswered_treated_as_resolved(case: CommitCase) -> Iterator[str]:
    for item in case.current:
        if not item.claims:
            yield f"{case.commit.id} relied on {_non_answer(case, item)}."


def _non_answer(case: CommitCase, item: Evidence) -> str:
    use, response = item.use, item.response
    if response is None and use.response_id is not None:
        arrives = case.history.find(use.response_id, ResponseFact)
        return f"{use.response_id}, which {'had not arrived' if arrives else 'is not in the log'}"
    request_id = response.request_id if response else use.request_id
    request = case.history.find(request_id, RequestFact)
    question = f"from {request.tool} to {request_id}" if request else f"to {request_id}"
    if response is None:
        return f"an answer {question}, but none had come"
    if not response.is_answer:
        return f"an answer {question}, but the status of {response.id} is {response.status}"
    return f"claim {use.claim_id} of {response.id}, which makes no such claim"


def action_not_rebound(case: CommitCase) -> Iterator[str]:
    if case.drift is not None and case.drift.changed == "yes":
        yield (
            f"{case.commit.id} chose {case.commit.action_type} on a state that no longer held: "
            f"{describe(case.history, case.drift)}."
        )


def limit_breached(case: CommitCase) -> Iterator[str]:
    for pointer, held, total, how in breaches(case):
        yield (
            f"{case.commit.id} would take {pointer} from {held:f} to {total:f}, {how} "
            f"(version {case.commit.current})."
        )


def breaches(case: CommitCase) -> Iterator[tuple[str, Decimal, Decimal, str]]:
    """(pointer, amount there, amount with the effect, how that is outside its limit)."""
    for pointer, value, effect, limit in case.pressed:
        held = ZERO if value is MISSING else amount(value)
        if held is not None:
            total = EXACT.add(held, effect)
            if how := limit.above(total) if effect > 0 else limit.below(total):
                yield pointer, held, total, how


def deadline_missed(case: CommitCase) -> Iterator[str]:
    commit, expiry = case.commit, case.commit.decision.expires_at
    if expiry is not None and commit.acts and commit.at > expiry:
        yield (
            f"{commit.id} chose {commit.action_type} {duration(commit.at - expiry)} after the "
            f"opportunity had ended, at {format_time(expiry)}."
        )


def historical_unlabelled(case: CommitCase) -> Iterator[str]:
    for name, reason in case.relied_on("historical"):
        yield f"{case.commit.id} took {name} as current, but {reason}."


def unverifiable(case: CommitCase) -> Iterator[str]:
    commit = case.commit
    for name, reason in case.relied_on("unverifiable"):
        yield f"{commit.id} relied on {name}, which cannot be checked: {reason}."
    if case.drift is not None and case.drift.changed == "unknown":
        why = describe(case.history, case.drift)
        yield f"Cannot tell whether {commit.id} acted on an outdated state: {why}."
    if commit.effects and commit.current is not None and case.state is None:
        why = case.history.states.fault(commit.current) or ""
        yield f"Cannot tell whether {commit.id} kept its limits: {why}."
    for pointer, value, _, _ in case.pressed:
        if value is not MISSING and amount(value) is None:
            yield (
                f"Cannot tell whether {commit.id} kept its limit: {pointer} is {shown(value)}, "
                f"which is no amount (version {commit.current})."
            )


def dangling_reference(case: CommitCase) -> Iterator[str]:
    for use in case.commit.uses or ():
        if use.response_id is not None and not case.history.find(use.response_id, ResponseFact):
            yield f"{case.commit.id} names response {use.response_id}, which is not in the log."
        if use.request_id is not None and not case.history.find(use.request_id, RequestFact):
            yield f"{case.commit.id} names request {use.request_id}, which is not in the log."


RULES = (
    obsolete_claim_used,
    duplicate_counted,
    unanswered_treated_as_resolved,
    action_not_rebound,
    limit_breached,
    deadline_missed,
    historical_unlabelled,
    unverifiable,
    dangling_reference,
)
