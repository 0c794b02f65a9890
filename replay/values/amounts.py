"""Amounts: numbers and numeric strings, with arithmetic that never rounds."""

import re
from collections.abc import Iterable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING

MAX_DIGITS = 1000
"""Of an amount, on each side of the point. Exact sums of longer ones could take for ever."""

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
"""Add, subtract and multiply through this: the operators round to 28 digits."""

ZERO = Decimal(0)
_SURELY_SHORT = 2**62
_NUMERIC = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,9})?").fullmatch


def amount(value: Json) -> Decimal | None:
    """The amount that `value` states, or None if it is none or is past the limit of digits."""
    kind = type(value)
    if kind is int and -_SURELY_SHORT < value < _SURELY_SHORT:
        return Decimal(value)
    if kind is not int and kind is not Decimal and not (kind is str and _NUMERIC(value)):
        return None
    number = Decimal(value)
    if abs(number.adjusted()) >= MAX_DIGITS or len(str(number)) > 2 * MAX_DIGITS:
        return None
    return number


def held(value: Json) -> Decimal | None:
    """The amount that a state holds at some pointer, where a missing value is 0."""
    return ZERO if value is MISSING else amount(value)


def totals(effects: Iterable[tuple[str, Json]]) -> dict[str, Decimal]:
    """The sum of the amounts at each pointer."""
    sums: dict[str, Decimal] = {}
    for pointer, added in effects:
        sums[pointer] = EXACT.add(sums.get(pointer, ZERO), Decimal(added))
    return sums


def same_sign(left: Decimal, right: Decimal) -> bool:
    """Whether both are above 0, or both below."""
    return (left > 0 and right > 0) or (left < 0 and right < 0)


def overlap(left: Decimal, right: Decimal) -> Decimal:
    """As far as both go in one direction: the one nearer to 0, or 0 if their signs differ."""
    return min(left, right, key=Decimal.copy_abs) if same_sign(left, right) else ZERO
