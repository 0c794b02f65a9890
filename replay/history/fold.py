"""One agent's records, folded in order into the facts that every rule reads.

Each fact knows its position, so a rule can judge it right after it was added (the live gate) or
after the last record (the audit, which then also sees the links that point ahead).
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from sys import intern
from typing import Any, Self, TypeAlias, TypeVar

from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    DecisionLife,
    Effects,
    Fact,
    OutcomeFact,
    Pointers,
    RequestFact,
    ResponseFact,
    Settings,
    StateFact,
    StepFact,
    UseFact,
    ValidationFact,
)
from tracestore.replay.history.versions import States, base_of
from tracestore.replay.records.models import (
    ANSWERS,
    Claim,
    Decision,
    Outcome,
    Record,
    Request,
    Response,
    Run,
    State,
    Validation,
)
from tracestore.replay.records.parsing import data_of
from tracestore.replay.values.amounts import ZERO, amount
from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.comparison import fingerprint

OPAQUE = ClaimFact("output", "conclusion", ("",))
"""The one claim of an answer that states none."""

_SHORT_PATCH = 400
_MOST_SHARED = 10_000

_Place: TypeAlias = tuple[str, int, datetime, int | None, Settings]
_Kind = TypeVar("_Kind", bound=Fact)
_Shared = TypeVar("_Shared", bound=tuple[Any, ...])


class History:
    """The facts of one agent. `load` reads a record again by id; without it, all are held."""

    def __init__(self, agent: str, load: Callable[[str], Record] | None = None) -> None:
        self.agent = agent
        self._held: dict[str, Record] | None = None
        if load is None:
            self._held = {}
            load = self._held.__getitem__
        self.record = load
        self.facts: dict[str, Fact] = {}
        """By record id, in the agent's order."""
        self.decisions: dict[str, DecisionLife] = {}
        self.deliveries: dict[str, list[ResponseFact]] = {}
        """The responses to each request id, in order."""
        self.states = States(load)
        self.current: int | None = None
        self.settings = Settings()
        self.lost: dict[str, int] = {}
        """How many records were dropped before each record that says so."""
        self.inferred_times = 0
        self._open: dict[str, DecisionLife] = {}
        self._first_deliveries: dict[tuple[str, bytes], ResponseFact] = {}
        self._shared: dict[Any, Any] = {}

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        """The history of one agent's records, given in log order."""
        ordered = sorted(records, key=attrgetter("at"))
        history = cls(ordered[0].agent if ordered else "")
        for record in ordered:
            history.add(record)
        return history

    def find(self, id: str | None, kind: type[_Kind]) -> _Kind | None:
        """The fact with this id, if it is in the log and of this kind."""
        fact = self.facts.get(id) if id is not None else None
        return fact if isinstance(fact, kind) else None

    def add(self, record: Record) -> Fact:
        """Fold in the next record in the agent's order: by `at`, then by log position."""
        if self._held is not None:
            self._held[record.id] = record
        if record.lost_before:
            self.lost[record.id] = record.lost_before
        self.inferred_times += record.at_inferred
        place = record.id, len(self.facts), record.at, self.current, self.settings
        fact = self.facts[record.id] = _FOLDS[record.kind](self, record, place)
        return fact

    def _request(self, record: Request, place: _Place) -> Fact:
        decision, displaced = self._decision(record)
        fact = RequestFact(
            *place,
            decision,
            intern(record.tool),
            self._known_version(record.snapshot_version),
            record.mandate_version,
            self._pointers(record.depends_on),
            record.deadline,
        )
        _raise_current(fact, record.snapshot_version)
        _end(displaced, fact)
        decision.requests.append(fact)
        return fact

    def _response(self, record: Response, place: _Place) -> Fact:
        echo = record.decision_id, record.snapshot_version, record.mandate_version
        if record.claims:
            claims = self._claims(record.claims)
        else:
            claims = (OPAQUE,) if record.status in ANSWERS else ()
        fact = ResponseFact(
            *place,
            self._known_id(record.request_id),
            record.status,
            record.result_id,
            None if echo == (None, None, None) else echo,
            claims,
            None,
        )
        earlier = self.deliveries.get(fact.request_id)
        if earlier is None:
            self.deliveries[fact.request_id] = [fact]
            return fact
        # Most requests get one response, so content is compared only once there is a second.
        if len(earlier) == 1:
            self._first_deliveries[content_of(self.record(earlier[0].id))] = earlier[0]
        first = self._first_deliveries.setdefault(content_of(self.record(record.id)), fact)
        fact.repeats = None if first is fact else first
        earlier.append(fact)
        return fact

    def _step(self, record: Decision, place: _Place) -> Fact:
        decision, displaced = self._decision(record)
        if record.snapshot_version is not None:
            decision.bound = self._known_version(record.snapshot_version)
        if decision.expires_at is None:
            decision.expires_at = record.expires_at
        fact: Fact
        if record.phase == "committed":
            fact = self._commit(record, place, decision)
        else:
            fact = StepFact(*place, decision, record.phase)
        _raise_current(fact, record.snapshot_version)
        _end(displaced, fact)
        if record.phase != "opened":
            _end(decision, fact)
            if self._open.get(decision.thread) is decision:
                del self._open[decision.thread]
        if record.phase == "abandoned" and decision.abandoned is None:
            decision.abandoned = fact.position
        return fact

    def _commit(self, record: Decision, place: _Place, decision: DecisionLife) -> CommitFact:
        action, uses = record.action, None
        if record.uses is not None:
            uses = tuple(
                UseFact(
                    use.response_id and self._known_id(use.response_id),
                    use.request_id,
                    use.claim_id and intern(use.claim_id),
                    use.role,
                )
                for use in record.uses
            )
        fact = CommitFact(
            *place,
            decision,
            decision.bound,
            record.mandate_version,
            intern(action.type) if action else None,
            self._effects(action.effects) if action else None,
            self._pointers(action.depends_on) if action else None,
            uses,
        )
        decision.commits.append(fact)
        return fact

    def _validation(self, record: Validation, place: _Place) -> Fact:
        fact = ValidationFact(
            *place,
            self._known_decision(record.decision_id),
            record.commit_id and self._known_id(record.commit_id),
            intern(record.validator),
            record.verdict == "pass",
            self._known_version(record.snapshot_version),
        )
        _raise_current(fact, record.snapshot_version)
        return fact

    def _outcome(self, record: Outcome, place: _Place) -> Fact:
        return OutcomeFact(
            *place,
            record.decision_id and self._known_decision(record.decision_id),
            record.commit_id and self._known_id(record.commit_id),
            record.status,
            record.fill_id,
            self._effects(record.effects),
        )

    def _state(self, record: State, place: _Place) -> Fact:
        outcome_ids = tuple(map(self._known_id, record.outcome_ids or ()))
        fact = StateFact(*place, record.version, None, outcome_ids, None)
        if record.patch is not None:
            fact.base = self._known_version(base_of(record.version, record.base_version))
            if self._held is None and len(patch := encode(record.patch)) <= _SHORT_PATCH:
                fact.patch = bytes(memoryview(patch))  # The encoder leaves room to spare.
        self.states.add(fact)
        if self.current is None or record.version > self.current:
            self.current = record.version
        return fact

    def _run(self, record: Run, place: _Place) -> Fact:
        fact = Fact(*place)
        while self._open:
            _end(self._open.popitem()[1], fact)
        ledger = [(entry.path, amount(entry.tolerance) or ZERO) for entry in record.ledger or ()]
        self.settings = Settings(record.id, tuple(record.volatile or ()), tuple(ledger))
        return fact

    def _decision(self, record: Request | Decision) -> tuple[DecisionLife, DecisionLife | None]:
        """The decision that `record` names, and the one that it displaces by starting."""
        decision = self.decisions.get(record.decision_id)
        if decision is not None:
            return decision, None
        bound = self.current if record.snapshot_version is None else record.snapshot_version
        decision = DecisionLife(record.decision_id, record.thread, bound, [], [])
        displaced = self._open.get(record.thread)
        self.decisions[decision.id] = self._open[record.thread] = decision
        return decision, displaced

    # Equal values share one object, which halves the memory of a long history.

    def _known_id(self, id: str) -> str:
        fact = self.facts.get(id)
        return id if fact is None else fact.id

    def _known_decision(self, id: str) -> str:
        decision = self.decisions.get(id)
        return id if decision is None else decision.id

    def _known_version(self, version: int | None) -> int | None:
        return self.current if version == self.current else version

    def _share(self, value: _Shared) -> _Shared:
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        shared: _Shared = self._shared.setdefault(value, value)
        return shared

    def _pointers(self, pointers: list[str] | None) -> Pointers | None:
        return None if pointers is None else self._share(tuple(pointers))

    def _claims(self, claims: list[Claim]) -> tuple[ClaimFact, ...]:
        facts, dated = [], False
        for claim in claims:
            times = claim.source_at, claim.valid_until
            facts.append(
                ClaimFact(intern(claim.id), claim.type, self._pointers(claim.depends_on), *times)
            )
            dated = dated or any(times)
        return tuple(facts) if dated else self._share(tuple(facts))

    def _effects(self, effects: Mapping[str, Json] | None) -> Effects | None:
        if effects is None:
            return None
        pairs = tuple([(intern(pointer), added) for pointer, added in effects.items()])
        # 5 equals 5.0, which a message would spell differently.
        return pairs if Decimal in map(type, effects.values()) else self._share(pairs)


_FOLDS: dict[str, Callable[[History, Any, _Place], Fact]] = {
    "request": History._request,
    "response": History._response,
    "decision": History._step,
    "validation": History._validation,
    "outcome": History._outcome,
    "state": History._state,
    "run": History._run,
}


def _raise_current(fact: Fact, stated: int | None) -> None:
    """A record that states a higher version than the current one raises it, for itself alone."""
    if stated is not None and (fact.current is None or stated > fact.current):
        fact.current = stated


def _end(decision: DecisionLife | None, by: Fact) -> None:
    if decision is not None and decision.ended_by is None:
        decision.ended_by = by


def content_of(response: Record) -> tuple[str, bytes]:
    """What a repeat has in common with its first delivery."""
    data = data_of(response)
    return data["request_id"], fingerprint(
        [data.get(key) for key in ("status", "output", "claims")]
    )
