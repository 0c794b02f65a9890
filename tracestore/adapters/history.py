"""Recorded messages as the history that a framework takes, to go on from where they end."""

import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import Any

from tracestore.adapters.messages import Message, as_python, as_text, text_of

_MARK = re.compile(r"\A\[STALE: .*\]\n")


def history(framework: str, messages: Sequence[Message]) -> list[Any]:
    """`framework` is an adapter's name. The instructions and our marks are left out, as the agent
    and its adapter add those again."""
    said = dropwhile(lambda message: message["role"] == "system", messages)
    return _CONVERTERS[framework]([_unmarked(message) for message in said])


def _unmarked(message: Message) -> Message:
    content = as_python(message.get("content"))
    if "tool_call_id" in message and isinstance(content, str):
        content = _MARK.sub("", content)
    elif "tool_call_id" in message and content and _MARK.fullmatch(f"{content[0].get('text')}\n"):
        content = content[1:]
    return message | {"content": content}


def _langchain(messages: list[Message]) -> list[Any]:
    from langchain_core.messages import convert_to_messages

    def converted(message: Message) -> Message:
        calls = [
            {"id": one["id"], "name": one["name"], "args": as_python(one["arguments"])}
            for one in message.get("tool_calls", ())
            if isinstance(one["arguments"], dict)
        ]
        own = {"content": message["content"] or ""}
        return message | own | ({"tool_calls": calls} if "tool_calls" in message else {})

    return list(convert_to_messages(map(converted, messages)))


def _pydantic_ai(messages: list[Message]) -> list[Any]:
    from pydantic_ai import messages as parts

    from tracestore.adapters.for_pydantic_ai import replayed

    found: list[Any] = []
    names: dict[str, str] = {}
    for message in messages:
        if message["role"] == "assistant":
            names |= {one["id"]: one["name"] for one in message.get("tool_calls", ())}
            found.append(replayed(message, None))
            continue
        part: Any = parts.UserPromptPart(message["content"])
        if (id := message.get("tool_call_id")) is not None:
            part = parts.ToolReturnPart(names.get(id, ""), message["content"], id)
        elif message["role"] == "system":
            part = parts.SystemPromptPart(message["content"])
        earlier = found.pop().parts if found and found[-1].kind == "request" else []
        found.append(parts.ModelRequest([*earlier, part]))
    return found


def _openai_agents(messages: list[Message]) -> list[Any]:
    items: list[Any] = []
    for message in messages:
        if (id := message.get("tool_call_id")) is not None:
            items.append(
                {"type": "function_call_output", "call_id": id, "output": message["content"]}
            )
        elif message["role"] != "assistant":
            items.append({"role": message["role"], "content": message["content"]})
        elif text := text_of(message):
            items.append({"role": "assistant", "content": text})
        for one in message.get("tool_calls", ()):
            named = {"type": "function_call", "call_id": one["id"], "name": one["name"]}
            items.append(named | {"arguments": as_text(one["arguments"])})
    return items


_CONVERTERS = {
    "langchain": _langchain,
    "pydantic_ai": _pydantic_ai,
    "openai_agents": _openai_agents,
}
