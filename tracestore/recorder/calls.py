"""A request, the deliveries that answer it, and the inbox for those that come late."""

import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from tracestore.recorder.current_state import Version
from tracestore.recorder.journal import Journal, Noted
from tracestore.recorder.values import payload, stored
from tracestore.recorder.waiting import Signal, Waiter
from tracestore.replay.history.fold import OPAQUE, content_of
from tracestore.replay.records.models import ANSWERS, Claim, Request, Response, ResponseStatus
from tracestore.replay.records.parsing import data_of

if TYPE_CHECKING:
    from tracestore.recorder.evidence import DecisionEvidence

WINDOW = 1000
"""How many late answers, callback requests and commits are held for quick use."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a tool may return to state more than its output."""

    output: Any = None
    claims: Sequence[Claim | Mapping[str, Any]] | None = None
    status: ResponseStatus = "complete"
    result_id: str | None = None


@dataclass(slots=True)
class Sent:
    """What the gate needs of a request."""

    id: str
    tool: str = ""
    noted: Noted[Request] | None = None
    """None if the log does not have it."""
    bound: Version | None = None
    depends_on: list[str] | None = None
    deadline: datetime | None = None
    asker: int = 0
    """The serial number of the decision that asked."""

    @classmethod
    def of(cls, request: Request, bound: Version | None) -> Self:
        noted = Noted(pair=(request, request))
        return cls(request.id, request.tool, noted, bound, request.depends_on, request.deadline)


@dataclass(eq=False, slots=True)
class Answer:
    """One delivery, or the note that none came in time. `output` is the tool's own object."""

    id: str
    request_id: str
    tool: str
    status: ResponseStatus
    output: Any
    _sent: Sent = field(repr=False)
    _noted: Noted[Response] = field(repr=False)
    _serial: int = field(repr=False)
    _first: "Answer | None" = field(repr=False, default=None)
    """Its first delivery, if it is a repeat."""

    @property
    def claims(self) -> list[Claim]:
        """What it asserts. A plain result is one conclusion, with the id `output`."""
        return [claim.model_copy(deep=True) for claim in self._noted.given.claims or ()]

    @property
    def _stored(self) -> Response:
        return self._noted.stored

    def _order(self) -> tuple[datetime, int]:
        return self._stored.at, self._serial


class Inbox:
    """Late answers, each offered once, to a decision that began after the one that asked."""

    def __init__(self) -> None:
        self._answers: deque[Answer] = deque(maxlen=WINDOW)

    def add(self, answer: Answer) -> None:
        self._answers.append(answer)

    def take(self, serial: int) -> list[Answer]:
        held = list(self._answers)
        self._answers.clear()
        self._answers.extend(answer for answer in held if answer._sent.asker >= serial)
        return [answer for answer in held if answer._sent.asker < serial]


class Call:
    """A recorded request. Any thread or task may deliver to it, any number of times."""

    def __init__(
        self, journal: Journal, inbox: Inbox, sent: Sent, evidence: "DecisionEvidence | None" = None
    ) -> None:
        self.id, self.tool = sent.id, sent.tool
        self._journal, self._inbox, self._sent = journal, inbox, sent
        sent.asker = evidence.serial if evidence else 0
        # Weak, or each decision would keep the one before it alive, through its inbox.
        self._evidence = weakref.ref(evidence) if evidence else None
        self._answer: Answer | None = None
        """The first delivery, or the note of a timeout."""
        self._distinct: dict[tuple[str, bytes], Answer] = {}
        self._listening = True
        """Whether the asking decision receives the next delivery."""
        self._once = False
        """Whether it receives only the first, as when that is what `ask` returns."""
        self._error: BaseException | None = None
        self._signals: list[Signal] = []

    @property
    def _request(self) -> Request | None:
        return self._sent.noted.stored if self._sent.noted else None

    def __repr__(self) -> str:
        return f"Call({self.id!r}, tool={self.tool!r})"

    def deliver(
        self,
        output: Any = None,
        *,
        claims: Sequence[Claim | Mapping[str, Any]] | None = None,
        status: ResponseStatus = "complete",
        result_id: str | None = None,
    ) -> Answer:
        """Record one delivery: a plain result, a list of claims or a `Reply`."""
        kept = output
        if isinstance(output, Reply):
            claims, status, result_id = output.claims, output.status, output.result_id
            kept = output = output.output
        elif claims is None:
            kept, claims = _claims_in(output)
        stated: Any = None
        if claims:
            stated = [data_of(c) if isinstance(c, Claim) else stored(c) for c in claims]  # type: ignore[arg-type]
        elif str(status).lower() in ANSWERS:
            stated, depends_on = (
                [{"id": OPAQUE.id, "type": "conclusion"}],
                self._sent.depends_on,
            )
            if depends_on is not None:
                stated[0]["depends_on"] = depends_on
        if not claims and status == "complete" and result_id is None:
            return self._record(output, payload(kept), {"claims": stated}, valid=True)
        return self._deliver(output, output=kept, claims=stated, status=status, result_id=result_id)

    def fail(self, error: BaseException) -> Answer:
        """Record that the tool raised `error`."""
        kind = type(error)
        try:
            message = str(error)
        except Exception:
            message = ""
        said = {"error": kind.__qualname__, "module": kind.__module__, "message": message}
        return self._deliver(said, output=dict(said), status="error")

    def time_out(self) -> Answer:
        """Stop waiting. Returns the first delivery, or else records a timeout and returns that."""
        with self._journal.lock:
            answer = self._answer or self._deliver(None, status="timeout")
            self._listening = False
            return answer

    async def wait(self) -> Answer:
        """The first delivery, or a timeout at the request's deadline."""
        waiter = Waiter()
        try:
            if self._listen(waiter.wake):
                await waiter.wait(self._time_left())
        except BaseException:
            self.time_out()
            raise
        return self._answer or self.time_out()

    def wait_sync(self) -> Answer:
        """`wait`, for code with no event loop."""
        waiter = Waiter(threaded=True)
        try:
            if self._listen(waiter.wake):
                waiter.wait_sync(self._time_left())
        except BaseException:
            self.time_out()
            raise
        return self._answer or self.time_out()

    def _listen(self, signal: Signal) -> bool:
        with self._journal.lock:
            if self._answer is None:
                self._signals.append(signal)
            return self._answer is None

    def _time_left(self) -> float | None:
        if self._sent.deadline is None:
            return None
        with self._journal.lock:
            return (self._sent.deadline - self._journal.now()).total_seconds()

    def _raised(self, error: BaseException) -> None:
        """Record a tool's exception, and keep it for `ask` to raise if that is still waiting."""
        with self._journal.lock:
            if self._answer is None:
                self._error = error
            self.fail(error)

    def _deliver(self, returned: Any, output: Any = None, **fields: Any) -> Answer:
        """Record a response with exactly these fields. The agent gets `returned` as its output."""
        return self._record(returned, payload(output), fields, valid=False)

    def _record(
        self, returned: Any, text: bytes | None, fields: dict[str, Any], *, valid: bool
    ) -> Answer:
        journal = self._journal
        with journal.lock:
            journal.serial += 1
            # Under the request's id, so that the log's index finds a request's deliveries.
            run = "" if self.id.startswith(journal.prefix) else journal.prefix
            id = f"{deliveries_prefix(self.id)}{run}r{journal.serial}"
            fields = {"id": id, "at": journal.now(), "request_id": self.id, **fields}
            noted = journal.note(Response, fields, "output", text, valid and not run)
            status = "complete" if valid else noted.given.status
            answer = self._remember(id, status, returned, noted, journal.serial)
            evidence = self._evidence() if self._evidence else None
            heard = evidence is not None and self._listening and answer._first is None
            if evidence is not None and heard:
                evidence.receive(answer)
            if answer.status in ANSWERS and not (heard and evidence and not evidence.ended):
                self._inbox.add(answer)
            if self._once or answer.status == "timeout":
                self._listening = False
            while self._signals:
                self._signals.pop()()
            return answer

    def _remember(
        self, id: str, status: ResponseStatus, output: Any, noted: Noted[Response], serial: int
    ) -> Answer:
        answer = Answer(id, self.id, self.tool, status, output, self._sent, noted, serial)
        if self._answer is None:
            self._answer = answer
            return answer
        if not self._distinct:
            self._distinct[content_of(self._answer._stored)] = self._answer
        first = self._distinct.setdefault(content_of(answer._stored), answer)
        answer._first = None if first is answer else first
        return answer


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
