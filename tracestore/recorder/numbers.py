"""Numbers that come back from the log, which does not say whether they were floats or Decimals."""

import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from tracestore.replay.values.codec import Json


class Number(float):
    """A fraction that does sums with either."""


def _with_decimals(name: str, operation: Callable[[Any, Any], Any], swap: bool = False) -> None:
    def method(self: float, other: Any) -> Any:
        own = Decimal(repr(self)) if isinstance(other, Decimal) else float(self)
        other = float(other) if type(other) is Number else other
        result = operation(other, own) if swap else operation(own, other)
        return Number(result) if type(result) is float else result

    setattr(Number, name, method)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    _with_decimals(f"__{_name}__", getattr(operator, _name))
    _with_decimals(f"__r{_name}__", getattr(operator, _name), swap=True)


def revived(value: Json, mapping: type[dict[str, Any]] = dict) -> Any:
    """A copy of `value` in which a number that a float spells exactly is a float."""
    if isinstance(value, dict):
        return mapping({key: revived(member, mapping) for key, member in value.items()})
    if isinstance(value, list):
        return [revived(item, mapping) for item in value]
    if isinstance(value, Decimal) and str(Decimal(repr(float(value)))) == str(value):
        return Number(value)
    return value
