"""Finding the Decimals among an agent's numbers, for the mark by which they are restored."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from tracestore.recorder.numbers import HeldDecimal
from tracestore.recorder.values import may_hold_decimals
from tracestore.replay.records.decimal_marks import Leaf, Mark, mark_of
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, Tokens, tokens, value_at


def marked(stored: Json, given: Any) -> Mark:
    """The mark for a value. It names no key that redaction has taken out of `stored`."""
    return mark_of(_leaves(stored, given, ()))


def remarked(mark: Mark, stored: Json, given: Any, changed: Sequence[tuple[str, Any]]) -> Mark:
    """The mark for a state in which only these pointers have new values. Mostly it is the same."""
    for pointer, value in changed:
        if mark or may_hold_decimals(value):
            part = value_at(stored, pointer)
            leaves = _leaves(part, value, tokens(pointer))
            if part is MISSING or not all(_fits(mark, *leaf) for leaf in leaves):
                return marked(stored, given)
    return mark


def _fits(mark: Mark, path: Tokens, whole: bool, is_decimal: bool) -> bool:
    covered = mark.covers(path, whole=whole)
    return covered == is_decimal or (mark.rough and covered != whole)


def _leaves(stored: Json, given: Any, path: Tokens) -> Iterator[Leaf]:
    """The numbers whose type is known. That of an unmarked `RestoredDecimal` is not."""
    kind = type(given)
    if kind is dict and type(stored) is dict:
        for key, member in stored.items():
            yield from _leaves(member, given.get(key), (*path, key))
    elif kind is list and type(stored) is list:
        for place, (item, own) in enumerate(zip(stored, given, strict=False)):
            yield from _leaves(item, own, (*path, str(place)))
    elif kind is int or isinstance(given, float):
        yield path, type(stored) is int, False
    elif kind in (Decimal, HeldDecimal) and isinstance(stored, int | Decimal):
        yield path, str(stored).lstrip("-").isdigit(), True
