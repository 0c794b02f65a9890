"""From a call's arguments to its request record."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any

from tracestore.recorder.answers import Answer, Sent
from tracestore.recorder.calls import CallCore
from tracestore.recorder.conversations import conversation_names
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.marking import marked
from tracestore.recorder.order_entries import Asked
from tracestore.recorder.questions import question_of
from tracestore.recorder.values import payload, plain, pointers, stored
from tracestore.recorder.waiting import Seconds, seconds
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Request
from tracestore.replay.values.pointers import tokens

_PLAIN_ID = re.compile(r"(?!fill-|orders-)[A-Za-z0-9_-]{1,64}").fullmatch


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
    conversation: str | Iterable[str] | None = None,
    *,
    call_id: str | None = None,
    commit_id: str | None = None,
) -> CallCore:
    """Record a request of `decision`. Whoever runs the tool delivers its reply to the result.

    It stores no message that the latest request with one of the names in `conversation` holds.
    `call_id` is a model's own id for the call, by which it can be found in the log.
    """
    core, journal = decision.core, decision.journal
    wait, text = seconds(timeout, "timeout"), payload(input)
    depends_on = pointers(depends_on)
    # A fixture matches a request by its whole input, and stores nothing.
    chat = None if conversation is None or journal.adjust else conversation_names(conversation)
    try:
        names = "" if upstream is None else upstream, *(depends_on or ())
        valid = cost is None and meta is None and _is_valid(type, tool, *names)
        valid = valid and (call_id or "").isascii()
    except (TypeError, ValueError):
        valid = False
    with journal.lock:
        serial, now = journal.next_serial(), journal.now()
        id = f"{'' if call_id is None else call_prefix(call_id)}{journal.prefix}q{serial}"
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
        if call_id is not None:
            fields |= {"format": 2, "call_id": call_id, "commit_id": commit_id}
        if chat:
            noted = core.conversations.note(fields, text, chat)
        else:
            noted = journal.note(Request, fields, "input", text, valid)
        sent = Sent(id, tool, noted, bound.past, depends_on, deadline, 0, serial)
        if chat:
            sent.prompt_hash = sha256(text or b"").hexdigest()
        if journal.adjust:
            sent.mark = marked(noted.stored.input, plain(input))
            number = noted.stored.snapshot_version
            same = number == bound.number
            sent.read(noted.stored, bound.past if same else core.calls.past.numbered(number))
        call = core.calls.add(sent, decision.evidence)
        if decision.has_unsent_order:
            core.book.hear(Asked(id, decision.id, noted.stored.tool))
            decision.has_unsent_order, call.follows_order = False, True
        core.tools.asked(call)
        decision.asked(call, bound)
        return call


def call_prefix(call_id: str) -> str:
    """How the ids start of the records about a model's tool call."""
    own = _PLAIN_ID(call_id) and call_id
    return f"{own or sha256(call_id.encode(errors='replace')).hexdigest()[:24]}@"


def send_work(
    decision: DecisionCore,
    fn: Any,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None,
    tool: str | None,
    *options: Any,
) -> tuple[CallCore, "partial[Any]"]:
    """Record a call of `fn`, and give the work that answers it. `options` are those of `send`."""
    work = work_of(fn, args, kwargs)
    input = input_of(args, dict(kwargs or {}))
    call = send(decision, tool or name_of(fn), input, *options)
    if call.sent.prompt_hash:
        call.sent.prompt = input, options[-1]
    call.once, call.sent.work = True, work
    if type(fn) is partial:
        call.sent.unrecorded = stored([fn.args, fn.keywords])
    return call, work


def send_again(decision: DecisionCore, answer: Answer) -> tuple[CallCore, "partial[Any]"]:
    """Bind `decision` to the current state, and record the question of `answer` once more."""
    before = decision.own(answer).sent
    if before.work is None or before.noted is None:
        raise TracestoreError(
            f"Answer {answer.id} did not come from `ask`, so there is no function to call again. "
            "Call `rebind`, and then `request` with the same tool and input."
        )
    first = before.noted.given
    timeout = first.deadline - (first.clock_at or first.at) if first.deadline else None
    options = first.depends_on, timeout, first.type, first.cost, first.upstream, first.meta
    decision.rebind()
    with decision.journal.lock:
        input, conversation = before.prompt or (first.input, None)
        call = send(decision, first.tool, input, *options, conversation)
        call.sent.prompt = before.prompt
        call.once, call.sent.work = True, before.work
        call.sent.question = question_of(before)
    return call, before.work


@lru_cache(maxsize=1024, typed=True)
def _is_valid(kind: Any, tool: Any, upstream: Any, *depends_on: Any) -> bool:
    """Whether these are sure to be valid and normalised fields of a request. May raise if not."""
    if not all(type(name) is str and name.isascii() for name in (tool, upstream, *depends_on)):
        return False
    for pointer in depends_on:
        tokens(pointer)
    return kind in ("tool", "model")
