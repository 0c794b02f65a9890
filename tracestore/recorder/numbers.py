"""Numbers that come back from the log, where a float and a Decimal are spelt alike.

No class can be both, so a record's mark says which it was. Each works with the other kind.
"""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

from tracestore.replay.history.mandate import is_pointer
from tracestore.replay.records.decimal_marks import NO_MARK, Mark
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import Tokens, value_at

_EXACT = ("add", "sub", "mul", "truediv", "floordiv", "mod")
_SUMS = (*_EXACT, "pow", "divmod")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_SIGNS = ("neg", "pos", "abs")


class RestoredFloat(float):
    """A float that stands for the digits that it prints, and has the methods of a Decimal.

    It must be a real float, or `json.dumps` and NumPy would refuse a state that they took before.
    So a plain Decimal on the left of a comparison sees its binary value, as with any float.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Decimal, name):
            raise AttributeError(f"'float' object has no attribute {name!r}")
        method = getattr(_digits(self), name)
        return lambda *args, **options: _restored(method(*map(_digits, args), **options))

    def __round__(self, ndigits: Any = None) -> Any:
        return _restored(round(float(self), ndigits))


class RestoredDecimal(Decimal):
    """A Decimal that takes a float as the digits it prints, on either side of an operator."""

    def quantize(self, exp: Any, *args: Any, **options: Any) -> Any:
        return _restored(Decimal.quantize(self, _digits(exp), *args, **options), self)

    def __round__(self, *ndigits: Any) -> Any:
        return _restored(Decimal.__round__(self, *ndigits), self)


class HeldDecimal(RestoredDecimal):
    """One that the agent is known to have held as a Decimal, so that it is marked again."""


def revived(
    value: Json, mark: Mark = NO_MARK, mapping: type[dict[str, Any]] = dict, path: Tokens = ()
) -> Any:
    """A copy of `value`. A fraction with no mark is a float, if a float spells it exactly."""
    if isinstance(value, dict):
        return mapping({k: revived(one, mark, mapping, (*path, k)) for k, one in value.items()})
    if isinstance(value, list):
        return [revived(one, mark, mapping, (*path, str(n))) for n, one in enumerate(value)]
    if type(value) in (int, Decimal) and mark.covers(path, whole=type(value) is int):
        return HeldDecimal(value)
    if isinstance(value, Decimal):
        spelt = str(_digits(float(value))) == str(value)
        return RestoredFloat(value) if spelt else RestoredDecimal(value)
    return value


def closing_exactly(effects: Mapping[str, Any], state: Json) -> Mapping[str, Any]:
    """`effects`, where a float that takes away a whole position has that position's digits.

    The state holds the exact sum of its fills, and the agent sees the nearest float. Selling that
    float would leave a speck, or go a speck below zero.
    """
    exact = {}
    for pointer, added in effects.items():
        if isinstance(added, float) and is_pointer(pointer):
            held = amount(value_at(state, pointer))
            if held and float(held) == -added and _digits(-added) != held:
                exact[pointer] = held.copy_negate()
    return {**effects, **exact} if exact else effects


def _digits(value: Any) -> Any:
    """A float or a restored number as a plain Decimal. Anything else stays as it is."""
    if isinstance(value, float):
        return Decimal(float.__repr__(value))
    return Decimal(value) if isinstance(value, RestoredDecimal) else value


def _restored(result: Any, *operands: Any) -> Any:
    if type(result) is float:
        return RestoredFloat(result)
    if type(result) is tuple:
        return tuple(_restored(part, *operands) for part in result)
    if type(result) is not Decimal:
        return result
    held = any(type(one) in (Decimal, HeldDecimal) for one in operands)
    return HeldDecimal(result) if held else RestoredDecimal(result)


def _apply(name: str, left: Any, right: Any) -> Any:
    """An operator, of whose operands at least one is restored."""
    operation: Any = divmod if name == "divmod" else getattr(operator, name)
    both = left, right
    if any(isinstance(one, Decimal) for one in both):
        return _restored(operation(*map(_digits, both)), *both)
    # With no real float among them, they may all have been Decimals, and 0.1 + 0.2 is then 0.3.
    if name in _EXACT and all(type(one) in (RestoredFloat, int) for one in both):
        with suppress(ArithmeticError, ValueError):  # Floats have their own infinity and errors.
            return RestoredFloat(operation(*(Fraction(_digits(one)) for one in both)))
    return _restored(
        operation(*(float(one) if type(one) is RestoredFloat else one for one in both))
    )


def _binary(name: str, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, int | float | Decimal):
            base = float if isinstance(self, float) else Decimal
            return getattr(base, f"__{'r' * reflected}{name}__")(self, other)
        return _apply(name, other, self) if reflected else _apply(name, self, other)

    return method


def _unary(base: type, name: str) -> Callable[[Any], Any]:
    return lambda self: _restored(getattr(base, f"__{name}__")(self), self)


for _kind, _base in ((RestoredFloat, float), (RestoredDecimal, Decimal)):
    for _name in _SUMS + _COMPARISONS:
        setattr(_kind, f"__{_name}__", _binary(_name))
    for _name in _SUMS:
        setattr(_kind, f"__r{_name}__", _binary(_name, reflected=True))
    for _name in _SIGNS:
        setattr(_kind, f"__{_name}__", _unary(_base, _name))
