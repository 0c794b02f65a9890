"""Why an order could pass every limit without having been judged by the one that was meant."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from tracestore.replay.history.legs import is_money
from tracestore.replay.history.mandate import MEMBERS, Limits, is_pointer
from tracestore.replay.history.surveys import Surveys
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import (
    MISSING,
    child,
    matches,
    member,
    moved,
    tokens,
    value_at,
)

_ALIASES = frozenset(["minimum", "maximum", "gross", "net", "notional"])
_MARKS = re.compile(r"[\s/_.:-]")


def blind_spots(
    state: Json, limits: Limits, pointers: Sequence[str], surveys: Surveys
) -> Iterator[str]:
    """A clause for each thing that keeps an order at `pointers` from being judged."""
    if limits.stated is MISSING and (slip := _misspelt_mandate(state)):
        yield f"the state has {slip}, but limits are read from /mandate/limits"
    unguarded = not any(limits.covering(pointer, state) for pointer in pointers)
    for pointer in pointers:
        if place := _missing_place(state, limits, pointer):
            yield place
        elif slip := _misspelt_path(state, limits, pointer):
            yield slip
        elif (
            unguarded
            and not is_money(pointer)
            and (misses := list(_near_misses(state, limits, pointer)))
        ):
            yield from misses
        elif slip := _respelt(state, limits, pointer, surveys):
            yield slip
        for entry in limits.passed_over:
            path = member(entry, "path")
            if not is_pointer(path) or matches(path, pointer, state):
                yield f"the limit {shown(entry, 120)} cannot be read"
        for limit, name in limits.unread:
            if matches(limit.path, pointer, state) and _is_slip(name):
                yield f"the limit on {limit.path} has a member {shown(name)}, which means nothing"


def _is_slip(name: str) -> bool:
    """Whether `name` was meant as a member of a limit, and is no label such as `note`."""
    return name.lower() in _ALIASES or bool(_near(name, MEMBERS))


def _near(name: str, names: Iterable[str]) -> str | None:
    spellings = {one.lower(): one for one in names}
    close = get_close_matches(name.lower(), spellings, n=1, cutoff=0.8)
    return spellings[close[0]] if close else None


def _misspelt_mandate(state: Json) -> str | None:
    name = "mandate" if "mandate" in state else _near("mandate", state)
    if name is None:
        return "/limits" if type(state.get("limits")) is list else None
    limits = _near("limits", state[name]) if type(state[name]) is dict else None
    return child(child("", name), limits) if limits else None


def _missing_place(state: Json, limits: Limits, pointer: str) -> str | None:
    """A new position is fine, and so is a new object for it where a limit has a `*`."""
    value, path = state, ""
    for depth, step in enumerate(tokens(pointer)[:-1]):
        value, path = member(value, step), child(path, step)
        if type(value) is dict or (type(value) is list and value_at(state, pointer) is not MISSING):
            continue
        covering = limits.covering(pointer, state) if value is MISSING else ()
        if any("*" in tokens(limit.path)[: depth + 1] for limit in covering):
            return None
        hint = ' (a "/" in a name is written "~1")' if depth else ""
        return f"{path} is no object in the state, so {pointer} may be misspelt{hint}"
    return None


def _misspelt_path(state: Json, limits: Limits, pointer: str) -> str | None:
    """A limit whose root the state lacks, and that is spelt nearly like the order's."""
    root = tokens(pointer)[:1]
    for path in limits.astray(state) if root else ():
        if tokens(path)[:1] != root and _near(tokens(path)[0], root):
            return f"the limit on {path} guards nothing, and may be meant for {pointer}"
    return None


def _near_misses(state: Json, limits: Limits, pointer: str) -> Iterator[str]:
    """The limits that just fail to cover an order which no limit covers."""
    steps = tokens(pointer)
    for limit in limits.under(steps[0]) if steps else ():
        wanted = tokens(limit.path)
        pairs = list(zip(wanted, steps, strict=False))
        if not all(_resembles(want, step) for want, step in pairs):
            continue
        if len(wanted) == len(steps):
            # Two names that differ only in case are both meant if the state has both.
            unknown = any(value_at(state, one) is MISSING for one in (limit.path, pointer))
            alike = unknown and any(want not in ("*", step) for want, step in pairs)
        else:
            # Where it guards other values, a limit is right to pass this one over.
            found = moved(limit.path, MISSING, state)
            alike = all(amount(value) is None for _, _, value in found) or (
                type(value_at(state, pointer)) is dict
            )
        if alike:
            yield f"no limit covers {pointer}, though the one on {limit.path} seems meant for it"


def _resembles(wanted: str, step: str) -> bool:
    """Whether they differ at most in case, or in a `*` that was meant for part of a name."""
    wanted, step = wanted.lower(), step.lower()
    return wanted == step or ("*" in wanted and fnmatchcase(step, wanted))


def _respelt(state: Json, limits: Limits, pointer: str, surveys: Surveys) -> str | None:
    """A new name that is a limited one in another spelling, as `aapl` or `BTC-USD` may be."""
    value, path, steps = state, "", tokens(pointer)
    for step in steps:
        if type(value) is not dict:
            return None
        if step not in value and surveys.spellings(path, value, _plain)[plain := _plain(step)]:
            rest = pointer.removeprefix(child(path, step))
            alike = (child(path, name) + rest for name in value if _plain(name) == plain)
            if held := next((one for one in alike if limits.covering(one, state)), None):
                return f"the state has {held}, so {pointer} may be that in another spelling"
        value, path = member(value, step), child(path, step)
    return None


def _plain(name: str) -> str:
    """A name with digits keeps its marks, as the strikes 12.5 and 125 are not the same."""
    return (name if any(map(str.isdigit, name)) else _MARKS.sub("", name)).strip().casefold()
