"""The messages in a stored prompt or reply, whichever provider or framework shaped it.

This is for showing them, so nothing is refused: what is not understood is passed on as data.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracestore.replay.records.prompts import is_missing
from tracestore.replay.values.codec import Json
from tracestore.web.readable import readable, unpacked

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_ROLES |= {"function": "tool"} | {name: name for name in ("user", "assistant", "system", "tool")}
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")
_HOLDERS = ("messages", "contents", "choices", "candidates", "generations", "message", "kwargs")
_LOOSE_HOLDERS = ("input", "output", "prompt")
"""These hold messages in a whole request or reply, and something else in a part of one."""
_CALL_HOLDERS = ("tool_call", "function", "functionCall", "function_call", "toolUse")
_RESULT_HOLDERS = ("functionResponse", "function_response", "toolResult")
_CALL_IDS = ("tool_call_id", "call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_MOST_DEPTH = 8


class AskedFor(NamedTuple):
    tool: str
    arguments: Json


class ToolResult(NamedTuple):
    call_id: str | None
    value: Json


@dataclass
class ChatMessage:
    role: str
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[AskedFor] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)


def read_messages(value: Json, role: str, depth: int = 0) -> Iterator[ChatMessage]:
    """The messages that say something. `role` is for those that state none."""
    if type(value) is list and depth < _MOST_DEPTH:
        for item in value:
            yield from read_messages(item, role, depth + 1)
        return
    if is_missing(value):
        yield ChatMessage("missing", ["The record that held this message is not in the log."])
        return
    if type(value) is dict and depth < _MOST_DEPTH:
        value = _nested(value)
        if "role" not in value and (held := _held(value)) is not None:
            settings = value["config"] if type(value.get("config")) is dict else value
            yield from read_messages(_first(settings, _INSTRUCTIONS), "system", depth + 1)
            yield from read_messages(held, role, depth + 1)
            return
    message = _message(value, role)
    if message.texts or message.reasoning or message.calls or message.results:
        yield message


def result_in(output: Json) -> Json:
    """What a tool returned, out of the envelope that LangChain or MCP puts around it."""
    if type(envelope := unpacked(output)) is not dict:
        return output
    inner = _first(envelope, ("data", "kwargs"))
    for holder in (envelope, inner if "type" in envelope else None):
        if type(holder) is dict and holder.keys() >= {"content", "tool_call_id"}:
            return holder["content"] if holder.get("artifact") is None else output
    blocks = envelope.get("content")
    stated = {name for name, value in envelope.items() if value is not None}
    if stated <= {"content", "isError"} and blocks and type(blocks) is list:
        texts = [block.get("text") if type(block) is dict else None for block in blocks]
        if all(type(text) is str for text in texts):
            return "\n".join(map(str, texts))
    return output


def _held(value: dict[str, Json]) -> Json:
    """What a request, a reply or a wrapper holds, if `value` is one."""
    if (held := _first(value, _HOLDERS)) and type(held) in (dict, list):
        return held
    if type(content := value.get("content")) is dict and "parts" in content:
        return content
    return None if "type" in value else _first(value, _LOOSE_HOLDERS)


def _message(value: Json, role: str) -> ChatMessage:
    if type(value) is not dict:
        message = ChatMessage(role)
        _add(message, value, 0)
        return message
    stated = value.get("role") or _ROLES.get(str(value.get("type")))
    message = ChatMessage(_ROLES.get(str(stated).lower(), str(stated)) if stated else role)
    content = _first(value, ("content", "parts", "contents"))
    if message.role == "tool" and not (type(content) is list and any(map(_result, content))):
        message.results.append(ToolResult(_call_id(value), content))
    elif stated or ("type" not in value and (content or "tool_calls" in value)):
        _add(message, content or value.get("refusal"), 0)
        if type(thought := _first(value, ("reasoning_content", "reasoning"))) is str:
            message.reasoning.append(thought)
        calls = value.get("tool_calls") or [value.get("function_call")]
        message.calls += filter(None, map(_asked_for, calls if type(calls) is list else ()))
    else:
        _add(message, value, 0)
        if message.calls or message.reasoning:
            message.role = "assistant"
    return message


def _add(message: ChatMessage, part: Json, depth: int) -> None:
    """Put one part of a message's content where it belongs."""
    if type(part) is list and depth < _MOST_DEPTH:
        for item in part:
            _add(message, item, depth + 1)
    elif type(part) is not dict:
        if part not in (None, ""):
            message.texts.append(part if type(part) is str else readable(part))
    elif "message_content" in part and depth < _MOST_DEPTH:
        _add(message, part["message_content"], depth + 1)
    elif result := _result(part):
        message.results.append(result)
    elif asked := _asked_for(part):
        message.calls.append(asked)
    elif part.get("type") in ("thinking", "reasoning") or part.get("thought"):
        if thought := _first(part, ("thinking", "text", "content", "summary")):
            message.reasoning.append(readable(thought))
    elif type(text := part.get("text", part.get("content"))) is str:
        message.texts += [text] if text else []
    elif part:
        message.texts.append(readable(part))


def _asked_for(part: Json) -> AskedFor | None:
    for _ in range(2):
        if type(part) is dict and type(inner := _first(part, _CALL_HOLDERS)) is dict:
            part = inner
    if type(part) is not dict or type(name := _first(part, ("name", "toolName"))) is not str:
        return None
    stated = [key for key in ("arguments", "args", "input") if key in part]
    if not stated and not any(word in str(part.get("type")) for word in ("call", "tool")):
        return None
    return AskedFor(name, unpacked(part[stated[0]]) if stated else None)


def _result(part: Json) -> ToolResult | None:
    if type(part) is not dict:
        return None
    if type(inner := _first(part, _RESULT_HOLDERS)) is dict:
        part = inner
    elif not str(part.get("type")).endswith(("result", "call_response", "call_output")):
        return None
    return ToolResult(_call_id(part), _first(part, ("result", "response", "output", "content")))


def _call_id(value: dict[str, Json]) -> str | None:
    stated = _first(value, _CALL_IDS)
    return stated if isinstance(stated, str) else None


def _first(value: dict[str, Json], names: tuple[str, ...]) -> Json:
    return next((value[name] for name in names if value.get(name) is not None), None)


def _nested(flat: dict[str, Json]) -> dict[str, Json]:
    """Span attributes spell a message as `tool_calls.0.name`. This gives it its shape back."""
    if not any("." in name for name in flat):
        return flat
    tree: dict[str, Any] = {name: value for name, value in flat.items() if "." not in name}
    plain = set(tree)
    for name, value in flat.items():
        *path, last = name.split(".", _MOST_DEPTH)
        if path and path[0] not in plain:
            node = tree
            for step in path:
                if type(node.get(step)) is not _Branch:
                    node[step] = _Branch()
                node = node[step]
            node[last] = value
    return {name: _with_lists(value) for name, value in tree.items()}


class _Branch(dict[str, Any]):
    """An object that dotted names spell, as opposed to one that an attribute held."""


def _with_lists(node: Json) -> Json:
    if type(node) is not _Branch:
        return node
    members = {name: _with_lists(value) for name, value in node.items()}
    if all(name.isdecimal() for name in members):
        return [members[name] for name in sorted(members, key=lambda name: (len(name), name))]
    return members
