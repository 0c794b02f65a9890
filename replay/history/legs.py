"""Which legs of an order are its quantity, and which are the cash and fees that go with it.

Only the quantity is compared with the fills, or holds the order open. No record says which leg is
which, so this goes by names, by the ledger and by shape. Where those leave a doubt, the order has
several *sides*: it is filled once any side is, and overfilled only if all are.
"""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import TypeAlias

from tracestore.replay.values.amounts import EXACT
from tracestore.replay.values.pointers import matches, tokens

Sides: TypeAlias = tuple[tuple[str, ...], ...]

_MONEY = frozenset(
    [
        "cash",
        "fee",
        "fees",
        "commission",
        "commissions",
        "tax",
        "taxes",
        "margin",
        "pnl",
        "power",
        "funds",
        "cost",
        "costs",
        "notional",
        "proceeds",
        "interest",
        "rebate",
        "money",
    ]
)
_CURRENCIES = frozenset(
    [
        "CASH",
        "USD",
        "USDT",
        "USDC",
        "BUSD",
        "DAI",
        "EUR",
        "GBP",
        "JPY",
        "CHF",
        "CAD",
        "AUD",
        "NZD",
        "CNY",
        "CNH",
        "HKD",
        "SGD",
        "INR",
        "KRW",
        "BRL",
    ]
)
_WORDS = re.compile(r"[A-Z]?[a-z]+").findall
"""No word is all capitals, so that a ticker such as COST is not taken for money."""
_FEE_SHARE = Decimal("0.01")


@lru_cache(maxsize=8192)
def is_money(pointer: str) -> bool:
    return any(word.lower() in _MONEY for word in _WORDS(pointer))


def is_currency(pointer: str) -> bool:
    return pointer.rpartition("/")[2] in _CURRENCIES


@lru_cache(maxsize=8192)
def sides_of(pointers: tuple[str, ...], ledger: tuple[tuple[str, Decimal], ...]) -> Sides:
    """The pointers of an order that may be its quantity. An order for cash alone has none."""
    candidates = [pointer for pointer in pointers if not is_money(pointer)]
    candidates = [pointer for pointer in candidates if not is_currency(pointer)] or candidates
    wide = [pattern for pattern, _ in ledger if "*" in tokens(pattern)]
    if held := [one for one in candidates if any(matches(each, one, None) for each in wide)]:
        return (tuple(held),)
    return _grouped(candidates, {pointer: shape(pointer) for pointer in candidates})


def shape(pointer: str) -> tuple[tuple[str, ...], int]:
    """What the positions of one book have in common: their root and their depth."""
    steps = tokens(pointer)
    return steps[:-1][:1], len(steps)


def after_fill(sides: Sides, amounts: Mapping[str, Decimal]) -> Sides:
    """`sides` after a fill. Legs that it moves against each other are a thing and its price."""
    for side in sides:
        if len({amounts[pointer] > 0 for pointer in side if amounts.get(pointer)}) > 1:
            rest = tuple(other for other in sides if other is not side)
            if all(amounts.get(pointer) for pointer in side):
                return rest + _grouped(side, {pointer: amounts[pointer] > 0 for pointer in side})
    return sides


def is_fee_sized(amount: Decimal, size: Decimal) -> bool:
    """Whether `amount` could be a fee that is taken in what an order of `size` trades."""
    small = amount.copy_abs() <= EXACT.multiply(size.copy_abs(), _FEE_SHARE)
    return amount < 0 and small and amount != amount.to_integral_value()


def _grouped(pointers: Iterable[str], keys: Mapping[str, object]) -> Sides:
    groups: dict[object, list[str]] = {}
    for pointer in pointers:
        groups.setdefault(keys[pointer], []).append(pointer)
    return tuple(map(tuple, groups.values()))
