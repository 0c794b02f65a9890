"""What comes back from a tool: the public `Answer`, the delivery behind it, and the inbox."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from tracestore.recorder.current_state import Version
from tracestore.recorder.journal import Noted
from tracestore.replay.records.models import Claim, Request, Response, ResponseStatus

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
class Delivery:
    """One recorded response, with what the gate needs to judge it."""

    id: str
    status: ResponseStatus
    sent: Sent
    noted: Noted[Response]
    serial: int
    first: "Delivery | None" = None
    """The first delivery with the same content, if this one is a repeat."""

    @property
    def stored(self) -> Response:
        return self.noted.stored

    def order(self) -> tuple[datetime, int]:
        """A key that sorts deliveries as they arrived."""
        return self.stored.at, self.serial


@dataclass(eq=False, slots=True)
class Answer:
    """One delivery, or the note that none came in time. `output` is the tool's own object."""

    id: str
    request_id: str
    tool: str
    status: ResponseStatus
    output: Any
    _delivery: Delivery = field(repr=False)

    @property
    def claims(self) -> list[Claim]:
        """What it asserts. A plain result is one conclusion, with the id `output`."""
        return [claim.model_copy(deep=True) for claim in self._delivery.noted.given.claims or ()]


def delivery_of(answer: Answer) -> Delivery:
    """The one way for our own code to get from an answer to the delivery behind it."""
    return answer._delivery  # noqa: SLF001


class Inbox:
    """Late answers, each offered once, to a decision that began after the one that asked."""

    def __init__(self) -> None:
        self._answers: deque[Answer] = deque(maxlen=WINDOW)

    def add(self, answer: Answer) -> None:
        self._answers.append(answer)

    def take(self, serial: int) -> list[Answer]:
        held = list(self._answers)
        self._answers.clear()
        self._answers.extend(answer for answer in held if delivery_of(answer).sent.asker >= serial)
        return [answer for answer in held if delivery_of(answer).sent.asker < serial]
