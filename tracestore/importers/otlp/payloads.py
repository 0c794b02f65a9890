"""A span's kind, name, input and output, looked up in the tables of conventions."""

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


def kind_of(attributes: Attributes) -> Kind | None:
    for name, kinds in conventions.KIND_BY_VALUE.items():
        stated = attributes.get(name)
        if type(stated) is str and (kind := kinds.get(stated.partition(" ")[0].lower())):
            return kind
    for name, kind in conventions.KIND_BY_PRESENCE.items():
        if name in attributes:
            return kind
    return None


def is_placeholder(attributes: Attributes) -> bool:
    return any(attributes.get(name) == mark for name, mark in conventions.PLACEHOLDERS.items())


def name_of(span: Span, kind: Kind) -> str:
    for attribute in conventions.NAMES[kind]:
        name = span.attributes.get(attribute)
        if name and type(name) is str:
            return name
    # The GenAI conventions name a span after its operation and then its tool or model.
    operation = span.attributes.get("gen_ai.operation.name")
    return span.name.removeprefix(f"{operation} ") or "unknown"


def take(span: Span, places: tuple[Place, ...]) -> Json:
    """The value at the first of `places` that has one. It leaves the span, so `meta` lacks it."""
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
