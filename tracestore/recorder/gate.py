"""The audit's own rules, run on a commit before it is written.

They need only a handful of records, so each check folds those into a history of its own. Nothing
then grows with the length of the run.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import attrgetter

from tracestore.recorder.answers import Delivery, Sent
from tracestore.recorder.past_states import PastState
from tracestore.replay.history.facts import CommitFact, Fact, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.history.orders import Orders
from tracestore.replay.records.models import Decision, Record, Run, State
from tracestore.replay.rules.admission import STALE, ClaimAdmission, admit_claim, rule_on
from tracestore.replay.rules.audit import findings_on
from tracestore.replay.rules.evidence import logical_result
from tracestore.replay.rules.findings import Finding
from tracestore.replay.values.codec import Json


@dataclass(frozen=True, slots=True)
class Verdict:
    """How an answer stands now. It is true if the answer is `usable`."""

    usable: bool
    """It is an answer, and every claim is admitted."""
    reason: str
    claims: list[ClaimAdmission]

    def __bool__(self) -> bool:
        return self.usable


class Gate:
    """One prospective commit, with the records that bear on it."""

    def __init__(
        self,
        run: Run,
        opened: Decision,
        commit: Decision,
        versions: Iterable[PastState],
        orders: Orders,
        answers: Iterable[Delivery],
        unanswered: Iterable[Sent] = (),
    ) -> None:
        deliveries = {one.id: one for each in answers for one in (each.first, each) if one}
        requests = [*unanswered, *(one.sent for one in deliveries.values())]
        asked = {sent.id: sent for sent in requests}
        named = [version for one in deliveries.values() for version in one.versions]
        named += [sent.bound for sent in asked.values() if sent.bound]
        # A version that was read back has only a bound on its time, so the earliest is the best.
        by_time = sorted((*named, *versions), key=attrgetter("at"), reverse=True)
        states = {version.number: version for version in by_time}
        records: dict[str, Record | PastState] = {}
        history = self._history = History(run.agent, partial(_loaded, records))

        def add(record: Record) -> Fact:
            records[record.id] = record
            return history.add(record)

        add(run)
        add(opened)
        # Requests go before all states, so that one asked before any state stays unbound.
        known = [(sent.noted.stored, sent.serial) for sent in asked.values() if sent.noted]
        for request, _ in sorted(known, key=lambda one: (one[0].at, one[1])):
            add(request)
        for number, version in sorted(states.items()):
            if version.can_be_had:
                records[add(_snapshot(version, {})).id] = version
            else:
                history.current = max(number, history.current or 0)
        for delivery in sorted(deliveries.values(), key=Delivery.order):
            add(delivery.stored)
        fact = add(commit)
        assert isinstance(fact, CommitFact)
        self._commit, self._links = fact, Links(history, orders)

    def findings(self) -> list[Finding]:
        return findings_on(self._links, self._commit)

    def response(self, delivery: Delivery) -> ResponseFact:
        fact = self._history.find(delivery.id, ResponseFact)
        assert fact is not None
        return fact

    def claims(self, delivery: Delivery) -> list[ClaimAdmission]:
        fact = self.response(delivery)
        return [admit_claim(self._history, claim, fact, self._commit) for claim in fact.claims]

    def stale(self, delivery: Delivery, claim_ids: Container[str]) -> list[str]:
        """Why each of these claims is stale, for those that are."""
        history, fact, commit = self._history, self.response(delivery), self._commit
        return [
            admit_claim(history, claim, fact, commit).reason
            for claim in fact.claims
            if claim.id in claim_ids and rule_on(history, claim, fact, commit)[0] in STALE
        ]

    def result(self, delivery: Delivery) -> tuple[str, ...]:
        """A key that the deliveries of one logical result share."""
        return logical_result(self._history, self.response(delivery))


def _loaded(records: dict[str, Record | PastState], id: str) -> Record:
    """A state is rebuilt only when a rule reads it, so many of them are never held at once."""
    found = records[id]
    return _snapshot(found, found.state()) if isinstance(found, PastState) else found


def _snapshot(version: PastState, state: Json) -> State:
    """A state record that shares `state`, under an id that no real record can have."""
    own = {"id": f"\0{version.number}", "version": version.number, "at": version.at}
    return _STATE.model_copy(update={**own, "snapshot": state})


_STATE = State.model_construct(agent="", id="", at=datetime.min, version=0)
