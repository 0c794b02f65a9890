"""One agent's records, folded in order into the facts that every rule reads.

Each fact knows its position, so a rule can judge it right after it was added (the live gate) or
after the last record (the audit, which then also sees the links that point ahead).
"""

from collections.abc import Callable, Iterable
from operator import attrgetter
from sys import intern
from typing import Any, Self

from tracestore.replay.history.contents import Contents
from tracestore.replay.history.extracts import OPAQUE, Extracts, Place, content_of, settings_of
from tracestore.replay.history.facts import (
    CommitFact,
    DecisionLife,
    Fact,
    PromptFact,
    RefusalFact,
    RequestFact,
    ResponseFact,
    RunEndFact,
    StateFact,
    StepFact,
    UseFact,
    ValidationFact,
)
from tracestore.replay.history.versions import base_of
from tracestore.replay.records.models import (
    ANSWERS,
    CommitPrompt,
    Decision,
    Outcome,
    Record,
    Request,
    Response,
    Run,
    State,
    Use,
    Validation,
)
from tracestore.replay.records.refusals import refused_commit
from tracestore.replay.values.codec import encode

_SHORT_PATCH = 400


class History(Contents):
    """The facts of one agent. `load` reads a record again by id; without it, all are held."""

    def __init__(self, agent: str, load: Callable[[str], Record] | None = None) -> None:
        self._held: dict[str, Record] | None = None
        if load is None:
            self._held = {}
            load = self._held.__getitem__
        super().__init__(agent, load)
        self._open: dict[str, DecisionLife] = {}
        self._first_deliveries: dict[tuple[str, bytes], ResponseFact] = {}
        self._extracts = Extracts()

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        """The history of one agent's records, given in log order."""
        ordered = sorted(records, key=attrgetter("at"))
        history = cls(ordered[0].agent if ordered else "")
        for record in ordered:
            history.add(record)
        return history

    def add(self, record: Record) -> Fact:
        """Fold in the next record in the agent's order: by `at`, then by log position."""
        self.links = None
        if self._held is not None:
            self._held[record.id] = record
        if record.lost_before:
            self.lost[record.id] = record.lost_before
            self._losses.append(len(self.facts))
        if record.at_inferred:
            self.inferred.add(record.id)
        if record.erased:
            self.erased[record.erased].append(record.id)
        if record.clock_at is not None:
            self._clocks[record.id] = record.clock_at
        place = record.id, len(self.facts), record.at, self.current, self.settings
        fact = self.facts[record.id] = _FOLDS[record.kind](self, record, place)
        return fact

    def _request(self, record: Request, place: Place) -> Fact:
        decision, displaced = self._decision(record)
        fact = RequestFact(
            *place,
            decision,
            intern(record.tool),
            self._known_version(record.snapshot_version),
            record.mandate_version,
            self._extracts.pointers(record.depends_on),
            record.deadline,
            record.type == "model",
            record.call_id is not None,
        )
        _raise_current(fact, record.snapshot_version)
        _end(displaced, fact)
        decision.requests.append(fact)
        return fact

    def _response(self, record: Response, place: Place) -> Fact:
        echo = record.decision_id, record.snapshot_version, record.mandate_version
        if record.claims:
            claims = self._extracts.claims(record.claims)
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

    def _step(self, record: Decision, place: Place) -> Fact:
        decision, displaced = self._decision(record)
        if record.snapshot_version is not None:
            decision.bound = self._known_version(record.snapshot_version)
        fact: Fact
        if record.phase == "committed":
            fact = CommitFact(*place, *self._commit(record, decision, decision.bound))
            decision.commits.append(fact)
        else:
            fact = StepFact(*place, decision, record.phase)
        if decision.expires_at is None and record.expires_at is not None:
            decision.expires_at, decision.expiry_stated = record.expires_at, fact
        _raise_current(fact, record.snapshot_version)
        _end(displaced, fact)
        goes_on = type(fact) is CommitFact and fact.prompt is not None and fact.acts
        if record.phase not in ("opened", "proposed") and not goes_on:
            _end(decision, fact)
            if self._open.get(decision.thread) is decision:
                del self._open[decision.thread]
        if record.phase == "abandoned" and decision.abandoned is None:
            decision.abandoned = fact.position
        return fact

    def _commit(self, record: Decision, decision: DecisionLife, bound: int | None) -> Any:
        """The fields that a commit has besides its place."""
        action, uses = record.action, None
        if record.uses is not None:
            uses = tuple(map(self._use, record.uses))
        return (
            decision,
            bound,
            record.mandate_version,
            intern(action.type) if action else None,
            self._extracts.effects(action.effects) if action else None,
            self._extracts.pointers(action.depends_on) if action else None,
            uses,
            action and action.order_id,
            self._extracts.shared(tuple(action.needs)) if action and action.needs else (),
            record.prompt and self._prompt(record.prompt),
        )

    def _use(self, use: Use) -> UseFact:
        response_id = use.response_id and self._known_id(use.response_id)
        return UseFact(response_id, use.request_id, use.claim_id and intern(use.claim_id), use.role)

    def _prompt(self, prompt: CommitPrompt) -> PromptFact:
        orders = tuple(map(self._known_id, prompt.orders or ()))
        return PromptFact(
            orders, self._extracts.shared(tuple(prompt.unrecorded or ())), prompt.repeats
        )

    def _validation(self, record: Validation, place: Place) -> Fact:
        fact = ValidationFact(
            *place,
            self._known_decision(record.decision_id),
            record.commit_id and self._known_id(record.commit_id),
            intern(record.validator),
            record.verdict == "pass",
            self._known_version(record.snapshot_version),
        )
        _raise_current(fact, record.snapshot_version)
        decision = None if fact.passed else self.decisions.get(record.decision_id)
        if decision is None or (commit := refused_commit(record)) is None:
            return fact
        # The release kept only the action of a refused commit, and the version then current.
        stated = commit.snapshot_version
        fields = self._commit(commit, decision, decision.bound if stated is None else stated)
        refusal = RefusalFact(*place, *fields, validation=fact)
        refusal.current = fact.current
        decision.refused = decision.refused or refusal
        return refusal

    def _outcome(self, record: Outcome, place: Place) -> Fact:
        return self._extracts.outcome(
            record,
            place,
            record.decision_id and self._known_decision(record.decision_id),
            record.commit_id and self._known_id(record.commit_id),
        )

    def _state(self, record: State, place: Place) -> Fact:
        outcome_ids = tuple(map(self._known_id, record.outcome_ids)) if record.outcome_ids else ()
        fact = StateFact(*place, record.version, None, outcome_ids, None)
        if record.patch is not None:
            fact.base = self._known_version(base_of(record.version, record.base_version))
            if self._held is None and len(patch := encode(record.patch)) <= _SHORT_PATCH:
                fact.patch = bytes(memoryview(patch))  # The encoder leaves room to spare.
        self.states.add(fact)
        if record.polled:
            self.polls[record.id] = tuple(record.polled.items())
        if self.current is None or record.version > self.current:
            self.current = record.version
            self._note_time(record.clock_at or record.at, record.version)
        return fact

    def _run(self, record: Run, place: Place) -> Fact:
        fact = RunEndFact(*place) if record.closed else Fact(*place)
        while self._open:
            _end(self._open.popitem()[1], fact)
        if not record.closed:
            self.settings = settings_of(record)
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


_FOLDS: dict[str, Callable[[History, Any, Place], Fact]] = {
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
