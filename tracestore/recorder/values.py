"""An agent's Python values as JSON. Whatever they are, nothing here raises."""

import dataclasses
import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Set
from copy import deepcopy
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from pydantic import BaseModel

from tracestore.recorder.numbers import HeldDecimal, RestoredDecimal, RestoredFloat
from tracestore.replay.values.codec import (
    MAX_DEPTH,
    MAX_INTEGER_DIGITS,
    InvalidJson,
    Json,
    dumps,
    encode,
    exact,
    is_too_long,
    loads,
)

_ROOM = MAX_DEPTH - 20
"""A value sits a few levels down in its record."""

_encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_quoting = msgspec.json.Encoder(decimal_format="string").encode
_pack = msgspec.msgpack.Encoder().encode
_PACKED_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]").search
_STRING = re.compile(rb'"[^"]*"')
_BRACKETS = bytes.maketrans(b"{}", b"[]"), bytes(set(range(256)) - set(b'"[]{}'))
_DIGITS, _TOO_MANY_DIGITS = bytes.maketrans(b"123456789", b"0" * 9), b"0" * (MAX_INTEGER_DIGITS + 1)
_UNCONVERTED = (Decimal, bytes, bytearray, datetime)
_AS_THEY_ARE = frozenset([type(None), str, float, bool, RestoredFloat])


def stored(value: Any) -> Json:
    """A private copy of `value` as exact JSON."""
    if value is None or type(value) in (str, bool):
        return value
    return loads(json_text(value))


def json_text(value: Any) -> bytes:
    """`value` as it is stored."""
    return _ordinary_text(value) or encode(exact(plain(value)))


def _ordinary_text(value: Any) -> bytes | None:
    """Ordinary data never leaves C, as this is most of a call's cost. None for anything else."""
    try:
        text = _encode(value)
        # msgspec writes a float NaN as null, which MessagePack tells from None, and a Decimal
        # NaN bare, which is no JSON.
        finite = not (b"null" in text and _PACKED_NOT_FINITE(_pack(value)))
        if finite and b"NaN" not in text and b"Infinity" not in text and _within_limits(text):
            # This refuses a `msgspec.Raw`, whose bytes the encoder has copied without a look.
            msgspec.to_builtins(value, builtin_types=_UNCONVERTED)
            return text
    except Exception:
        pass
    return None


def payload(value: Any) -> bytes | None:
    """`json_text` for a field in which null means absent."""
    text = json_text(value)
    return None if text == b"null" else text


def typed_payload(value: Any) -> tuple[bytes | None, Any]:
    """`payload`, and what `plain` gives if there may be a Decimal in it, or else None."""
    text, given = _ordinary_text(value), None
    if text is None or may_hold_decimals(value, text):
        given = plain(value)
        text = text or encode(exact(given))
        given = given if may_hold_decimals(given) else None
    return None if text == b"null" else text, given


def may_hold_decimals(value: Any, text: bytes | None = None) -> bool:
    """A quick test, which can only err toward true. Quotes around a Decimal lengthen the text."""
    if type(value) in _AS_THEY_ARE:
        return False
    try:
        return len(_encode_quoting(value)) != len(text or _encode(value))
    except Exception:
        return True


def _within_limits(text: bytes) -> bool:
    """Whether JSON is sure to be shallow enough, and to hold no integer that is too long."""
    if len(text) < 2 * _ROOM:
        return True
    if len(text) > MAX_INTEGER_DIGITS and _TOO_MANY_DIGITS in text.translate(_DIGITS):
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = _STRING.sub(b"", text.translate(*_BRACKETS).replace(b'""', b""))
    for _ in range(_ROOM):
        brackets = brackets.replace(b"[]", b"")
        if not brackets:
            return True
    return False


def plain(value: Any) -> Any:
    """A private copy in dicts, lists and text, where a float is still a float."""
    return _plain(value, set())


def pointers(depends_on: Iterable[str] | None) -> list[str] | None:
    """Dependencies as a list of the recorder's own. A lone pointer is a list of one."""
    if depends_on is None:
        return None
    return [depends_on] if isinstance(depends_on, str) else list(depends_on)


def copied(value: Any) -> Any:
    """Another copy of what `plain` gave."""
    try:
        return msgspec.to_builtins(value, builtin_types=(Decimal,))
    except (TypeError, ValueError):  # It holds a restored number, or half of a character.
        return deepcopy(value)


def _plain(value: Any, within: set[int]) -> Any:
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if id(value) in within or len(within) >= _ROOM:
        return {"$repr": f"<{kind.__name__} inside itself, or nested too deeply>"}
    within.add(id(value))
    try:
        if kind is Decimal or kind is RestoredDecimal or kind is HeldDecimal:
            return str(value) if is_too_long(value) else value
        if kind is int:
            exact(value)
            return value
        if kind is dict or isinstance(value, Mapping):
            pairs = list(value.items())
            return {_key(key, within): _plain(member, within) for key, member in pairs}
        if isinstance(value, list | tuple | Set | deque):
            return [_plain(item, within) for item in list(value)]
        return _plain(_simpler(value), within)
    except Exception:
        return {"$repr": _repr(value)}
    finally:
        within.remove(id(value))


def _simpler(value: Any) -> Any:
    """One step toward JSON. Raises TypeError where there is none."""
    if isinstance(value, Enum):
        return value.value
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        return _from_numpy(value)
    if isinstance(value, BaseModel):
        return value.model_dump(warnings=False)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime):
        value = datetime.combine(value.date(), value.timetz())  # pandas has its own subclass.
    for base, convert in ((str, str.__str__), (int, int), (float, float), (Decimal, Decimal)):
        if isinstance(value, base):
            return convert(value)
    return msgspec.to_builtins(value, builtin_types=(Decimal,), enc_hook=_from_raw)


def _from_raw(value: Any) -> Any:
    """A `msgspec.Raw` as the JSON that it holds, or else as text."""
    if not isinstance(value, msgspec.Raw):
        raise TypeError
    try:
        return loads(bytes(value))
    except InvalidJson:
        return bytes(value).decode(errors="backslashreplace")


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "mM":
        return value.astype(str).tolist()
    if kind == "f" and value.dtype.itemsize != 8:
        # Through its text, a float32 0.1 stays 0.1.
        return value.astype(str).astype(float).tolist()
    return value.tolist()


def _key(key: Any, within: set[int]) -> str:
    simple = key if type(key) is str else _plain(key, within)
    return simple if type(simple) is str else dumps(exact(simple)).strip('"')


def _repr(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return object.__repr__(value)
