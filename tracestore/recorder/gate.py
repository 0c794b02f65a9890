"""The audit's own rules, run on a commit before it is written.

They need only a handful of records, so each check folds those into a history of its own. Nothing
then grows with the length of the run.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from tracestore.recorder.book import Version
from tracestore.recorder.calls import Answer, Call
from tracestore.replay.admission import ClaimAdmission, admit_claim
from tracestore.replay.audit.findings import Finding
from tracestore.replay.audit.run import findings_on
from tracestore.replay.evidence import logical_result
from tracestore.replay.facts import CommitFact, ResponseFact
from tracestore.replay.history import History
from tracestore.replay.links import Links
from tracestore.replay.records import Decision, Run, State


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
        answers: Iterable[Answer],
        calls: Iterable[Call] = (),
    ) -> None:
        deliveries = {one for answer in answers for one in (answer, answer._first) if one}
        asked = {call.id: call for call in (*calls, *(answer._call for answer in deliveries))}
        states = {version.number: version.state for version in versions}
        history = self._history = History(run.agent)
        history.add(run)
        history.add(opened)
        # Requests go before all states, so that one asked before any state stays unbound.
        for call in asked.values():
            if call._request is not None:
                history.add(call._request)
            if call._bound is not None:
                states.setdefault(call._bound.number, call._bound.state)
        for number, state in states.items():
            if number is not None:
                fields = {"snapshot": state} if state is not None else {"patch": []}
                if state is None:
                    fields["base_version"] = -1
                fields.update(id=f"\0{number}", version=number)
                history.add(_STATE.model_copy(update=fields))
        for answer in sorted(deliveries, key=attrgetter("_serial")):
            history.add(answer._stored)
        fact = history.add(commit)
        assert isinstance(fact, CommitFact)
        self._commit = fact

    def findings(self) -> list[Finding]:
        return findings_on(Links(self._history), self._commit)

    def response(self, answer: Answer) -> ResponseFact:
        fact = self._history.find(answer.id, ResponseFact)
        assert fact is not None
        return fact

    def claims(self, answer: Answer) -> list[ClaimAdmission]:
        fact = self.response(answer)
        return [admit_claim(self._history, claim, fact, self._commit) for claim in fact.claims]

    def result(self, answer: Answer) -> tuple[str, ...]:
        """A key that the deliveries of one logical result share."""
        return logical_result(self._history, self.response(answer))


_STATE = State.model_construct(agent="", id="", at=None, version=0)
