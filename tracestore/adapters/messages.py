"""The one form into which each adapter puts its framework's prompts, replies and results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tracestore.recorder.values import json_text
from tracestore.replay.values.codec import InvalidJson, loads

Message: TypeAlias = dict[str, Any]
"""As in OpenAI's chat format, except that a call is `{id, name, arguments}` with data inside."""


@dataclass(slots=True)
class Prompt:
    """The input of one model call."""

    model: str
    messages: list[Message]
    tools: Sequence[Any] = ()
    hosted: Sequence[str] = ()
    """The tools that the provider would run itself."""
    conversation: str | None = None
    """A name that the framework gives to this conversation alone."""
    follows: str | None = None
    """The provider's name for earlier messages that it holds, and that are not in `messages`."""
    results: list[Any] = field(default_factory=list)
    """Where the framework holds each tool message, in order, for an adapter that marks them."""


class Returned(NamedTuple):
    """A tool's result. One that `failed` is an error which came as a value."""

    output: Any
    failed: bool = False
    unsent: bool = False
    """Whether the framework says that the tool never ran, as when its arguments were invalid."""


def assistant(content: Any, calls: list[Message]) -> Message:
    message = {"role": "assistant", "content": content or None}
    return message | {"tool_calls": calls} if calls else message


def tool_call(id: str | None, name: str | None, arguments: Any) -> Message:
    """Arguments that are JSON text become data. Broken text stays as the model wrote it."""
    if arguments is None or isinstance(arguments, str):
        arguments = as_data(arguments or "{}")
    return {"id": id or "", "name": name or "", "arguments": arguments}


def tool_result(id: str, content: Any, *, failed: bool = False) -> Message:
    message = {"role": "tool", "tool_call_id": id, "content": content}
    return message | {"status": "error"} if failed else message


def as_data(content: Any) -> Any:
    """The object or array that `content` spells in JSON, or else `content`."""
    if isinstance(content, str) and content.lstrip().startswith(("{", "[")):
        try:
            return loads(content)
        except InvalidJson:
            pass
    return content


def as_python(output: Any) -> Any:
    """A recorded value as a tool would have returned it, so with floats for its fractions."""
    return json.loads(json_text(output))


def as_text(output: Any) -> str:
    return output if isinstance(output, str) else json.dumps(as_python(output), ensure_ascii=False)


def with_defaults(arguments: Any, properties: Mapping[str, Any] | None) -> Any:
    """A call's arguments, with the defaults that the tool's schema gives for those left out."""
    if not isinstance(arguments, Mapping):
        return arguments
    defaults = {
        name: schema["default"]
        for name, schema in (properties or {}).items()
        if name not in arguments and isinstance(schema, Mapping) and "default" in schema
    }
    return {**arguments, **defaults}


def marked(content: Any, mark: str, kind: str = "text") -> Any:
    """A result's content, which is text or a list of parts, with `mark` before it."""
    if isinstance(content, list):
        return [{"type": kind, "text": mark}, *content]
    return f"{mark}\n{content}"


def text_of(reply: Message) -> str:
    """What a reply says, without its reasoning."""
    content = reply.get("content") or ""
    if isinstance(content, str):
        return content
    said = (part for part in content if part.get("type") in ("text", "output_text"))
    return "".join(part.get("text") or "" for part in said)
