import enum
from collections import namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from tests.recorder.tools import state
from tests.support import START
from tracestore.recorder.values import plain, stored
from tracestore.replay.values.codec import MAX_DEPTH, deeper_than, exact
from tracestore.replay.values.comparison import equal


class Side(enum.Enum):
    BUY = "buy"


@dataclass
class Order:
    side: Side
    price: Decimal


class Login(BaseModel):
    limit: Decimal
    key: SecretStr


class Socket:
    def __repr__(self):
        return "<socket>"


class Unprintable:
    def __repr__(self):
        raise RuntimeError


CASES = [
    (Decimal("0.123456789012345678901"), Decimal("0.123456789012345678901")),
    (10**24, 10**24),
    (0.1, Decimal("0.1")),
    ([float("nan"), float("-inf"), None], ["NaN", "-Infinity", None]),
    (Decimal("Infinity"), "Infinity"),
    ([START, date(2026, 5, 4)], ["2026-05-04T09:30:00Z", "2026-05-04"]),
    (pandas.Timestamp(START), "2026-05-04T09:30:00Z"),
    (Order(Side.BUY, Decimal("1.5")), {"side": "buy", "price": Decimal("1.5")}),
    (Order(Side.BUY, float("nan")), {"side": "buy", "price": "NaN"}),
    (
        Login(limit="2.5", key="k"),
        {"limit": Decimal("2.5"), "key": {"$repr": "SecretStr('**********')"}},
    ),
    (b"\xff\x00", "/wA="),
    (numpy.array([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
    ([numpy.float32(0.1), numpy.float64("nan"), numpy.bool_(True)], [Decimal("0.1"), "NaN", True]),
    (numpy.datetime64("2026-05-04"), "2026-05-04"),
    ({1: "a", Side.BUY: {2}, (1, 2): None}, {"1": "a", "buy": [2], "[1,2]": None}),
    (namedtuple("Pair", "a b")(1, 2), [1, 2]),
    ("a\0b \ud83d", "a\0b \ud83d"),
    ({"link": Socket(), "n": 1}, {"link": {"$repr": "<socket>"}, "n": 1}),
]


def test_values_come_back_from_the_log(rec, logged, path):
    with rec.decision() as d:
        for number, (value, _) in enumerate(CASES):
            rec.set(f"/values/{number}", value)
            d.request("echo", value).deliver(value)
        assert d.rebind()["values"]["2"] == 0.1
        assert d.commit_sync("hold", effects={}, params=[value for value, _ in CASES]).durable
    expected = [value for _, value in CASES]
    assert [request.input for request in logged("request")] == expected
    assert [response.output for response in logged("response")] == expected
    assert logged("decision")[-1].action.params == expected
    assert list(state(path)["values"].values()) == expected


def test_no_value_raises():
    loop, deep = [], []
    loop += [loop, loop]
    for _ in range(5000):
        deep = [deep]
    assert "inside itself" in stored(loop)[0]["$repr"]
    assert not deeper_than(stored(deep), MAX_DEPTH)
    assert "Unprintable" in stored(Unprintable())["$repr"]
    assert "$repr" in stored(10**5000)
    numbers = iter([1, 2])
    assert "$repr" in stored(numbers) and list(numbers) == [1, 2]


@pytest.mark.parametrize("text", ["", "]}", '"]', "\\", '\\"]"'])
def test_brackets_in_text_hide_no_depth(text):
    value = None
    for _ in range(MAX_DEPTH + 5):
        value = [text, value, text.replace("]", "[")]
    assert not deeper_than(stored(value), MAX_DEPTH)


def test_a_20_mb_output_is_kept_whole(rec, logged):
    with rec.decision() as d:
        d.ask_sync(lambda: "x" * 20_000_000)
    assert len(logged("response")[0].output) == 20_000_000


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=8,
    )
)
def test_the_quick_and_the_slow_way_agree(value):
    assert equal(stored(value), exact(value))
    assert equal(exact(plain(value)), exact(value))
