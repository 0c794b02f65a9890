"""What the audit has noted of its own coverage, in a form that a later audit can go on from."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import replace

NAMED = 3
"""How many names a reason in `unchecked` gives."""

_NOTED_ONCE = frozenset(
    [
        *("no_uses", "no_action", "no_effects", "no_max_age", "before_state", "unbooked_fill"),
        *("broken_state", "unknown_effects", "lapsed_limits", "lapsed_ledger"),
        *("lost_records", "inferred_times", "erased", "erased_facts", "unknown_order_id"),
    ]
)
"""The codes under which a record notes only itself, so that a count can stand for the names."""


class Covered(Struct):
    gaps: list[tuple[str, list[Any]]] = []
    """Each code of `unchecked`, with its names."""
    unnamed: dict[str, int] = {}
    """By code, how many more names there were."""
    matched: set[str] = field(default_factory=lambda: {"", "/mandate"})
    """The pointers that some state has held."""
    patterns_matched: set[str] = set()
    commits: int = 0
    unpromised: int = 0
    """The orders in runs that did not promise `orders`."""
    lost: int = 0
    has_limits: bool = False
    has_ledger: bool = False
    has_dated: bool = False
    """Whether any claim was notably old when it arrived."""
    run_has_state: bool = False
    closed_run: str | None = None
    has_joined: bool = False
    """Whether a feed's report has ever named an order of a desk's tool by its id."""
    awaited: list[tuple[str, bool]] = []
    """Until then, each pointer that the last order with an id moves, and whether it adds there."""

    def copy(self) -> Self:
        sets = {"matched": set(self.matched), "patterns_matched": set(self.patterns_matched)}
        return replace(self, unnamed=dict(self.unnamed), **sets)

    def with_gaps(self, gaps: Mapping[str, dict[Any, None]]) -> Self:
        """A copy that has `gaps`. Here and in the copy, names past the first few become counts."""
        for code in _NOTED_ONCE & gaps.keys():
            if (extra := len(names := gaps[code]) - NAMED) > 0:
                self.unnamed[code] = self.unnamed.get(code, 0) + extra
                kept = dict.fromkeys(islice(names, NAMED))
                names.clear()
                names.update(kept)
        return replace(self.copy(), gaps=[(code, [*at]) for code, at in gaps.items() if at])
