"""Why an order could pass every limit without having been judged by the one that was meant."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from tracestore.replay.history.mandate import MEMBERS, Limits, is_pointer
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, child, matches, member, tokens, value_at

_ALIASES = frozenset(["minimum", "maximum", "gross", "net", "notional"])


def blind_spots(state: Json, limits: Limits, pointers: Iterable[str]) -> Iterator[str]:
    """A clause for each thing that keeps an order at `pointers` from being judged."""
    if limits.stated is MISSING and (slip := _misspelt_mandate(state)):
        yield f"the state has {slip}, but limits are read from /mandate/limits"
    for pointer in pointers:
        if place := _missing_place(state, limits, pointer):
            yield place
        elif slip := _misspelt_path(state, limits, pointer):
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
