"""JSON Pointers (RFC 6901), and patterns, in which `*` also matches every member of an object."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, islice
from operator import is_not
from typing import Final, TypeAlias

import msgspec

from tracestore.replay.values.codec import Json
from tracestore.replay.values.lineages import WIDE, written_between

MISSING: Final = msgspec.UNSET
"""Stands where there is no value, which differs from `null`. JSON output leaves it out."""

Tokens: TypeAlias = tuple[str, ...]

_EVERY_MEMBER = ("*",)
_BAD_ESCAPE = re.compile(r"~(?![01])").search
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}").fullmatch


@lru_cache(maxsize=8192)
def tokens(pointer: str) -> Tokens:
    """The steps of a pointer. Raises ValueError if it is no pointer."""
    if pointer and not pointer.startswith("/"):
        raise ValueError('is not a JSON Pointer. Start it with "/", as in "/portfolio/X"')
    if _BAD_ESCAPE(pointer):
        raise ValueError('is not a JSON Pointer. Write "~" as "~0", and "/" in a name as "~1"')
    return tuple(step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])


def child(pointer: str, token: str) -> str:
    """The pointer to member `token` of the value at `pointer`."""
    return f"{pointer}/{token.replace('~', '~0').replace('/', '~1')}"


def array_index(token: str) -> int | None:
    """The array position that `token` spells, if it spells one."""
    return int(token) if _INDEX(token) else None


def member(value: Json, token: str) -> Json:
    """One step down from `value`, or MISSING."""
    if type(value) is dict:
        return value.get(token, MISSING)
    if type(value) is list and (index := array_index(token)) is not None and index < len(value):
        return value[index]
    return MISSING


def value_at(document: Json, pointer: str) -> Json:
    """The value at `pointer`, or MISSING."""
    for token in tokens(pointer):
        if type(document) is dict:
            document = document.get(token, MISSING)
        else:
            document = member(document, token)
    return document


def matches(pattern: str, pointer: str, document: Json) -> bool:
    """Whether `pattern` matches `pointer`, which need not exist in `document` yet."""
    if pattern == pointer:
        return True
    wanted, steps = tokens(pattern), tokens(pointer)
    if len(wanted) != len(steps):
        return False
    for depth, step in enumerate(steps):
        if wanted[depth] != step and (wanted[depth] != "*" or type(document) is list):
            return False
        document = document.get(step) if type(document) is dict else member(document, step)
    return True


def moved(pattern: str, before: Json, after: Json) -> list[tuple[str, Json, Json]]:
    """Each match of `pattern` that may differ, as (pointer, value before, value after).

    What the two documents share is passed over. With MISSING as `before`, that is nothing.
    """
    prefix, steps, rest = _stem(pattern)
    for step in steps:
        before = before.get(step, MISSING) if type(before) is dict else member(before, step)
        after = after.get(step, MISSING) if type(after) is dict else member(after, step)
    if before is after:
        return []
    if rest == _EVERY_MEMBER and type(before) is dict and type(after) is dict:
        return [
            (child(prefix, name), before.get(name, MISSING), after.get(name, MISSING))
            for name in unshared_names(before, after)
        ]
    layer = [(prefix, before, after)]
    for token in rest:
        below = []
        for pointer, old, new in layer:
            for name in unshared_names(old, new) if token == "*" else (token,):
                was, now = member(old, name), member(new, name)
                if was is not now:
                    below.append((child(pointer, name), was, now))
        layer = below
    return layer


@lru_cache(maxsize=8192)
def _stem(pattern: str) -> tuple[str, Tokens, Tokens]:
    """The pointer up to the first `*`, its steps, and the steps from there on."""
    steps = tokens(pattern)
    plain = steps.index("*") if "*" in steps else len(steps)
    return "/".join(pattern.split("/")[: plain + 1]), steps[:plain], steps[plain:]


def stem(pattern: str) -> str:
    """The pointer to the value in which every match of `pattern` lies."""
    return _stem(pattern)[0]


def unshared_names(old: Json, new: Json) -> list[str]:
    """The names at which two objects do not hold the very same value. Other values hold none.

    Those of two wide objects are sorted, so that the order is the same however they were found.
    """
    was, now = old if type(old) is dict else {}, new if type(new) is dict else {}
    if len(now) < WIDE or not was:
        return _scanned(was, now)
    if (written := written_between(was, now)) is None:
        return sorted(_scanned(was, now))
    return sorted(name for name in written if was.get(name, MISSING) is not now.get(name, MISSING))


def _scanned(was: dict[str, Json], now: dict[str, Json]) -> list[str]:
    if len(was) == len(now) and [*was] == [*now]:
        return [*compress(now, map(is_not, was.values(), now.values()))]
    changed = [name for name, value in now.items() if was.get(name, MISSING) is not value]
    kept = len(now) - len(changed) + sum(map(was.__contains__, changed))
    return changed if kept == len(was) else changed + [name for name in was if name not in now]


def without(document: Json, steps: Tokens) -> Json:
    """`document` less the member at `steps`. An array keeps its length, with `null` there."""
    if not steps:
        return MISSING
    inner = member(document, steps[0])
    if inner is MISSING:
        return document
    rest, copy = without(inner, steps[1:]), document.copy()
    if type(copy) is list:
        copy[int(steps[0])] = None if rest is MISSING else rest
    elif rest is MISSING:
        del copy[steps[0]]
    else:
        copy[steps[0]] = rest
    return copy


def all_pointers(document: Json, most: int = 10_000) -> Iterator[str]:
    """The pointers to the members of `document` and of the objects in it, shallowest first."""
    queue = [("", document)]
    for pointer, value in queue:
        for name in islice(value, most - len(queue)) if type(value) is dict else ():
            queue.append((child(pointer, name), value[name]))
            yield queue[-1][0]
