"""What comes back from a tool: the public `Answer`, the delivery behind it, and the inbox."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from tracestore.recorder.journal import Noted
from tracestore.recorder.past_states import PastState
from tracestore.replay.records.decimal_marks import NO_MARK, Mark
from tracestore.replay.records.models import Claim, Request, Response, ResponseStatus
from tracestore.replay.values.codec import Json

WINDOW = 1000
"""How many late answers and unanswered callback requests are held for quick use."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What a tool may return to state more than its output.

    The last three are what the tool echoes of the question that it believes it is answering.
    """

    output: Any = None
    claims: Sequence[Claim | Mapping[str, Any]] | None = None
    status: ResponseStatus = "complete"
    result_id: str | None = None
    decision_id: str | None = None
    snapshot_version: int | None = None
    mandate_version: int | None = None


@dataclass(slots=True)
class Sent:
    """What the gate needs of a request."""

    id: str
    tool: str = ""
    noted: Noted[Request] | None = None
    """None if the log does not have it."""
    bound: PastState | None = None
    depends_on: list[str] | None = None
    deadline: datetime | None = None
    asker: int = 0
    """The serial number of the decision that asked."""
    serial: int = 0
    """Its own, or 0 if it was read back from the log."""
    work: "partial[Any] | None" = None
    """What `ask` ran for it."""
    unrecorded: Json = None
    """The arguments that were bound into that function beforehand, and so are not its input."""
    answered_by: "Delivery | None" = None
    """Its first answer. It is set only once there is more than one delivery."""
    prompt_hash: str | None = None
    """In a conversation, it stands for the input, of which `noted` has only what was new."""
    prompt: tuple[Any, str] | None = None
    """The whole input and the conversation that `ask` was given, for `refresh` to send again."""
    call: object = None
    """Set while it has had only a timeout or an error, so that a later answer comes here too."""
    question: Hashable = None
    """Equal for two requests that ask the same. It is worked out when first needed."""
    mark: Mark = NO_MARK
    """Where its input holds Decimals. It is set only under a fixture, for a stub."""

    def read(self, request: Request, bound: PastState | None) -> None:
        """Take over what the record says."""
        self.tool, self.depends_on, self.deadline = (
            request.tool,
            request.depends_on,
            request.deadline,
        )
        self.bound, self.noted = bound, Noted(pair=(request, request))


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
    versions: tuple[PastState, ...] = ()
    """The earlier versions that it says it was worked out on, by their number or their time."""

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
