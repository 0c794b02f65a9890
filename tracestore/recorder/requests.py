"""From a call's arguments to its request record."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any

from tracestore.recorder.answers import Sent
from tracestore.recorder.calls import CallCore
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.values import payload, pointers, stored
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Request
from tracestore.replay.values.pointers import tokens


def work_of(fn: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None) -> "partial[Any]":
    if not callable(fn):
        raise TracestoreError(
            f"`ask` takes a function and then its arguments, not a {type(fn).__name__}. "
            'Write d.ask(research, "question"), and not d.ask(research("question")).'
        )
    return partial(fn, *args, **(kwargs or {}))


def name_of(tool: Any) -> str:
    while isinstance(tool, partial):
        tool = tool.func
    return getattr(tool, "__name__", None) or type(tool).__name__


def input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call's arguments in the plainest form that holds them."""
    if args and kwargs:
        return {"args": args, "kwargs": kwargs}
    return args[0] if len(args) == 1 else args or kwargs or None


def send(
    decision: DecisionCore,
    tool: str,
    input: Any = None,
    depends_on: Iterable[str] | None = None,
    timeout: Seconds | None = None,
    type: str = "tool",
    cost: Any = None,
    upstream: str | None = None,
    meta: Mapping[str, Any] | None = None,
) -> CallCore:
    """Record a request of `decision`. Whoever runs the tool delivers its reply to the result."""
    core, journal = decision.core, decision.journal
    wait, text = seconds(timeout, "timeout"), payload(input)
    depends_on = pointers(depends_on)
    try:
        names = "" if upstream is None else upstream, *(depends_on or ())
        valid = cost is None and meta is None and _is_valid(type, tool, *names)
    except (TypeError, ValueError):
        valid = False
    with journal.lock:
        id, now = journal.new_id("q"), journal.now()
        # With no version of its own, a request counts as asked about the current state.
        bound = core.state.current if decision.bound.number is None else decision.bound
        deadline = None if wait is None else journal.real(now) + timedelta(seconds=wait)
        fields = {
            "id": id,
            "at": now,
            "decision_id": decision.id,
            "tool": tool,
            "type": None if type == "tool" else type,
            "thread": decision.thread or None,
            "snapshot_version": bound.number,
            "mandate_version": bound.mandate,
            "depends_on": depends_on,
            "deadline": deadline,
            "cost": stored(cost),
            "upstream": upstream,
            "meta": stored(meta),
        }
        noted = journal.note(Request, fields, "input", text, valid)
        if journal.adjust:
            number = noted.stored.snapshot_version
            asked = bound if number == bound.number else core.calls.version(number)
            sent = Sent.of(noted.stored, asked)
        else:
            sent = Sent(id, tool, noted, bound, depends_on, deadline)
        call = core.calls.add(sent, decision.evidence)
        core.tools.asked(call)
        decision.evidence.calls.append(call)
        return call


@lru_cache(maxsize=1024, typed=True)
def _is_valid(kind: Any, tool: Any, upstream: Any, *depends_on: Any) -> bool:
    """Whether these are sure to be valid and normalised fields of a request. May raise if not."""
    if not all(type(name) is str and name.isascii() for name in (tool, upstream, *depends_on)):
        return False
    for pointer in depends_on:
        tokens(pointer)
    return kind in ("tool", "model")
