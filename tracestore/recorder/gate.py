"""The audit's own rules, run on a commit before it is written.

They need only a handful of records, so each check folds those into a history of its own. Nothing
then grows with the length of the run.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from tracestore.recorder.answers import Delivery, Sent
from tracestore.recorder.current_state import Version
from tracestore.replay.history.facts import CommitFact, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Decision, Run, State
from tracestore.replay.rules.admission import ClaimAdmission, admit_claim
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
        versions: Iterable[Version],
        answers: Iterable[Delivery],
        unanswered: Iterable[Sent] = (),
    ) -> None:
        deliveries = {one.id: one for each in answers for one in (each.first, each) if one}
        requests = [*unanswered, *(one.sent for one in deliveries.values())]
        asked = {sent.id: sent for sent in requests}
        states = {version.number: version.state for version in versions}
        history = self._history = History(run.agent)
        history.add(run)
        history.add(opened)
        # Requests go before all states, so that one asked before any state stays unbound.
        for sent in asked.values():
            if sent.noted is not None:
                history.add(sent.noted.stored)
            if sent.bound is not None:
                states.setdefault(sent.bound.number, sent.bound.state)
        for number, state in states.items():
            if number is not None and state is not None:
                history.add(_snapshot(number, state))
            elif number is not None:
                history.current = max(number, history.current or 0)
        for delivery in sorted(deliveries.values(), key=Delivery.order):
            history.add(delivery.stored)
        fact = history.add(commit)
        assert isinstance(fact, CommitFact)
        self._commit = fact

    def findings(self) -> list[Finding]:
        return findings_on(Links(self._history), self._commit)

    def response(self, delivery: Delivery) -> ResponseFact:
        fact = self._history.find(delivery.id, ResponseFact)
        assert fact is not None
        return fact

    def claims(self, delivery: Delivery) -> list[ClaimAdmission]:
        fact = self.response(delivery)
        return [admit_claim(self._history, claim, fact, self._commit) for claim in fact.claims]

    def result(self, delivery: Delivery) -> tuple[str, ...]:
        """A key that the deliveries of one logical result share."""
        return logical_result(self._history, self.response(delivery))


def _snapshot(number: int, state: Json) -> State:
    """A state record that shares `state`, under an id that no real record can have."""
    return _STATE.model_copy(update={"id": f"\0{number}", "version": number, "snapshot": state})


_STATE = State.model_construct(agent="", id="", at=datetime.min, version=0)
