"""The private core of one decision: its state version, its evidence and its own records."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from tracestore.recorder.answers import Answer, Delivery, Sent, delivery_of
from tracestore.recorder.calls import CallCore
from tracestore.recorder.core import Core
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.gate import Gate
from tracestore.recorder.values import stored
from tracestore.recorder.versions import Version
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Decision

_MOST_AT_HAND = 4
"""So many of the versions that a decision asked about are kept whole, to save a rebuild."""


class DecisionCore:
    """Making one opens a decision on the current state, and ends any other in its `thread`.

    Hold the journal's lock around `settle`, `step`, `gate` and `gate_for`.
    """

    def __init__(
        self,
        core: Core,
        *,
        expires_in: Seconds | None = None,
        thread: str | None = None,
        plan: Any = None,
        meta: Mapping[str, Any] | None = None,
    ) -> None:
        self.core, self.journal = core, core.journal
        journal, life = core.journal, seconds(expires_in, "expires_in")
        with journal.lock:
            id, now, current = journal.new_id("d"), journal.now(), core.state.current
            if thread is None and core.unsettled:
                thread = id
            opened = journal.make(
                Decision,
                f"{id}.open",
                now,
                decision_id=id,
                phase="opened",
                thread=thread,
                snapshot_version=current.number,
                mandate_version=current.mandate,
                expires_at=None if life is None else journal.real(now) + timedelta(seconds=life),
                plan=stored(plan),
                meta=stored(meta),
            )
            self._opened = journal.record(opened)
            self.id, self.thread = id, self._opened.thread
            self.bound = current
            """The version that its next request or commit is about."""
            self.evidence = DecisionEvidence(journal.next_serial())
            self.settled = False
            """Whether it has been committed or abandoned."""
            self.has_unsent_order = False
            """Whether it has made an order that is tracked, and no request since."""
            self.has_acted = False
            """Whether it has made an order from a prompt, after which it goes on."""
            self._asked_about: deque[Version] = deque(maxlen=_MOST_AT_HAND)
            core.unsettled.open(self)

    def asked(self, call: CallCore, about: Version) -> None:
        """Take note of its own request."""
        self.evidence.asked(call)
        if not self._asked_about or self._asked_about[-1] is not about:
            self._asked_about.append(about)

    def rebind(self) -> None:
        self.bound = self.core.state.current

    def take_late_answers(self) -> list[Answer]:
        """Late answers to earlier decisions, which now count as received."""
        with self.journal.lock:
            answers = self.core.calls.inbox.take(self.evidence.serial)
            for answer in answers:
                self.evidence.receive(delivery_of(answer))
            return answers

    def abandon(self, rationale: str | None = None) -> None:
        """End the decision without a commit. After a commit this does nothing."""
        with self.journal.lock:
            self.core.steps.last()  # An exception may have cut its commit short.
            if not self.settled:
                step = ("ended", "end") if self.has_acted else ("abandoned", "abandon")
                self.journal.record(self.step(*step, rationale=rationale))
                self.settle(True)

    def settle(self, settled: bool) -> None:
        self.settled = self.evidence.ended = settled
        if settled:
            self.core.unsettled.remove(self)
        else:
            self.core.unsettled.reopen(self)

    def step(self, phase: str, suffix: str, **fields: Any) -> Decision:
        bound = self.bound
        return self.journal.make(
            Decision,
            f"{self.id}.{suffix}",
            None,
            decision_id=self.id,
            phase=phase,
            thread=self.thread or None,
            snapshot_version=bound.number,
            mandate_version=bound.mandate,
            **fields,
        )

    def own(self, answer: Answer) -> Delivery:
        """The delivery behind what the user passed, which must be an answer to this agent."""
        if not isinstance(answer, Answer):
            raise TracestoreError(
                f"Expected an answer from `ask` or `inbox`, not a {type(answer).__name__}."
                + (" Is an `await` missing?" if hasattr(answer, "__await__") else "")
            )
        delivery = delivery_of(answer)
        if delivery.stored.agent != self.journal.agent:
            raise TracestoreError(
                f"Answer {answer.id} was given to agent {delivery.stored.agent}, so agent "
                f"{self.journal.agent} cannot cite it. Pass it on as a tool's result."
            )
        return delivery

    def gate(
        self, commit: Decision, answers: Iterable[Delivery], unanswered: Iterable[Sent] = ()
    ) -> Gate:
        core = self.core
        versions = [one.past for one in (self.bound, core.state.current) if one.past]
        orders, answers = core.book.orders(), core.calls.with_answers(answers)
        return Gate(core.run, self._opened, commit, versions, orders, answers, unanswered)

    def gate_for(self, deliveries: Sequence[Delivery]) -> Gate:
        """Receive `deliveries`, and give the gate of a commit that would be made now."""
        for delivery in deliveries:
            self.evidence.receive(delivery)
        return self.gate(self.step("committed", "commit"), deliveries)
