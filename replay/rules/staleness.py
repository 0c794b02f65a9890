"""Whether the state has moved on from the version that a question or an action was bound to."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from tracestore.replay.history.facts import Fact, Pointers
from tracestore.replay.history.fold import History
from tracestore.replay.history.mandate import mandate_version
from tracestore.replay.text.wording import shown, went
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import Change, diff, equal
from tracestore.replay.values.pointers import MISSING, tokens, value_at, without

MAX_CHANGES = 10
_MAX_VALUE_LENGTH = 500


class Drift(Struct, frozen=True):
    """The answer to "did these values change?", with what it takes to say how."""

    changed: Literal["no", "yes", "unknown"]
    pointers: Pointers = ()
    bound: int | None = None
    current: int | None = None
    volatile: Pointers = ()
    mandate: tuple[int, int] | None = None
    """The mandate version that was stated and the later one in force, if it moved."""
    masked: Pointers = ()
    """Pointers whose change does not count."""


_STILL = Drift("no")


def with_mandate(depends_on: Pointers | None) -> Pointers:
    """What a question, a conclusion or an action depends on: unstated means the whole state."""
    return ("", "/mandate") if depends_on is None else (*depends_on, "/mandate")


def drift(
    history: History,
    pointers: Pointers,
    bound: int | None,
    now: Fact,
    mandate: int | None = None,
    masked: Pointers = (),
) -> Drift:
    """Whether the values at `pointers` differ between `bound` and the current version at `now`.

    A stated `mandate` version that has been superseded counts as a change, whatever they say.
    """
    current, volatile = now.current, now.settings.volatile
    if current is None:
        return _STILL
    if mandate is not None:
        in_force = mandate_version(history.states.get(current))
        if in_force is not None and mandate < in_force:
            return Drift("yes", pointers, bound, current, volatile, (mandate, in_force), masked)
    if not pointers or (bound is not None and bound >= current):
        return _STILL
    before, after = history.states.get(bound), history.states.get(current)
    if before is None or after is None:
        return Drift("unknown", pointers, bound, current, volatile)
    if "" in masked:
        return _STILL
    if masked:
        before, after = _less(before, masked), _less(after, masked)
    for pointer in pointers:
        if pointer and before.get(root := tokens(pointer)[0], MISSING) is after.get(root, MISSING):
            continue
        if not equal(_part(before, pointer, volatile), _part(after, pointer, volatile)):
            return Drift("yes", pointers, bound, current, volatile, None, masked)
    return _STILL


def _part(state: Json, pointer: str, volatile: Pointers) -> Json:
    return value_at(state, pointer) if pointer else _less(state, volatile)


def _less(state: Json, pointers: Pointers) -> Json:
    for left_out in pointers:
        state = without(state, tokens(left_out))
    return state


def changes(history: History, found: Drift) -> list[Change]:
    """What changed: the first few values, with a long one cut and given as text."""
    return [
        Change(change.path, _capped(change.before), _capped(change.after))
        for change in islice(_differences(history, found), MAX_CHANGES)
    ]


def _capped(value: Json) -> Json:
    if value is MISSING or len(text := shown(value, _MAX_VALUE_LENGTH)) <= _MAX_VALUE_LENGTH:
        return value
    return text


def _differences(history: History, found: Drift) -> Iterator[Change]:
    if found.bound is None or found.current is None or found.bound >= found.current:
        return
    before, after = history.states.get(found.bound), history.states.get(found.current)
    if before is None or after is None:
        return
    seen = set()
    before, after = _less(before, found.masked), _less(after, found.masked)
    for pointer in found.pointers:
        was, now = (_part(state, pointer, found.volatile) for state in (before, after))
        for change in diff(was, now, pointer):
            if change.path not in seen:
                seen.add(change.path)
                yield change


def describe(history: History, found: Drift) -> str:
    """A clause that says what changed, or why that cannot be told."""
    if found.changed == "unknown":
        if found.bound is None or found.current is None:
            return "it is bound to no state version"
        fault = history.states.fault(found.bound) or history.states.fault(found.current)
        return f"versions {found.bound} and {found.current} cannot be compared: {fault}"
    clauses = [
        went(change.path, change.before, change.after)
        for change in islice(_differences(history, found), 4)
    ]
    if clauses:
        more = ", with more changes" if len(clauses) > 3 else ""
        return f"{', '.join(clauses[:3])}{more} (version {found.bound} to {found.current})"
    assert found.mandate is not None
    return "the mandate went from version {} to {}".format(*found.mandate)
