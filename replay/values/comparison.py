"""Equality of JSON values as data, and the differences between two of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from hashlib import sha256

from tracestore.replay.values.amounts import EXACT
from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.pointers import MISSING, child, unshared_names


@dataclass(frozen=True, slots=True)
class Change:
    """One value that differs between two states. A side that has no value is `MISSING`."""

    path: str
    before: Json = MISSING
    after: Json = MISSING


def equal(left: Json, right: Json) -> bool:
    """Whether two values are the same data: `10` equals `10.0`, and `true` differs from `1`."""
    return left is right or (left == right and _same_booleans(left, right))


def _same_booleans(left: Json, right: Json) -> bool:
    """Given values that Python calls equal, whether that rests on no `True == 1`."""
    if type(left) is dict:
        pairs = zip(left.values(), map(right.get, left), strict=True)
    elif type(left) is list:
        pairs = zip(left, right, strict=True)
    else:
        return (type(left) is bool) == (type(right) is bool)
    for one, other in pairs:  # noqa: SIM110 (a generator would double the stack's depth)
        if one is not other and not _same_booleans(one, other):
            return False
    return True


def fingerprint(value: Json) -> bytes:
    """A digest that two values share exactly when they are `equal`."""
    return sha256(encode(_canonical(value))).digest()


def _canonical(value: Json) -> Json:
    if type(value) is dict:
        return {key: _canonical(value[key]) for key in sorted(value)}
    if type(value) is list:
        return [_canonical(item) for item in value]
    if type(value) in (int, Decimal):
        return Decimal(value).normalize(EXACT) if value else 0
    return value


def diff(before: Json, after: Json, path: str = "") -> Iterator[Change]:
    """The smallest values that differ. An array that changed its length differs as a whole."""
    if before is after:
        return
    if type(before) is dict and type(after) is dict:
        for key in sorted(unshared_names(before, after)):
            yield from diff(before.get(key, MISSING), after.get(key, MISSING), child(path, key))
    elif type(before) is list and type(after) is list and len(before) == len(after):
        for index, (was, now) in enumerate(zip(before, after, strict=True)):
            yield from diff(was, now, f"{path}/{index}")
    elif not equal(before, after):
        yield Change(path, before, after)
