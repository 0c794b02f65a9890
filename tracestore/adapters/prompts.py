"""Finds the recorded result behind each tool message of a prompt."""

from collections.abc import Iterator, Mapping, Sequence

from tracestore.adapters.memory import Asked, Reading, Recorded, Reply
from tracestore.adapters.messages import Message
from tracestore.adapters.watch import Watch
from tracestore.replay.desk.evidence import PromptEvidence
from tracestore.replay.desk.orders import REFUSED

MOST_UNRECORDED = 20
"""Of the results that were never recorded, a commit names so many of the latest."""


def result_ids(messages: Sequence[Message]) -> list[str]:
    return [message["tool_call_id"] for message in messages if "tool_call_id" in message]


def read_prompt(
    watch: Watch, messages: Sequence[Message], follows: str | None, own: Mapping[str, Asked]
) -> tuple[Reading, list[Recorded | None]]:
    """What stands in a prompt, and the result behind each of its tool messages. Hold the lock.

    `own` has the calls that this run's model last asked for under each id.
    """
    replies: list[list[Recorded]] = []
    unrecorded: list[str] = []
    if follows is not None and (before := watch.memory.held.get(follows)):
        replies, unrecorded = list(before.replies), list(before.unrecorded)
    elif follows is not None:
        unrecorded.append(f"the messages that the provider holds under {follows}")
    found: list[Recorded | None] = []
    last = {id: place for place, id in enumerate(result_ids(messages)) if id in own} if own else {}
    group = None
    for reply, call, message in _results(messages):
        id = message["tool_call_id"]
        known, asked = watch.memory.calls.get(id), own.get(id)
        if asked and last[id] == len(found) and (call is None or call["name"] == asked.tool):
            result = asked.result or (known.match(call, message["content"]) if known else None)
        else:
            result = known.match(call, message["content"]) if known else None
        found.append(result)
        if result is None:
            name = call["name"] if call else known.asked.tool if known and known.asked else "a tool"
            if _is_missed(watch, name, message, was_asked=bool(known and known.asked)):
                unrecorded.append(f"{name} ({id})")
        elif result.delivery or result.commit_id:
            if reply != group:
                replies.append([])
            replies[-1].append(result)
            group = reply
    evidence = PromptEvidence(watch.desk, replies)
    return Reading(evidence, replies, unrecorded[-MOST_UNRECORDED:]), found


def assume_reply(watch: Watch, messages: Sequence[Message], call_id: str) -> None:
    """Take the messages before the one that asks for a call as its prompt. Hold the lock."""
    for place in reversed(range(len(messages))):
        calls = messages[place].get("tool_calls", ())
        if any(call["id"] == call_id for call in calls):
            reply = Reply(None, read_prompt(watch, messages[:place], None, {})[0])
            for call in calls:
                watch.memory.with_id(call["id"]).asked = Asked(call["name"], reply)
            return


def _results(messages: Sequence[Message]) -> Iterator[tuple[int, Message | None, Message]]:
    """Each tool message, with the number of the reply that asked for it and that call."""
    calls: dict[str, list[tuple[int, Message]]] = {}
    for place, message in enumerate(messages):
        if "tool_calls" in message:
            for call in message["tool_calls"]:
                same = calls.get(call["id"])
                if same and same[0][0] == place:
                    same.append((place, call))
                else:
                    calls[call["id"]] = [(place, call)]
        elif "tool_call_id" in message:
            waiting = calls.get(message["tool_call_id"])
            reply, asked = waiting.pop(0) if waiting else (-1, None)
            yield reply, asked, message


def _is_missed(watch: Watch, name: str, message: Message, *, was_asked: bool) -> bool:
    """A framework answers some calls itself, such as a handoff or one that a person denied."""
    content = message["content"]
    if message.get("status") == "error" or (type(content) is str and content.startswith(REFUSED)):
        return False
    return name in watch.desk.tools or not was_asked
