"""A Decimal is a Decimal again after a restart and under a fixture, and a float is a float."""

import json
import operator
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recorder.tools import X, order, position, records
from tests.support import desk
from tracestore import Recorder, Store, run_fixture
from tracestore.recorder.marking import marked, remarked
from tracestore.recorder.numbers import revived
from tracestore.recorder.values import stored
from tracestore.replay.records.decimal_marks import MOST_PATTERNS, Mark

COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]
SUMS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.mod, divmod]
TENTH = Decimal("0.1")


def check_tenth(lot):
    """`lot` does all that Decimal("0.1") does, and does it with floats too."""
    for digits in ("0.09", "0.1", "0.3"):
        exact = Decimal(digits)
        for other in (exact, float(digits)):
            for operation in COMPARISONS + SUMS:
                assert operation(lot, other) == operation(TENTH, exact)
                assert operation(other, lot) == operation(exact, TENTH)
    assert lot in [TENTH] and lot in [0.1] and TENTH in [lot] and lot in {TENTH}
    assert max(TENTH, lot) is TENTH and min(TENTH, lot) is TENTH and min(lot, 0.1) is lot
    assert sorted([lot, TENTH])[0] is lot and sorted([TENTH, lot])[0] is TENTH
    assert str(lot.quantize(Decimal("0.01"))) == "0.10"
    assert lot.quantize(TENTH) == round(lot, 1) == 0.1 and Decimal("0.3") == lot * 3 == 0.3


def types(value):
    if isinstance(value, dict):
        return {key: types(member) for key, member in value.items()}
    if isinstance(value, list):
        return [types(item) for item in value]
    return next(kind for kind in (Decimal, float, type(value)) if isinstance(value, kind))


def test_each_number_has_its_type_after_each_restart(target):
    held = {"lot": TENTH, "cash": Decimal(100), "n": 3, "rate": 0.1, "book": [TENTH, 0.1]}
    with Recorder(target, "desk-1") as rec:
        rec.state(held)
    for run in range(2):
        with Recorder(target, "desk-1") as rec:
            now = rec.current
            assert types(now) == types(held)
            check_tenth(now["lot"])
            assert json.dumps([now["rate"], now["n"]]) == "[0.1, 3]"
            assert str(now["cash"].quantize(TENTH)) == "100.0"
            rec.set("/rate", 0.2)
            rec.set("/rate", 0.1)
            rec.set(f"/twice{run}", now["lot"] * 2)
            held[f"twice{run}"] = TENTH
    assert {record.format for record in records(target)} == {1}


def test_the_mark_follows_sets_fills_and_polls(path):
    with Recorder(path, "desk-1", orders=True) as rec:
        rec.state(desk(0, price=TENTH))
        rec.set("/price", 0.2)
        rec.fill(effects={X: TENTH})
        rec.poll({X: 1})
    with Recorder(path, "desk-1") as rec:
        check_tenth(position(rec))
        assert isinstance(rec.current["price"], float)
        rec.fill(effects={X: 0.2})
        assert Decimal("0.3") == position(rec) == 0.3


def test_an_agent_of_floats_gets_no_mark_from_an_order_of_its_last_run(path):
    with Recorder(path, "desk-1") as rec:
        rec.state(desk(0))
        commit = order(rec, 0.1)
    with Recorder(path, "desk-1") as rec:
        rec.fill(commit.id)
        assert position(rec) * 2.0 == 0.2
    with Recorder(path, "desk-1") as rec:
        assert json.dumps(position(rec)) == "0.1"
    assert not any(record.meta for record in records(path))


def test_the_mark_names_nothing_that_was_redacted(path):
    def redact(record):
        for payload in ("snapshot", "output"):
            record.get(payload, {}).pop("account-77", None)

    value = {"account-77": TENTH, "lot": TENTH, "rate": 0.5}
    with Recorder(path, "desk-1", redact=redact) as rec, rec.decision() as d:
        rec.state(value)
        d.request("balance").deliver(value)
    marks = [record.meta for record in records(path) if record.meta]
    assert marks == [{"decimals": {"fractions": ["/lot"]}}] * 2


@pytest.mark.parametrize("meta", [{"decimals": 2}, {"decimals": {"fractions": ["lot", 1]}}])
def test_a_member_of_the_users_own_is_no_mark(meta):
    assert not Mark.read(meta)


def test_a_step_under_a_fixture_gets_the_decimals_that_it_had_live(path, tmp_path):
    def quote():
        return {"lot": TENTH, "rate": 0.1}

    def fee(asked, state):
        stubbed.append(asked["lot"])
        return 0

    def step(rec, asks_fee=True):
        with rec.decision() as d:
            seen.append(d.state)
            answer = d.ask_sync(quote, timeout=25)
            seen.extend([answer.output] * (answer.status == "complete"))
            if asks_fee:
                d.ask_sync(print, {"lot": TENTH}, tool="fee", timeout=25)
            d.commit_sync("buy", effects={X: 50})

    seen, stubbed = [], []
    with Recorder(path, "desk-1") as rec:
        rec.state(desk(lot=TENTH, rate=0.5))
        rec.set("/rate", 0.1)
        step(rec, asks_fee=False)
    with Store(path) as store:
        [fixture] = store.extract_fixtures(tmp_path / "fixtures")
    seen.clear()
    run_fixture(fixture.path, step, stubs={"fee": fee})
    assert stubbed and {"portfolio" in one for one in seen} == {True, False}
    for lot in stubbed + [one["lot"] for one in seen]:
        check_tenth(lot)
    assert {json.dumps(one["rate"]) for one in seen} == {"0.1"}


NUMBERS = st.sampled_from([TENTH, Decimal(5), 0.1, 5.0, 5, "text", True])
KEYS = st.sampled_from(["a", "b", "c/~"])
VALUES = st.recursive(
    NUMBERS, lambda some: st.lists(some, max_size=3) | st.dictionaries(KEYS, some), max_leaves=12
)


@given(st.lists(st.tuples(st.sampled_from("ab"), VALUES), max_size=4))
def test_any_mixture_comes_back_in_its_types(changes):
    state, mark = {}, Mark()
    for key, value in changes:
        state[key] = value
        mark = remarked(mark, stored(state), state, [(f"/{key}", value)])
        assert types(revived(stored(state), Mark.read(mark.added_to(None)))) == types(state)


def test_the_mark_of_a_large_state_is_short():
    rows = {f"S{n}": {"lot": TENTH, "price": 0.1} for n in range(500)}
    state = {"rows": rows, "fees": dict.fromkeys(rows, TENTH)}
    assert marked(stored(state), state).fractions == (("rows", "*", "lot"), ("fees",))
    state = {"odd": {f"S{n}": TENTH if n % 2 else 0.1 for n in range(4 * MOST_PATTERNS)}, "r": 0.1}
    mark = marked(stored(state), state)
    assert mark.fractions == (("odd",),)
    assert remarked(mark, stored(state), state, [("/odd/S0", 0.1)]) is mark
