"""What a conversation's page is made of: something said, a call, or something that happened."""

from dataclasses import dataclass, field
from typing import ClassVar

from tracestore.replay.history.facts import Fact
from tracestore.replay.records.erased import is_marker
from tracestore.replay.records.models import ANSWERS, Record, Response
from tracestore.replay.values.codec import Json
from tracestore.web.conversations.messages import ChatMessage, result_in
from tracestore.web.conversations.stale import StaleResult
from tracestore.web.readable import on_one_line


@dataclass
class Said:
    """A message, and the record that holds it."""

    kind: ClassVar[str] = "said"
    fact: Fact
    message: ChatMessage
    source: str
    """The id of the record to open for the whole of it: that of `fact`, or of its twin."""


@dataclass
class Reply:
    """One response to a call."""

    record: Response
    took: str | None
    late: list[str]
    is_repeat: bool
    messages: list[ChatMessage]
    """What it says, if it is a model's."""
    output: Json
    source: str
    """The id of the record that holds `output`."""

    @property
    def failure(self) -> str | None:
        return failure_of(self.record)


@dataclass
class Call:
    """A call of a tool or a model. `request` is None if only its responses are in the log."""

    kind: ClassVar[str] = "call"
    fact: Fact
    request: Record | None
    replies: list[Reply]
    is_model: bool = False
    read_stale: list[StaleResult] = field(default_factory=list)
    """For a model, the results in its prompt that were stale here for the first time."""
    warned: list[str] = field(default_factory=list)
    """For a model, the marks that an adapter put on stale results in its prompt."""
    went_stale: list[tuple[Fact, str]] = field(default_factory=list)
    """For a tool, each model call or commit at which its result was stale, and why."""

    @property
    def failed(self) -> bool:
        return bool(self.replies) and all(reply.failure for reply in self.replies)


@dataclass
class Happened:
    """An order, a verdict, an outcome, a change of state, or the end of a run."""

    kind: ClassVar[str] = "happened"
    fact: Fact
    label: str
    text: str = ""
    tone: str = ""
    data: Json = None
    reason: str | None = None
    version: int | None = None
    used_stale: list[StaleResult] = field(default_factory=list)


Turn = Said | Call | Happened


def failure_of(response: Response) -> str | None:
    """What a response that is no answer says went wrong."""
    if response.status in ANSWERS:
        return None
    said = (response.meta or {}).get("error") or result_in(response.output)
    if type(said) is dict and said.keys() >= {"error", "message"}:
        said = f"{said['error']}: {said['message']}"
    if is_marker(said):
        return "Its message was erased."
    if said in (None, ""):
        return "It timed out." if response.status == "timeout" else "It gave no reason."
    return on_one_line(said)
