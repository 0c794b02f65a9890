"""Which earlier calls stood, with their results, in the prompt that produced an order."""

from bisect import bisect_left
from collections import defaultdict
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tracestore.importers.reconstruct.calls import MOST_COMPARED, Call, same_arguments
from tracestore.importers.reconstruct.stored import StoredCalls
from tracestore.importers.transcripts.messages import ASSISTANT, Data
from tracestore.replay.desk.model import Desk
from tracestore.replay.desk.outputs import readings
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import fingerprint

_CLEARED = "[cleared]"
"""What LangChain leaves of a result that it has taken out of the prompt."""
_START = attrgetter("start")


class Prompt(NamedTuple):
    replies: list[list[Call]]
    """The calls, oldest first, grouped by the reply that asked for them."""
    unrecorded: list[str]
    """The tools whose results stood in it, and whose calls are not stored."""
    missing: bool
    """It was not stored whole, so the earlier calls of the order's run stand in for it."""


class Prompts:
    def __init__(self, stored: StoredCalls, desk: Desk) -> None:
        self._stored, self._desk = stored, desk
        self._named: defaultdict[tuple[str, str], list[Call]] = defaultdict(list)
        self._within: defaultdict[str, list[Call]] = defaultdict(list)
        self._held: dict[str, Call] = {}
        self._digests: dict[Call, bytes] = {}
        self._last: tuple[Call, Prompt] | None = None
        for call in stored.calls.values():
            if call.is_model:
                self._held[call.held_as[0]] = call
            elif call.end is not None and not call.unsent:
                self._named["id", call.call_id].append(call)
                self._named["tool", call.name].append(call)
                self._within[call.thread or call.run].append(call)

    def behind(self, order: Call) -> Prompt:
        if order.reply is None:
            return Prompt(self._earlier(order), [], missing=order.thread is None)
        if self._last is None or self._last[0] is not order.reply:
            self._last = order.reply, self._of(order.reply, order)
        return self._last[1]

    def _of(self, model: Call, order: Call) -> Prompt:
        messages, whole = self._messages(model)
        results = _results_in(messages)
        taken: set[Call] = set()
        found: list[tuple[int, Call]] = []
        unrecorded: list[str] = []
        for place, asked, result in reversed(results):
            name = asked["name"] if asked else result.get("name")
            if (name and name not in self._desk.tools) or result["content"] == _CLEARED:
                continue
            if call := self._call_of(model, name, asked, result, taken):
                taken.add(call)
                found.insert(0, (place, call))
            else:
                unrecorded.insert(0, name or result["tool_call_id"])
        replies = [[call for _, call in some] for _, some in groupby(found, lambda one: one[0])]
        missing = not whole or any(asked is None for _, asked, _ in results)
        if missing:
            others = ([one for one in some if one not in taken] for some in self._earlier(order))
            replies = sorted([*replies, *filter(None, others)], key=lambda some: some[0].start)
        return Prompt(replies, list(dict.fromkeys(unrecorded)), missing)

    def _messages(self, model: Call) -> tuple[list[Data], bool]:
        """The prompt, with the messages that the provider held, and whether that is all of it."""
        parts, seen = [self._stored.messages(model.id)], {model}
        while model.held_as[1] and parts[-1]:
            earlier = self._held.get(model.held_as[1])
            if earlier is None or earlier in seen:
                break
            seen.add(model := earlier)
            parts += [self._stored.messages(id) for id in (model.response_id, model.id)]
        messages = [message for part in reversed(parts) for message in part]
        return messages, bool(parts[-1]) and not model.held_as[1]

    def _call_of(
        self, model: Call, name: str | None, asked: Data | None, result: Data, taken: set[Call]
    ) -> Call | None:
        """Some providers give no ids, or the same ones in every reply. Content then decides."""
        id = result["tool_call_id"]
        calls = self._named.get(("id", id) if id else ("tool", name or ""), [])
        if not calls and asked:
            calls = self._named.get(("tool", asked["name"]), [])
        last = bisect_left(calls, model.start, key=_START)
        fitting = [
            call
            for call in reversed(calls[max(last - MOST_COMPARED, 0) : last])
            if call not in taken and name in (None, call.name) and call.call_id in (id, "")
        ]
        if len(fitting) == 1 and id and fitting[0].call_id:
            return fitting[0]
        content = _digest(result["content"])

        def rank(call: Call) -> tuple[bool, bool, bool, bool]:
            return (
                asked is not None and same_arguments(call.arguments, asked["arguments"]),
                self._digest_of(call) == content,
                call.run == model.run,
                call.conversation == model.conversation,
            )

        best = max(fitting, key=rank, default=None)
        return best if best and (all(rank(best)[:2]) or (best.call_id and rank(best)[0])) else None

    def _digest_of(self, call: Call) -> bytes:
        if call not in self._digests:
            self._digests[call] = _digest(self._stored.output(call))
        return self._digests[call]

    def _earlier(self, order: Call) -> list[list[Call]]:
        """The calls of the order's run, or of its transcript, that were over before its reply."""
        before = (order.reply or order).start
        calls = [
            call
            for call in self._within[order.thread or order.run]
            if call.start < before and (call.end or 0) <= before
            if order.thread is None or call.run != order.run
        ]
        return [list(some) for _, some in groupby(calls, reply_of)]


def reply_of(call: Call) -> object:
    """What the calls of one reply have in common. In a transcript, a reply is a decision."""
    return call.reply or (call.run if call.thread else call)


def _results_in(messages: list[Data]) -> list[tuple[int, Data | None, Data]]:
    """Each result, after the place of the reply that asked for it and the call in that reply."""
    waiting: defaultdict[str, list[tuple[int, Data]]] = defaultdict(list)
    results: list[tuple[int, Data | None, Data]] = []
    for place, message in enumerate(messages):
        if message["role"] == ASSISTANT:
            for call in reversed(message.get("tool_calls", ())):
                waiting[call["id"] or call["name"]].append((place, call))
        elif "tool_call_id" in message:
            calls = waiting[message["tool_call_id"] or message.get("name", "")]
            results.append((*calls.pop(), message) if calls else (-1, None, message))
    return results


def _digest(output: Json) -> bytes:
    return fingerprint(next(readings(output)))
