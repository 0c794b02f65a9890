"""Amounts: numbers and numeric strings, with arithmetic that never rounds."""

import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

from tracestore.replay.values.codec import Json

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
