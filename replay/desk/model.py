"""A desk, once it has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import TypeAlias

from tracestore.replay.desk.templates import (
    AmountTemplate,
    PointerTemplate,
    Unfilled,
    name_in,
    value_of,
)
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import matches

Arguments: TypeAlias = Mapping[str, Json]
"""A call's arguments, or a row's columns, as exact JSON."""

_SIGNS = {
    **dict.fromkeys(("buy", "b", "bot", "bought", "long", "cover", "bid"), 1),
    **dict.fromkeys(("sell", "s", "sld", "sold", "short", "ss", "ask"), -1),
    **dict.fromkeys(("sshort", "sto", "stc"), -1),
    "bto": 1,
}


@dataclass(frozen=True, slots=True)
class Shows:
    """The values at `source` in a tool's output are those at `target` in the state."""

    source: PointerTemplate
    target: PointerTemplate
    side: str | None = None
    """The member beside each holding that says whether it is long or short."""


@dataclass(frozen=True, slots=True)
class Tolerance:
    size: Decimal
    relative: bool

    def around(self, value: Json) -> Decimal:
        """How far the state may lie from a shown `value`."""
        if not self.relative:
            return self.size
        return EXACT.multiply(self.size, (amount(value) or ZERO).copy_abs())


@dataclass(frozen=True, slots=True)
class Effects:
    """What an order or a fill adds to the state."""

    legs: tuple[tuple[PointerTemplate, AmountTemplate], ...]
    side: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The arguments or columns that it reads."""
        names = [name for leg in self.legs for part in leg for name in part.names]
        return tuple(dict.fromkeys([*names, self.side] if self.side else names))

    def of(self, values: Arguments) -> dict[str, Json]:
        """The amount that is added at each pointer. Raises Unfilled."""
        sign = None if self.side is None else required_sign(self.side, value_of(self.side, values))
        sums: dict[str, Decimal] = {}
        for pointer, size in self.legs:
            at = pointer.filled(values)
            sums[at] = EXACT.add(sums.get(at, ZERO), size.filled(values, sign))
        return {at: int(n) if n == n.to_integral_value() else n for at, n in sums.items()}


def sign_of(side: Json) -> int | None:
    """The first word that gives one, as in "BUY", "sell_short" and "OrderSide.SELL"."""
    text = side.lower().rpartition(".")[2] if type(side) is str else ""
    if text == "btc":  # Alone it is "buy to close". Beside another word it is a coin.
        return 1
    words = text.replace("_", " ").replace("-", " ").split()
    return next((_SIGNS[word] for word in words if word in _SIGNS), None)


def required_sign(name: str, side: Json) -> int:
    if (sign := sign_of(side)) is None:
        raise Unfilled(name, side, "buy or sell")
    return sign


@dataclass(frozen=True, slots=True)
class Tool:
    """One entry of `tools`. One with `effects` is an order."""

    name: str
    shows: tuple[Shows, ...] = ()
    tolerance: Tolerance | None = None
    max_age: timedelta | None = None
    depends_on: tuple[PointerTemplate, ...] | None = None
    """None unless its answer is a conclusion."""
    effects: Effects | None = None
    order_id: str | None = None
    """A pointer into its output, or a `{name}` of one of its arguments."""
    needs: tuple[str, ...] = ()
    not_placed: tuple[str, ...] = ()

    @property
    def is_evidence(self) -> bool:
        return bool(self.shows) or self.depends_on is not None

    def pointers(self) -> list[PointerTemplate]:
        """Every pointer of this entry that may name an argument."""
        shown = [pointer for one in self.shows for pointer in (one.source, one.target)]
        moved = [pointer for pointer, _ in self.effects.legs] if self.effects else []
        return [*shown, *(self.depends_on or ()), *moved]


@dataclass(frozen=True, slots=True)
class FillColumns:
    """Which columns of a broker's export hold what."""

    at: str
    effects: Effects
    id: str | None = None
    order_id: str | None = None
    only: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """A row is a fill only if each of these columns holds one of its values."""


@dataclass(frozen=True)
class Desk:
    written: dict[str, Json]
    """As the user wrote it, in exact JSON. A run record holds this, and `parse_desk` reads it."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    volatile: tuple[str, ...] = ()
    ledger: tuple[Json, ...] = ()
    """As a run record has it: objects with a `path`, and perhaps a `tolerance`."""
    fills: FillColumns | None = None

    def subject(self, arguments: Arguments) -> dict[str, str]:
        """Those of a call's arguments that any entry uses inside a pointer."""
        named = ((name, name_in(value_of(name, arguments))) for name in self._subject_names)
        return {name: value for name, value in named if value is not None}

    def is_holding(self, pointer: str) -> bool:
        """Whether orders or the ledger cover `pointer`, so that a missing value there is 0."""
        return any(matches(pattern, pointer, None) for pattern in self._holdings)

    @cached_property
    def _subject_names(self) -> list[str]:
        pointers = (pointer for tool in self.tools.values() for pointer in tool.pointers())
        return sorted({name for pointer in pointers for name in pointer.names})

    @cached_property
    def _holdings(self) -> set[str]:
        orders = (tool.effects for tool in self.tools.values() if tool.effects)
        moved = {pointer.pattern for effects in orders for pointer, _ in effects.legs}
        return moved | {entry["path"] for entry in self.ledger}
