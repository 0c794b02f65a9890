"""A fraction that comes back from the log works with floats and with Decimals."""

import copy
import json
import operator
import pickle
from decimal import ROUND_DOWN, Decimal

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recorder.tools import records, state
from tracestore import Claim, Recorder
from tracestore.recorder.numbers import revived

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
CENTS = st.decimals(-5, 5, places=2)


def test_a_decimal_is_itself_after_a_restart(target):
    with Recorder(target, "desk-1") as rec:
        rec.state({"lot": Decimal("0.1"), "price": Decimal("101.20")})
    with Recorder(target, "desk-1") as rec:
        lot, price = rec.current.values()
        assert lot <= Decimal("0.1") and lot == Decimal("0.1") and lot == 0.1
        assert price == Decimal("101.2") and price == 101.2 and price * 2.0 == 202.4
        assert str(lot.quantize(Decimal("0.01"))) == "0.10"
        assert str((lot * 7).quantize(Decimal(1), rounding=ROUND_DOWN)) == "0"
        assert lot.quantize(lot) == lot and price.quantize(Decimal(1)) == 101
        rec.set("/both", [lot, price])
        rec.fill(effects={"/lot": lot, "/price": price})
        assert rec.current["lot"] == Decimal("0.2")
        with rec.decision() as d:
            d.request("quote", price).deliver(Claim(id="p", type="observation", value=price))
    assert str(state(target)["both"]) == "[Decimal('0.1'), Decimal('101.20')]"
    assert str(records(target, "response")[0].claims[0].value) == "101.20"


@given(CENTS, st.integers(-1, 1), st.booleans())
def test_comparisons_are_those_of_the_digits(number, cents, short):
    value, other = revived(number.normalize() if short else number), number + Decimal(cents) / 100
    for compare in COMPARISONS:
        assert compare(value, other) == compare(value, float(other)) == compare(number, other)
        assert compare(value, revived(other)) == compare(number, other)
        assert compare(float(other), value) == compare(other, number)
        assert compare(-value, -other) == compare(-number, -other)


@given(CENTS, CENTS, st.sampled_from([operator.add, operator.sub, operator.mul]))
def test_sums_of_restored_numbers_do_not_drift(one, other, operation):
    for left in (revived(one), revived(one.normalize())):
        for right in (revived(other), revived(other.normalize()), other):
            assert operation(left, right) == operation(one, other)
            assert operation(right, left) == operation(other, one)


def test_a_restored_float_is_still_a_float():
    value = revived(Decimal("0.1"))
    assert json.dumps([value, value * 3, round(value / 3, 2)]) == "[0.1, 0.3, 0.03]"
    assert value + 0.2 == 0.1 + 0.2 and {0.1: "found"}[value] == "found"
    assert (value * numpy.array([10, 20])).tolist() == [1, 2] and numpy.sqrt(value) > 0.3
    assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == Decimal("0.1")
    assert value != "0.1" and revived(Decimal("1E+308")) * 10 == float("inf")
    with pytest.raises(ZeroDivisionError, match="float"):
        value / 0
    with pytest.raises(AttributeError, match="'float' object has no attribute 'price'"):
        value.price  # noqa: B018
