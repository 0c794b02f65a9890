"""A recorded request, and the recording of the deliveries that answer it."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from tracestore.recorder.answers import Answer, Delivery, Inbox, Reply, Sent, delivery_of
from tracestore.recorder.journal import Journal, Noted
from tracestore.recorder.values import payload, stored, typed_payload
from tracestore.recorder.waiting import Signal, Waiter
from tracestore.replay.history.extracts import OPAQUE, content_of
from tracestore.replay.records.models import ANSWERS, Claim, Response, ResponseStatus
from tracestore.replay.records.parsing import data_of

_ECHOED = ("decision_id", "snapshot_version", "mandate_version")


class Asker(Protocol):
    """What a call needs of the decision that asked."""

    serial: int
    ended: bool

    def receive(self, delivery: Delivery) -> object: ...


class Hearer(Protocol):
    """What a call needs of the run that it belongs to."""

    inbox: Inbox

    def delivered(self, call: "CallCore", delivery: Delivery, *, plain: bool) -> None: ...


class CallCore:
    """A recorded request. Any thread or task may deliver to it, any number of times."""

    def __init__(
        self, journal: Journal, hearer: Hearer, sent: Sent, asker: Asker | None = None
    ) -> None:
        self.id, self.sent = sent.id, sent
        self._journal, self._hearer = journal, hearer
        sent.asker = asker.serial if asker else 0
        # Weak, or each decision would keep the one before it alive, through its inbox.
        self._asker = weakref.ref(asker) if asker else None
        self.answer: Answer | None = None
        """The first delivery, or the note of a timeout."""
        self.once = False
        """Whether the asker receives only the first, as when that is what `ask` returns."""
        self.follows_order = False
        """Whether it is its decision's first request after an order."""
        self.error: BaseException | None = None
        """What the tool raised, until `ask` raises it."""
        self.claims_in: Callable[[Any], Sequence[Mapping[str, Any]]] | None = None
        """Reads the claims in a complete answer that states none, as a desk does."""
        self.marks_decimals = True
        """False where the output goes to a model, to which a number has no type."""
        self._distinct: dict[tuple[str, bytes], Delivery] = {}
        self._listening = True
        """Whether the asker receives the next delivery."""
        self._signals: list[Signal] = []

    @property
    def tool(self) -> str:
        return self.sent.tool

    def deliver(
        self,
        output: Any = None,
        *,
        claims: Sequence[Claim | Mapping[str, Any]] | None = None,
        status: ResponseStatus = "complete",
        result_id: str | None = None,
    ) -> Answer:
        """Record one delivery: a plain result, a list of claims or a `Reply`."""
        kept, echo = output, {}
        if isinstance(output, Reply):
            claims, status, result_id = output.claims, output.status, output.result_id
            echo = {name: stored(getattr(output, name)) for name in _ECHOED}
            kept = output = output.output
        elif claims is None and self.claims_in and status == "complete":
            claims = self.claims_in(output)
        elif claims is None:
            kept, claims = _claims_in(output)
        stated: Any = None
        if claims:
            stated = [data_of(c) if isinstance(c, Claim) else stored(c) for c in claims]  # type: ignore[arg-type]
        elif str(status).lower() in ANSWERS:
            stated, depends_on = (
                [{"id": OPAQUE.id, "type": "conclusion"}],
                self.sent.depends_on,
            )
            if depends_on is not None:
                stated[0]["depends_on"] = depends_on
        text, typed = typed_payload(kept) if self.marks_decimals else (payload(kept), None)
        if not claims and status == "complete" and result_id is None and not echo:
            return self._record(output, text, {"claims": stated}, typed, valid=True)
        fields = {"claims": stated, "status": status, "result_id": result_id, **echo}
        return self._record(output, text, fields, typed, valid=False)

    def fail(self, error: BaseException) -> Answer:
        """Record that the tool raised `error`."""
        kind = type(error)
        try:
            message = str(error)
        except Exception:
            message = ""
        said = {"error": kind.__qualname__, "module": kind.__module__, "message": message}
        return self.respond(said, output=dict(said), status="error")

    def time_out(self) -> Answer:
        """Stop waiting. Returns the first delivery, or else records a timeout and returns that."""
        with self._journal.lock:
            answer = self.answer or self.respond(None, status="timeout")
            self._listening = False
            return answer

    async def wait(self) -> Answer:
        """The first delivery, or a timeout at the request's deadline."""
        waiter = Waiter()
        try:
            if self._listen(waiter.wake):
                await waiter.wait(self.time_left())
        except BaseException:
            self.time_out()
            raise
        return self.answer or self.time_out()

    def wait_sync(self) -> Answer:
        """`wait`, for code with no event loop."""
        waiter = Waiter(threaded=True)
        try:
            if self._listen(waiter.wake):
                waiter.wait_sync(self.time_left())
        except BaseException:
            self.time_out()
            raise
        return self.answer or self.time_out()

    def _listen(self, signal: Signal) -> bool:
        with self._journal.lock:
            if self.answer is None:
                self._signals.append(signal)
            return self.answer is None

    def result(self, answer: Answer) -> Answer:
        """What `ask` gives: `answer`, unless the tool raised an exception, which is raised here."""
        error, self.error = self.error, None
        if error is not None:
            raise error
        return answer

    def time_left(self) -> float | None:
        """The seconds until the request's deadline, or None if it has none."""
        if self.sent.deadline is None:
            return None
        with self._journal.lock:
            now = self._journal.now()
            real = self._journal.real(now)
        if real != now and self.sent.noted:  # A clock that steps back must not lengthen the wait.
            request = self.sent.noted.stored
            real = max(real, request.clock_at or request.at)
        return (self.sent.deadline - real).total_seconds()

    def raised(self, error: BaseException) -> None:
        """Record a tool's exception, and keep it for `ask` to raise if that is still waiting."""
        with self._journal.lock:
            if self.answer is None:
                self.error = error
            self.fail(error)

    def respond(self, returned: Any, output: Any = None, **fields: Any) -> Answer:
        """Record a response with exactly these fields. The agent gets `returned` as its output."""
        return self._record(returned, payload(output), fields, None, valid=False)

    def _record(
        self, returned: Any, text: bytes | None, fields: dict[str, Any], typed: Any, *, valid: bool
    ) -> Answer:
        journal = self._journal
        with journal.lock:
            serial = journal.next_serial()
            # Under the request's id, so that the log's index finds a request's deliveries.
            run = "" if journal.prefix in self.id else journal.prefix
            id = f"{deliveries_prefix(self.id)}{run}r{serial}"
            fields = {"id": id, "at": journal.now(), "request_id": self.id, **fields}
            noted = journal.note(Response, fields, "output", text, valid and not run, typed)
            status = "complete" if valid else noted.given.status
            answer = self.remember(id, status, returned, noted, serial)
            asker, delivery = self._asker() if self._asker else None, delivery_of(answer)
            if self.follows_order or not valid:
                self._hearer.delivered(self, delivery, plain=valid)
            heard = asker is not None and self._listening and delivery.first is None
            if asker is not None and heard:
                asker.receive(delivery)
            if answer.status in ANSWERS and not (heard and asker and not asker.ended):
                self._hearer.inbox.add(answer)
            if self.once or answer.status == "timeout":
                self._listening = False
            while self._signals:
                self._signals.pop()()
            return answer

    def remember(
        self, id: str, status: ResponseStatus, output: Any, noted: Noted[Response], serial: int
    ) -> Answer:
        """Take note of a response that is already recorded, and of whether it is a repeat."""
        delivery = Delivery(id, status, self.sent, noted, serial)
        answer = Answer(id, self.id, self.tool, status, output, delivery)
        if self.answer is None:
            self.answer = answer
            if status not in ANSWERS:
                self.sent.call = self
            return answer
        for one in (delivery_of(self.answer), delivery):
            if one.status in ANSWERS and self.sent.answered_by is None:
                self.sent.answered_by, self.sent.call = one, None
        if not self._distinct:
            earliest = delivery_of(self.answer)
            self._distinct[content_of(earliest.stored)] = earliest
        first = self._distinct.setdefault(content_of(delivery.stored), delivery)
        delivery.first = None if first is delivery else first
        return answer

    def learn(self, earlier: Sequence[Delivery]) -> None:
        """Take note of deliveries that were read back from the log. Hold the journal's lock."""
        since = [*self._distinct.values()] or [delivery_of(one) for one in [self.answer] if one]
        own = {delivery.id for delivery in since}
        distinct: dict[tuple[str, bytes], Delivery] = {}
        for delivery in [*(one for one in earlier if one.id not in own), *since]:
            first = distinct.setdefault(content_of(delivery.stored), delivery)
            delivery.first = None if first is delivery else first
            if delivery.status in ANSWERS:
                self.sent.answered_by = self.sent.answered_by or delivery
        self._distinct = distinct
        if self.answer is None and earlier:
            one = earlier[0]
            self.answer = Answer(one.id, self.id, self.tool, one.status, one.stored.output, one)


def deliveries_prefix(request_id: str) -> str:
    return f"{request_id[:300]}."


def _claims_in(result: Any) -> tuple[Any, Sequence[Claim] | None]:
    """A tool's result as its output and its typed claims."""
    if type(result) is dict:
        if "claims" in result and _are_claims(result["claims"]):
            return {key: result[key] for key in result if key != "claims"}, result["claims"]
    elif isinstance(result, Claim):
        return None, [result]
    elif _are_claims(result):
        return None, result
    return result, None


def _are_claims(value: Any) -> bool:
    if type(value) not in (list, tuple) or not value:
        return False
    return all(isinstance(item, Claim) for item in value)
