"""An agent's Python values as JSON. Whatever they are, nothing here raises."""

import dataclasses
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Set
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec
from pydantic import BaseModel

from tracestore.replay.codec import MAX_DEPTH, Json, deeper_than, dumps, exact, loads

_ROOM = MAX_DEPTH - 20
"""A value sits a few levels down in its record."""

_encode = msgspec.json.Encoder(decimal_format="number").encode


def stored(value: Any) -> Json:
    """A private copy of `value` as exact JSON."""
    if value is None or type(value) in (str, bool):
        return value
    try:
        text = _encode(value)
        copy = loads(text)
        # msgspec writes NaN as null, so only a value that has no null can go the quick way.
        if b"null" not in text and not (
            text.count(b"{") + text.count(b"[") > _ROOM and deeper_than(copy, _ROOM)
        ):
            return copy
    except Exception:
        pass
    return exact(plain(value))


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
    return msgspec.to_builtins(value, builtin_types=(Decimal,))


def _plain(value: Any, within: set[int]) -> Any:
    kind = type(value)
    if value is None or kind is str or kind is float or kind is bool:
        return value
    if id(value) in within or len(within) >= _ROOM:
        return {"$repr": f"<{kind.__name__} inside itself, or nested too deeply>"}
    within.add(id(value))
    try:
        if kind is int or kind is Decimal:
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
            return convert(value)  # type: ignore[arg-type]
    return msgspec.to_builtins(value)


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
