"""Chat messages in one form for every provider, and the pieces that their readers share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records.models import ResponseStatus
from tracestore.replay.values.codec import (
    Json,
    decoded,
    dumps,
)
from tracestore.replay.values.comparison import fingerprint
from tracestore.replay.values.pointers import child

Data = dict[str, Json]

ASSISTANT, SYSTEM = "assistant", "system"
ASIDE = "aside"
"""The role of what a client may leave out when it repeats the history, such as reasoning."""

ROLES = (ASSISTANT, SYSTEM, ASIDE, "user", "tool")

NO_END = "the stream stops with no last event"
"""Why a reply is cut off whose stream says nothing of it."""

_SYNONYMS = {
    "ai": ASSISTANT,
    "model": ASSISTANT,
    "developer": SYSTEM,
    "human": "user",
    "function": "tool",
}
_TEXT_BLOCKS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", None)
_RANDOM_ID_LENGTH = 20
_ITEMS_WITHOUT_ROLE = ("reasoning", "program", "mcp_approval_request", "mcp_approval_response")


class ToolCall(NamedTuple):
    id: str
    """Empty where the transcript gives none. It may be used again."""
    tool: str
    input: Json
    hosted: bool = False
    """The provider runs it, and the result comes in an assistant's message."""
    namespace: str = ""
    """The family of tools that it is in. It goes before the tool's name."""
    server: str = ""
    unrun: bool = False
    """The reply broke off in it or after it, so it is a call only if a result comes after all."""

    @property
    def random_id(self) -> bool:
        """Whether the id is a provider's random one, and no counter such as `call_0`."""
        return len(self.id) >= _RANDOM_ID_LENGTH


class ToolResult(NamedTuple):
    call_id: str
    output: Json
    status: ResponseStatus = "complete"
    tool: str = ""
    guessed: bool = False
    """`status` was read from the output's text."""
    running: bool = False
    """More results will follow for the same call."""
    by_tool: bool = False
    """If `call_id` names no open call, it answers the oldest open call of `tool`."""
    took: timedelta | None = None
    """How long the tool says that it ran."""


@dataclass(slots=True)
class Message:
    role: str
    content: Json = None
    """An assistant's text, or anyone else's content, without calls and results."""
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    notes: Data = field(default_factory=dict)
    """For `meta`. They are no part of the message's identity."""
    at: datetime | None = None
    replied_at: datetime | None = None
    """The time of the logged response that held it, which a repeated history lacks."""
    reply: object = None
    """What the messages of one reply have in common, where the transcript tells."""
    is_item: bool = False
    """It is a call or a result that stands by itself, and so goes on from the text before it."""
    unfinished: bool = False
    """More of the same reply follows."""
    cut: Json = None
    """Why the reply stopped short, such as at a limit on tokens."""
    error: Json = None
    """What broke the reply."""
    own_key: Json = None
    """Set on a reply that later ids must not rest on. Its own ids are made from this."""
    void_results: list[ToolResult] = field(default_factory=list)
    """What looks like a result and is none. It is part of the message's identity all the same."""

    @property
    def in_ids(self) -> bool:
        """Whether the ids of later messages rest on this one."""
        return self.role != ASIDE and self.own_key is None

    @property
    def has_substance(self) -> bool:
        return bool(self.content or self.calls or self.results or self.void_results)

    def identity(self) -> bytes:
        """The same however a client spells the message when it sends it back.

        Stored ids are made from it, so it must never change for a message that has been read.
        """
        calls = [[call.id, call.tool, call.input] for call in self.calls]
        results = [[one.call_id, _gist(one.output)] for one in self.results or self.void_results]
        stated = self.at and self.at.isoformat()
        return fingerprint([self.role, _gist(self.content), calls, results, stated])


class Reply(NamedTuple):
    """A logged response: its own fields, its messages, and why it stopped short if it did."""

    fields: Data
    items: list[Data]
    cut: Json = None
    error: Json = None


def _gist(content: Json) -> list[Json]:
    """Content less what clients vary: string or blocks, outer white space and cache marks."""
    parts = []
    for block in content if type(content) is list else [content]:
        text = text_of(block)
        if text is not None:
            block = text.strip()
        elif type(block) is dict:
            block = {name: value for name, value in block.items() if name != "cache_control"}
        if block not in (None, ""):
            parts.append(block)
    return parts


def role_of(item: Data) -> str:
    role = item.get("role")
    if type(role) is not str:
        raise InvalidRecord("`role` is missing or is no text. Each message needs one.")
    role = role.strip().lower()
    return _SYNONYMS.get(role, role)


def text_of(block: Json) -> str | None:
    """The text of a string or a text block."""
    if type(block) is dict and block.get("type") in _TEXT_BLOCKS:
        block = block.get("text")
    return block if type(block) is str else None


def blocks_of(content: Json) -> list[Json]:
    return content if type(content) is list else [] if content is None else [content]


def objects(value: Json) -> list[Data]:
    """The objects in what should be a list of them."""
    return [item for item in blocks_of(value) if type(item) is dict]


def as_object(value: Json) -> Data:
    return value if type(value) is dict else {}


def as_text(value: Json) -> str:
    return value if type(value) is str else "" if value is None else dumps(value)


def first_of(item: Data, *names: str) -> Json:
    return next((item[name] for name in names if item.get(name) is not None), None)


def type_of(item: Json) -> str:
    return as_text(as_object(item).get("type"))


def call_of(id: Json, tool: Json, input: Json, *, hosted: bool = False) -> ToolCall:
    if not tool or type(tool) is not str:
        raise InvalidRecord("a tool call has no `name`. Add it.")
    return ToolCall(as_text(id), tool, input, hosted)


def exit_status(code: Json) -> ResponseStatus:
    """The status of a command that ended with this code, or that states none."""
    return "error" if type(code) is int and code else "complete"


def stream_events(response: Json) -> list[Data] | None:
    """The events of a streamed response, logged as raw server-sent events or as a list."""
    if type(response) is list:
        return objects(response)
    if type(response) is not str:
        return None
    return objects([decoded(data) for data in _event_data(response)]) or None


def _event_data(text: str) -> Iterator[str]:
    # Not `splitlines`, which also breaks at characters that JSON leaves unescaped.
    for line in text.split("\n"):
        if line.startswith("data:"):
            yield line[5:]


def unwrapped(item: Data) -> Data:
    """The message in a log's line, or the line itself."""
    inner = as_object(first_of(item, "message", "payload"))
    return inner if "role" not in item and is_message(inner) else item


def is_message(item: Data) -> bool:
    kind = type_of(item)
    if item.keys() == {"parts"}:
        return True  # Gemini takes a message with no role as the user's.
    return "role" in item or kind in _ITEMS_WITHOUT_ROLE or kind.endswith(("_call", "_output"))


def message_lists(item: Data, pointer: str = "", depth: int = 3) -> Iterator[tuple[str, Json]]:
    """The lists of messages near the top of an object, each with its pointer."""
    for name, value in item.items():
        if type(value) is list and any(map(is_message, objects(value[:3]))):
            yield child(pointer, name), value
        elif type(value) is dict and depth > 1:
            yield from message_lists(value, child(pointer, name), depth - 1)


def looks_like_chat(value: Json) -> bool:
    holder = {"messages": value} if type(value) is list else as_object(value)
    return "role" in unwrapped(holder) or any(message_lists(holder))
