"""A stored call, and the reply of a model that asked for it."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from tracestore.importers.transcripts.messages import Data, as_object
from tracestore.replay.desk.model import Tool
from tracestore.replay.records.models import ANSWERS
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal

MOST_COMPARED = 200
"""Of the calls that one id, or one tool's name, may stand for."""

_ARGUMENT_WRAPPERS = ("kwargs", "inputs")


@dataclass(eq=False, slots=True)
class Call:
    """A call of a tool or a model. Times are in microseconds, and ids are the stored ones."""

    id: str
    run: str
    name: str
    is_model: bool
    start: int
    thread: str | None
    """For a call in a transcript, which knows its conversation and has no prompts."""
    conversation: str
    tool: Tool | None = None
    call_id: str = ""
    arguments: Json = None
    reply: "Call | None" = None
    """The model call that asked for it."""
    asked: list[Data] = field(default_factory=list)
    """The calls that a model's reply asks for."""
    held_as: tuple[str, str] = ("", "")
    """The provider's ids of a model's response, and of the one that it went on from."""
    response_id: str | None = None
    end: int | None = None
    status: str = ""
    has_output: bool = False
    unsent: bool = False
    """It stopped before the tool ran, to wait for approval or at the live gate."""
    paused: bool = False
    """It stopped to wait for approval, and no later call went on with it."""

    @property
    def failed(self) -> bool:
        return self.status not in ANSWERS


def join_replies(calls: Iterable[Call]) -> None:
    """Give each tool's call the reply that asked for it. Many spans state no id for the call."""
    waiting: defaultdict[str, deque[tuple[Call, Data]]] = defaultdict(
        lambda: deque(maxlen=MOST_COMPARED)
    )
    by_id: dict[tuple[str, str], tuple[Call, Data]] = {}
    latest: dict[str, Call] = {}
    paused: dict[int, Call] = {}
    for call in calls:
        if call.is_model:
            latest[call.run] = call
            for asked in reversed(call.asked):
                waiting[asked["name"]].append((call, asked))
                by_id[asked["name"], asked["id"]] = call, asked
            continue
        found = _asked_for(call, waiting[call.name], latest.get(call.run))
        if found and not call.unsent:
            waiting[call.name].remove(found)
        found = found or (by_id.get((call.name, call.call_id)) if call.call_id else None)
        if found:
            call.reply, call.call_id = found[0], found[1]["id"]
            if earlier := paused.pop(id(found[1]), None):
                earlier.paused = False
            if call.paused:
                paused[id(found[1])] = call
        elif (reply := latest.get(call.run)) and not reply.asked:
            call.reply = reply  # Its content was not captured.
        call.arguments = _arguments(call, as_object(found[1]["arguments"]) if found else {})


def _asked_for(
    call: Call, waiting: deque[tuple[Call, Data]], latest: Call | None
) -> tuple[Call, Data] | None:
    def rank(entry: tuple[Call, Data]) -> tuple[bool, bool, bool]:
        reply, asked = entry
        same_id = bool(call.call_id) and asked["id"] == call.call_id
        return same_id, same_arguments(call.arguments, asked["arguments"]), reply is latest

    fitting = (
        entry
        for entry in reversed(waiting)
        if not (call.call_id and entry[1]["id"]) or entry[1]["id"] == call.call_id
    )
    best = max(fitting, key=rank, default=None)
    return best if best and any(rank(best)) else None


def same_arguments(given: Json, asked: Json) -> bool:
    """A framework may add defaults, convert numbers, or show a lone argument by itself."""
    if type(asked) is not dict:
        return equal(given, asked)
    if type(given) is not dict:
        return len(asked) == 1 and same_value(given, *asked.values())
    return all(same_value(given.get(name), value) for name, value in asked.items())


def same_value(one: Json, other: Json) -> bool:
    return equal(one, other) or (amount(one) is not None and amount(one) == amount(other))


def _arguments(call: Call, asked: Data) -> Json:
    """The span's own arguments outweigh the reply's, as a person may have edited them."""
    given = call.arguments
    if type(given) is dict:
        names = {name for one in call.tool.pointers() for name in one.names} if call.tool else set()
        wrapped = (as_object(given.get(name)) for name in _ARGUMENT_WRAPPERS)
        inner = next((one for one in wrapped if names & one.keys() - given.keys()), given)
        return asked | inner
    if asked or call.tool is None or given in (None, ""):
        return asked or given
    names = {name for pointer in call.tool.pointers() for name in pointer.names}
    return dict.fromkeys(names, given) if len(names) == 1 else given
