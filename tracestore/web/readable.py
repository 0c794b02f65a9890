"""Payloads as a person would write them down: no braces, no quotes and no escapes."""

from collections.abc import Iterator

from tracestore.replay.values.codec import (
    Json,
    decoded,
    dumps,
)

_LINE = 72
_MOST_INDENTS = 12


def unpacked(value: Json) -> Json:
    """The object or array that a text spells, as tools return their results. Otherwise `value`."""
    is_nested = type(value) is str and value.lstrip()[:1] in ("{", "[")
    return decoded(value) if is_nested else value


def readable(value: Json) -> str:
    """A member on each line, indented by its depth. Text stands as it is."""
    return "\n".join(_lines(value, 0))


def on_one_line(value: Json) -> str:
    """The same, with commas in place of the lines."""
    value = unpacked(value)
    if type(value) is dict:
        return ", ".join(f"{name}: {_scalar(one)}" for name, one in value.items())
    return " ".join(_scalar(value).split())


def _scalar(value: Json) -> str:
    return value if type(value) is str and value else dumps(value)


def _lines(value: Json, depth: int) -> Iterator[str]:
    value = unpacked(value)
    if depth > _MOST_INDENTS or not value or type(value) not in (dict, list):
        yield from _scalar(value).split("\n")
    elif type(value) is dict:
        for name, member in value.items():
            first, *rest = _lines(member := unpacked(member), depth + 1)
            if rest or (member and type(member) in (dict, list) and not _is_short_list(member)):
                yield f"{name}:"
                yield from (f"  {line}" for line in (first, *rest))
            else:
                yield f"{name}: {first}"
    elif _is_short_list(value):
        yield f"[{', '.join(map(_scalar, value))}]"
    else:
        for item in value:
            first, *rest = _lines(item, depth + 1)
            yield f"- {first}"
            yield from (f"  {line}" for line in rest)


def _is_short_list(value: Json) -> bool:
    if type(value) is not list or len(value) > _LINE:
        return False
    if any(type(item) in (dict, list) for item in value):
        return False
    text = "".join(map(_scalar, value))
    return len(text) + 2 * len(value) <= _LINE and not set(text) & set(',\n"')
