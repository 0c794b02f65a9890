import enum
from collections import namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import msgspec
import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from tests.recorder.tools import records, state
from tests.support import START
from tracestore import Recorder, Reply, Store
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


class Page(msgspec.Struct):
    price: Decimal
    body: msgspec.Raw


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
    (msgspec.Raw(b"<html>"), "<html>"),
    ([msgspec.Raw(b'{"a":\n1.50}'), msgspec.Raw(b"1,2")], [{"a": Decimal("1.50")}, "1,2"]),
    (Page(Decimal("1.5"), msgspec.Raw(b"\xff")), {"price": Decimal("1.5"), "body": "\\xff"}),
    (Decimal("7" * 5000), "7" * 5000),
    (Decimal("7" * 4300), int("7" * 4300)),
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


RAW = [b"", b"<html>", b'1,"id":"x"', b"[1,\n2]", b'"\xff"', b'"\\ud83d"', b"NaN", b"null", b"]"]
RAW += [b"9" * 5000, b"1e-" + b"9" * 30, b"1e999999", b"[" * 300 + b"]" * 300, b"[" * 100_000]
DIGITS = ["9" * 4301, "-" + "9" * 4301, "9" * 5000 + ".5", "0." + "9" * 5000, "9" * 5000 + "e3"]
DIGITS += ["1e999999999", "1e-999999999", "-0", "0e-9", "sNaN", "NaN123", "-Infinity"]
ODD_LEAVES = st.one_of(
    st.sampled_from([*map(msgspec.Raw, RAW), *map(Decimal, DIGITS), 2**64, 5e-324]),
    st.integers(4299, 4301).map(lambda digits: -(10**digits)),
    st.sampled_from([value for value, _ in CASES] + [bytearray(b"\0"), "\u2028", "\udfff", 1j]),
    st.binary(max_size=6).map(msgspec.Raw),
    st.datetimes() | st.timedeltas() | st.floats() | st.fractions(),
)
ODD_KEYS = st.sampled_from(["a", "", "\0", "\ud83d", 1, None, True, 0.5, float("nan"), b"\xff"])
ODD_KEYS |= st.sampled_from([Decimal("9" * 5000), Decimal("NaN"), (1, 2), START])
ODD_VALUES = st.recursive(
    ODD_LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(ODD_KEYS, inner, max_size=3)
        | st.builds(Order, inner, inner)
        | st.builds(Page, inner, inner)
    ),
    max_leaves=4,
)


def test_whatever_the_recorder_writes_ingest_would_take(tmp_path, target):
    def record(value):
        rec.set("/value", value)
        with rec.decision(meta={"value": value}) as d:
            d.request("quick", value).deliver(value)
            claim = {"id": "c", "type": "observation", "value": value}
            d.ask_sync(lambda _: Reply(value, [claim]), value, meta={"value": value})
            commit = d.commit_sync("hold", effects={}, params=value, timeout=0)
        rec.fill(commit, status="rejected", details=value)

    @given(st.lists(ODD_VALUES, min_size=2, max_size=2))
    def fuzz(values):
        for value in values:
            record(value)

    with Recorder(target, "desk-1") as rec:
        for value in [*map(msgspec.Raw, RAW), *map(Decimal, DIGITS)]:
            record(value)
        fuzz()
    with Store(target) as store, Store(tmp_path / "copy.db") as copy:
        assert store.verify(deep=True).ok and store.audit().findings == []
        store.export(tmp_path / "trace.jsonl")
        copy.ingest(tmp_path / "trace.jsonl")
        assert store.query("select count(*) as n from calls")[0]["n"] > 200
    written = records(target)
    assert records(tmp_path / "copy.db") == written
    assert not any(record.lost_before for record in written)
