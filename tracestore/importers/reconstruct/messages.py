"""The prompts and replies in spans, in the one form that the live adapters record.

That is OpenAI's chat form, except that a call is `{id, name, arguments}` with data inside. Each
instrumentation wraps and names the same few things in its own way, so they are found by shape.
"""

from collections.abc import Iterator

from tracestore.importers.otlp.payloads import unpacked
from tracestore.importers.transcripts.messages import (
    ASSISTANT,
    Data,
    as_object,
    as_text,
    blocks_of,
    first_of,
    type_of,
)
from tracestore.replay.values.codec import Json

_LISTS = ("messages", "input", "contents", "generations", "choices", "candidates", "output")
_WRAPPERS = ("message", "kwargs", "data", "content")
_PARTS = ("content", "contents", "parts", "tool_calls", "toolCalls")
_ROLES = {"human": "user", "ai": ASSISTANT, "model": ASSISTANT, "AIMessageChunk": ASSISTANT}
_LANGCHAIN_TYPES = (*_ROLES, "system", "tool")
_CALLS = ("tool_call", "functionCall", "function_call", "toolUse")
_RESULTS = ("functionResponse", "function_response", "toolResult")
_ANSWERED_IDS = ("tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id")
_ARGUMENTS = ("arguments", "args", "input")


def messages_in(value: Json, role: str = "user") -> list[Data]:
    """`role` is that of text which states none. The items of one reply become one message."""
    messages: list[Data] = []
    for message in _walk(value, role):
        last = messages[-1] if messages else {}
        if "tool_calls" in message and not message["content"] and last.get("role") == ASSISTANT:
            last.setdefault("tool_calls", []).extend(message["tool_calls"])
        else:
            messages.append(message)
    return messages


def _walk(value: Json, role: str) -> Iterator[Data]:
    if type(value) is list:
        for item in value:
            yield from _walk(item, role)
    elif type(value) is dict:
        item = _nested(value)
        if found := _result(item) or _call(item):
            yield found
        elif stated := _role(item):
            yield from _message(item, stated)
        elif type_of(item) not in ("reasoning", "thinking"):
            inner = (item[name] for name in (*_LISTS, *_WRAPPERS) if item.get(name))
            if type(held := next(inner, None)) is str:
                yield {"role": role, "content": held}
            yield from _walk(held, role)


def _role(item: Data) -> str:
    role = item.get("role")
    if type(role) is not str:
        role = type_of(item) if type_of(item) in _LANGCHAIN_TYPES and "content" in item else ""
    return _ROLES.get(role, role)


def _message(item: Data, role: str) -> Iterator[Data]:
    texts, calls, results = [], [], []
    for block in (block for name in _PARTS for block in blocks_of(item.get(name))):
        part = _nested(block) if type(block) is dict else {"text": block}
        if result := _result(part):
            results.append(result)
        elif call := _call(part):
            calls += call["tool_calls"]
        elif type_of(part) not in ("reasoning", "thinking"):
            texts.append(as_text(first_of(part, "text", "content")))
    # LangChain keeps a provider's own block for a call beside the call that it made of it.
    calls = list({call["id"] or id(call): call for call in calls}.values())
    said = {"role": role, "content": "".join(texts) or None}
    if role != ASSISTANT:
        yield from results
    if calls:
        yield said | {"tool_calls": calls}
    elif said["content"] or not results:
        yield said


def _call(item: Data) -> Data | None:
    """A call of a tool, as an assistant's message that holds nothing else."""
    if "role" in item:
        return None
    item = as_object(first_of(item, *_CALLS)) or item
    inner = as_object(item.get("function")) or item
    name = first_of(inner, "name", "toolName")
    named = type_of(item) in ("tool_call", "tool-call") or inner is not item
    if type(name) is not str or (inner.keys().isdisjoint(_ARGUMENTS) and not named):
        return None
    call = {"id": as_text(first_of(item, *_ANSWERED_IDS, "id")), "name": name}
    call["arguments"] = unpacked(first_of(inner, *_ARGUMENTS) or {})
    return {"role": ASSISTANT, "content": None, "tool_calls": [call]}


def _result(item: Data) -> Data | None:
    kind, inner = type_of(item), as_object(first_of(item, *_RESULTS))
    is_tools = item.get("role") == "tool" and (item.get("tool_call_id") or "id" in item)
    marked = kind.endswith(("_call_output", "_call_response", "tool_result", "tool-result"))
    if not (inner or is_tools or marked or (kind == "tool" and "tool_call_id" in item)):
        return None
    item = inner or item
    content = first_of(item, "content", "output", "result", "response")
    if type(content) is dict and content.keys() == {"type", "value"}:
        content = content["value"]
    call_id = as_text(first_of(item, *_ANSWERED_IDS, "id"))
    result = {"role": "tool", "tool_call_id": call_id, "content": content}
    name = first_of(item, "name", "toolName")
    return result | {"name": name} if type(name) is str and not call_id else result


def _nested(item: Data) -> Data:
    """Undo the flattening of attributes such as `message.tool_calls.0.tool_call.id`."""
    if not any("." in name for name in item):
        return item
    groups: dict[str, Json] = {}
    for name, value in item.items():
        first, dot, rest = name.partition(".")
        if not dot:
            groups[first] = value
        elif type(group := groups.setdefault(first, {})) is dict:
            groups[first] = group | {rest: value}
    return {name: _listed(value) for name, value in groups.items()}


def _listed(value: Json) -> Json:
    if type(value) is not dict or not any("." in name for name in value):
        return value
    value = _nested(value)
    if all(name.isdecimal() and len(name) < 10 for name in value):
        return [value[name] for name in sorted(value, key=int)]
    return value
