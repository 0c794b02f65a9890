"""Which numbers of a state or an output the agent held as Decimals, as noted in a record's `meta`.

JSON spells a Decimal like a float or an int. No rule reads the mark: it only lets a restart and a
fixture hand back the same types.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import Tokens, child, tokens

KEY = "decimals"
MOST_PATTERNS = 32


class Mark(NamedTuple):
    """Patterns, each of which takes in everything below it."""

    fractions: tuple[Tokens, ...] = ()
    whole: tuple[Tokens, ...] = ()
    """For the numbers that are spelt like an int."""
    rough: bool = False
    """Whether it had too many patterns. It then takes in some floats, or leaves out the whole."""

    def __bool__(self) -> bool:
        return bool(self.fractions or self.whole or self.rough)

    @classmethod
    def read(cls, meta: Json) -> Self:
        """The mark in a record's `meta`. Anything else under its key is the user's own."""
        try:
            said = meta[KEY]
            fractions, whole = (map(tokens, said.get(name, ())) for name in cls._fields[:2])
            return cls(tuple(fractions), tuple(whole))
        except (LookupError, TypeError, AttributeError, ValueError):
            return cls()

    def added_to(self, meta: Json) -> Json:
        """`meta` with this mark in it."""
        lists = zip(self._fields, self[:2], strict=False)
        said = {name: list(map(_pointer, some)) for name, some in lists if some}
        return {**(meta or {}), KEY: said} if said else meta

    def joined(self, other: Self) -> Self:
        fractions = tuple(dict.fromkeys(self.fractions + other.fractions))
        return type(self)(fractions, tuple(dict.fromkeys(self.whole + other.whole)))

    def covers(self, path: Tokens, *, whole: bool) -> bool:
        return any(
            len(pattern) <= len(path)
            and all(ours in ("*", step) for ours, step in zip(pattern, path, strict=False))
            for pattern in (self.whole if whole else self.fractions)
        )


NO_MARK = Mark()
Leaf = tuple[Tokens, bool, bool]
"""A number's path, whether it is spelt like an int, and whether it is a Decimal."""


def mark_of(leaves: Iterable[Leaf]) -> Mark:
    """A short mark that tells these numbers apart."""
    paths: list[list[list[Tokens]]] = [[[], []], [[], []]]
    for path, is_whole, is_decimal in leaves:
        paths[is_whole][is_decimal].append(path)
    fractions, whole = (_cover(yes, no) or [] for no, yes in paths)
    rough = max(len(fractions), len(whole)) > MOST_PATTERNS
    while len(fractions) > MOST_PATTERNS:
        depth = max(map(len, fractions)) - 1
        fractions = list(dict.fromkeys(pattern[:depth] for pattern in fractions))
    return Mark(tuple(fractions), tuple(whole) if len(whole) <= MOST_PATTERNS else (), rough)


def _cover(yes: list[Tokens], no: list[Tokens]) -> list[Tokens] | None:
    """Patterns that take in all of `yes` and none of `no`, if there are any."""
    if not yes or not no:
        return [()] if yes else []
    if () in yes:
        return None
    wanted, unwanted = _by_first_step(yes), _by_first_step(no)
    named: list[Tokens] = []
    for step, tails in wanted.items():
        if (below := _cover(tails, unwanted.get(step, []))) is None:
            return None
        named += [(step, *pattern) for pattern in below]
    if len(wanted) > 1:
        yes, no = (list(dict.fromkeys(path[1:] for path in some if path)) for some in (yes, no))
        if (alike := _cover(yes, no)) and len(alike) < len(named):
            return [("*", *pattern) for pattern in alike]
    return named


def _by_first_step(paths: list[Tokens]) -> dict[str, list[Tokens]]:
    tails: dict[str, list[Tokens]] = {}
    for path in filter(None, paths):
        tails.setdefault(path[0], []).append(path[1:])
    return tails


def _pointer(pattern: Tokens) -> str:
    return "".join(child("", step) for step in pattern)
