"""A span's kind, name, input and output, looked up in the tables of conventions."""

import re

from tracestore.importers.otlp import conventions
from tracestore.importers.otlp.conventions import Kind, Place
from tracestore.importers.otlp.spans import Attributes, Span
from tracestore.replay.values.codec import (
    MAX_DEPTH,
    TOO_DEEP,
    InvalidJson,
    Json,
    deeper_than,
    loads,
)

_ROOM = MAX_DEPTH - 5
"""A record wraps a value in a few levels of its own."""
_ON_ANY_SPAN = {f"tracestore.{name}" for name in conventions.ON_ANY_SPAN}

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message").fullmatch


def kind_of(attributes: Attributes) -> Kind | None:
    if kind := _stated_kind(attributes):
        return kind
    for name, kind in conventions.KIND_BY_PRESENCE.items():
        if name in attributes:
            return kind
    for name, kinds in conventions.KIND_BY_OPENING.items():
        if type(stated := attributes.get(name)) is str:
            for opening, kind in kinds.items():
                if stated.startswith(opening):
                    return kind
    return "tool" if has_mark(attributes, conventions.MCP_CALLS) else None


def _stated_kind(attributes: Attributes) -> Kind | None:
    for name, kinds in conventions.KIND_BY_VALUE.items():
        stated = attributes.get(name)
        if type(stated) is str and (kind := kinds.get(stated.partition(" ")[0].lower())):
            # OpenInference calls every LangChain run an agent that has the word in its name.
            is_tool = stated == "AGENT" and "tool.name" in attributes and not is_stated(attributes)
            return "tool" if is_tool else kind
    return None


def is_stated(attributes: Attributes) -> bool:
    """Whether the user has set attributes that only a call or a decision can have."""
    return any(name.startswith("tracestore.") and name not in _ON_ANY_SPAN for name in attributes)


def has_mark(attributes: Attributes, marks: conventions.Marks) -> bool:
    return any(attributes.get(name) in values for name, values in marks.items())


def is_mcp_client(attributes: Attributes) -> bool:
    """Whether nothing but MCP's method marks the span. A server's also names the tool."""
    named = "gen_ai.tool.name" in attributes or _stated_kind(attributes)
    return has_mark(attributes, conventions.MCP_CALLS) and not named


def name_of(span: Span, kind: Kind) -> str:
    for attribute in (*conventions.NAMES[kind], *(["name"] if _is_logfire(span) else [])):
        name = span.attributes.get(attribute)
        if name and type(name) is str:
            return name
    # The conventions name a span after its operation and then its tool or model.
    if has_mark(span.attributes, conventions.MCP_CALLS):
        return span.name.rpartition("tools/call ")[2] or "unknown"
    operation = span.attributes.get("gen_ai.operation.name")
    return span.name.removeprefix(f"{operation} ") or "unknown"


def _is_logfire(span: Span) -> bool:
    return "logfire.msg_template" in span.attributes


def input_of(span: Span, kind: Kind) -> Json:
    """The arguments or the prompt. They leave the span, so `meta` lacks them."""
    plain = conventions.LOGFIRE_INPUTS[kind] if _is_logfire(span) else ()
    found = _take(span, conventions.INPUTS[kind] + plain)
    if found is None and kind == "model":
        events = [event for event in span.events if _MESSAGE_EVENT(event.name)]
        found = [event_content(one.name, one.attributes)["input"][0] for one in events] or None
        span.events[:] = [event for event in span.events if not _MESSAGE_EVENT(event.name)]
    return found


def output_of(span: Span, kind: Kind) -> Json:
    """The result or the reply. They leave the span, so `meta` lacks them."""
    plain = conventions.LOGFIRE_OUTPUTS[kind] if _is_logfire(span) else ()
    return _take(span, conventions.OUTPUTS[kind] + plain)


def event_content(name: str, fields: Attributes) -> dict[str, list[Json]]:
    """The messages in one of the GenAI conventions' events, under `input` and `output`."""
    own = {key: value for key, value in fields.items() if not key.startswith("gen_ai.")}
    if match := _MESSAGE_EVENT(name):
        return {"input": [{"role": match[1], **own}]}
    if name == "gen_ai.choice":
        return {"output": [own]}
    if name != conventions.DETAILS:
        return {}
    content = {}
    for side in ("input", "output"):
        if messages := unpacked(fields.get(f"gen_ai.{side}.messages")):
            content[side] = messages if type(messages) is list else [messages]
    if "input" in content and (system := unpacked(fields.get("gen_ai.system_instructions"))):
        content["input"] = [{"role": "system", "parts": system}, *content["input"]]
    return content


def _take(span: Span, places: tuple[Place, ...]) -> Json:
    """The value at the first of `places` that has one."""
    attributes = span.attributes
    for place in places:
        if isinstance(place, tuple):
            for event in span.events:
                if event.name == place[0] and place[1] in event.attributes:
                    return unpacked(event.attributes.pop(place[1]))
        elif attributes.get(place) is not None:
            mime_type = attributes.get(place.replace(".value", ".mime_type"))
            is_json = place in conventions.ALWAYS_JSON or mime_type == "application/json"
            return unpacked(attributes.pop(place), is_json)
        elif place[-1] == "." and (items := _flattened(attributes, place)):
            return items
    return None


def parsed(text: str) -> Json:
    """The JSON in an attribute. Raises InvalidJson, also if no record could hold it."""
    value = loads(text)
    if text.count("{") + text.count("[") > _ROOM and deeper_than(value, _ROOM):
        raise InvalidJson(TOO_DEEP)
    return value


def unpacked(value: Json, is_json: bool = False) -> Json:
    """The data that a text spells. Text that spells none, or was cut short, stays as it is."""
    if type(value) is not str or not (is_json or value.lstrip()[:1] in ("{", "[")):
        return value
    try:
        data = parsed(value)
    except InvalidJson:
        return value
    return value if data is None else data


def _flattened(attributes: Attributes, prefix: str) -> list[Json]:
    """The list that attributes such as `PREFIX0.role` and `PREFIX0.content` spell."""
    items: dict[int, Attributes] = {}
    for name in [name for name in attributes if name.startswith(prefix)]:
        index, _, member = name.removeprefix(prefix).partition(".")
        if index.isdecimal() and len(index) < 10 and member:
            items.setdefault(int(index), {})[member] = attributes.pop(name)
    return [items[index] for index in sorted(items)]
