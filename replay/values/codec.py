"""JSON with exact numbers: every fraction is a `Decimal`, and never passes through a float."""

import json
from collections.abc import Mapping
from decimal import Decimal
from operator import methodcaller
from typing import Any, Literal, TypeAlias

import msgspec

from tracestore.replay.errors import TracestoreError

Json: TypeAlias = Any
"""None, bool, int, Decimal, str, or a list or dict of those. Shared, so never changed in place."""

MAX_DEPTH = 200
MAX_INTEGER_DIGITS = 4300
"""Python reads and writes no integer that is longer."""
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep. Flatten it, or store it as text"
_TOO_LONG = f"holds a number of more than {MAX_INTEGER_DIGITS:,} digits. Store it as text"
_MAX_INTEGER = 10**MAX_INTEGER_DIGITS
_AS_THEY_ARE = frozenset([str, bool, type(None)])

_Kind: TypeAlias = Literal["syntax", "open_string", "extra", "encoding", "value"]
_SYNTAX: dict[str, tuple[str, _Kind]] = {
    "Unterminated string starting at": ("Unterminated string", "open_string"),
    "Invalid control character at": ("Invalid control character", "syntax"),
    "Extra data": ("Extra data", "extra"),
}
"""The complaints of `json` that callers tell apart, or that do not stand by themselves."""


class InvalidJson(TracestoreError):
    """Text is no JSON, or a value has no JSON form. The message reads on from a subject.

    `offset` is the character at fault, or the byte if the `kind` is "encoding".
    """

    def __init__(self, message: str, offset: int = 0, kind: _Kind = "value") -> None:
        super().__init__(message)
        self.offset, self.kind = offset, kind


_own_fields = methodcaller("_normalised")
_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=_own_fields).encode


def loads(text: str | bytes) -> Json:
    """Parse JSON. `NaN` and `Infinity` become strings; of a repeated key, the last holds."""
    try:
        return _decode(text)
    except (ValueError, ArithmeticError, RecursionError):
        pass  # msgspec refuses NaN and half an emoji, both of which real traces hold.
    try:
        decoded = text if isinstance(text, str) else text.decode()
        return json.loads(decoded, parse_float=Decimal, parse_constant=str)
    except json.JSONDecodeError as error:
        problem, kind = _SYNTAX.get(error.msg, (error.msg, "syntax"))
        raise InvalidJson(f"is not valid JSON: {problem}", error.pos, kind) from None
    except UnicodeDecodeError as error:
        raise InvalidJson("is not UTF-8 text. Save it as UTF-8", error.start, "encoding") from None
    except RecursionError:
        raise InvalidJson(TOO_DEEP) from None
    except (ValueError, ArithmeticError):
        raise InvalidJson(_TOO_LONG) from None


def decoded(value: Json) -> Json:
    """The data in a string of JSON. Anything else stays as it is, and so does broken JSON."""
    if type(value) is not str:
        return value
    try:
        data = loads(value)
    except InvalidJson:
        return value
    return value if deeper_than(data, MAX_DEPTH) else data


def encode(value: Any) -> bytes:
    """Compact UTF-8 JSON for exact values, records, dataclasses and times."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, builtin_types=[Decimal], enc_hook=_own_fields)
        return _escaped(plain, None, "\n").encode()


def dumps(value: Any, *, indent: int | None = None) -> str:
    """`encode` as text, indented if asked."""
    if indent is None:
        return encode(value).decode()
    return _escaped(loads(encode(value)), " " * indent, "\n")


def _escaped(value: Json, step: str | None, margin: str) -> str:
    """JSON in which a lone surrogate, which UTF-8 cannot hold, is written as an escape."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    if not value or not isinstance(value, dict | list | tuple):
        return _encode(value).decode()
    inner, outer, colon = ("", "", ":") if step is None else (margin + step, margin, ": ")
    if isinstance(value, dict):
        pairs = [
            _escaped(key, step, inner) + colon + _escaped(member, step, inner)
            for key, member in value.items()
        ]
        return "{" + inner + f",{inner}".join(pairs) + outer + "}"
    items = [_escaped(item, step, inner) for item in value]
    return "[" + inner + f",{inner}".join(items) + outer + "]"


def exact(value: Any, room: int = MAX_DEPTH) -> Json:
    """A private copy of a plain Python value as exact JSON. A float keeps the digits it prints."""
    kind = type(value)
    if kind in _AS_THEY_ARE or (kind is int and abs(value) < _MAX_INTEGER):
        return value
    if kind is not dict and kind is not list:
        if isinstance(value, int | float | Decimal):
            return _exact_number(value)
        if isinstance(value, str):
            return str.__str__(value)
        if not isinstance(value, Mapping | list | tuple):
            raise InvalidJson(f"holds a {kind.__name__}, which JSON cannot. Convert it first")
        value = dict(value) if isinstance(value, Mapping) else list(value)
    if room == 0:
        raise InvalidJson(TOO_DEEP)
    if type(value) is list:
        return [item if type(item) is str else exact(item, room - 1) for item in value]
    copy = {}
    for key, item in value.items():
        name = key if type(key) is str else _key(key)
        copy[name] = item if type(item) is str else exact(item, room - 1)
    return copy


def _exact_number(value: int | float | Decimal) -> Json:
    if isinstance(value, int):
        if abs(value) >= _MAX_INTEGER:
            raise InvalidJson(_TOO_LONG)
        return int(value)
    number = Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value)
    if isinstance(value, Decimal) and is_too_long(number):
        raise InvalidJson(_TOO_LONG)
    if number.is_finite():
        return number
    return "NaN" if number.is_nan() else str(number)


def is_too_long(number: Decimal) -> bool:
    """Whether it would be written as an integer of more digits than can be read back."""
    return number.adjusted() >= MAX_INTEGER_DIGITS and number.as_tuple().exponent == 0


def _key(key: Any) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    if key is None or isinstance(key, int | float | Decimal):
        return dumps(exact(key)).strip('"')
    raise InvalidJson(f"has a key that is a {type(key).__name__}. Use text for keys")


def deeper_than(value: Json, levels: int) -> bool:
    """Whether more than `levels` objects and arrays lie inside one another in `value`."""
    layer = [value]
    for _ in range(levels + 1):
        containers = {id(item): item for item in layer if isinstance(item, dict | list)}
        if not containers:
            return False
        layer = []
        for item in containers.values():
            layer.extend(item.values() if isinstance(item, dict) else item)
    return True
