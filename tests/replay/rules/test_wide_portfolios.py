"""An order is judged without a walk through the portfolio, and just as it would be with one."""

import random
import sys
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.benchmarks.ageing import SHAPES, growing
from tests.support import START
from tracestore.replay.history.fold import History
from tracestore.replay.history.holds import Holds, PastHolds, direction
from tracestore.replay.history.links import Links
from tracestore.replay.history.mandate import Limits
from tracestore.replay.history.surveys import Surveys
from tracestore.replay.records.parsing import parse_record
from tracestore.replay.rules.audit import audit
from tracestore.replay.rules.exposure import Exposure
from tracestore.replay.values.patches import PatchFailed, apply_patch

AMOUNTS = [0, 3, -7, "2.50", "-0.0", Decimal("-1.125"), Decimal("1E+2")]


def changed(rng, state):
    root, name = rng.choice(["/held", "/prices"]), rng.choice("ABCD")
    value = rng.choice(AMOUNTS) if rng.random() < 0.95 else rng.choice([None, "n/a", {}])
    operation = {"op": "add", "path": f"{root}/{name}", "value": value}
    if rng.random() < 0.1:
        operation["op"] = "remove"
    elif rng.random() < 0.04:
        operation |= {"path": root, "value": rng.choice([[1], dict.fromkeys("ABCD", 2)])}
    with suppress(PatchFailed):
        return apply_patch(state, [operation])
    return state | {root[1:]: {}}


@pytest.mark.parametrize("price", [None, "/prices/*", "/prices/A"])
@pytest.mark.parametrize("total", ["gross", "net"])
def test_a_total_that_is_kept_up_has_the_digits_of_a_new_one(total, price):
    rng, surveys, states, breached = random.Random(0), Surveys(), [{}], 0
    limits = Limits([{"path": "/held/*", "price": price, "total": total, "min": -4, "max": 4}])
    for _ in range(300):
        states.append(state := changed(rng, rng.choice(states[-2:])))
        holds, open_amount = Holds(), Decimal(rng.choice(["0", "1.5", "-9"]))
        holds.add(direction(f"/held/{rng.choice('ABE')}", open_amount), "open", open_amount)
        effects = {f"/held/{rng.choice('ABE')}": Decimal(rng.choice([-3, 7]))}
        kept, new = (
            Exposure(state, holds.now, it).judge(limits, effects) for it in (surveys, None)
        )
        assert repr(kept) == repr(new)
        breached += len(kept[0])
    assert breached > 20


def test_spellings_follow_names_that_come_and_go():
    surveys = Surveys()
    for names in ("aAb", "Ab", "b", "bBa"):
        counts = surveys.spellings("/held", dict.fromkeys(names, names), str.lower)
        assert sorted(counts.elements()) == sorted(names.lower())


def test_the_past_has_all_that_was_pending_be_it_little_or_much():
    holds, seen = PastHolds(), []
    for position in range(100):
        holds.add((f"/held/{position % 50}", "up"), "order", Decimal(1 if position < 50 else -1))
        holds.mark(position)
        seen.append(holds.now(None))
    assert [holds.at(position, None) for position in range(100)] == seen


def calls_in_an_audit(shape, decisions):
    stamped = (
        {"agent": "desk", "at": START + timedelta(seconds=second), **record}
        for second, record in enumerate(growing(shape, decisions))
    )
    links, events = Links(History.of(map(parse_record, stamped))), []
    before = sys.getprofile()
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        findings = audit(links).findings
    finally:
        sys.setprofile(before)
    assert findings == []
    return len(events)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_calls_for_each_order_do_not_grow_with_the_state(shape):
    assert calls_in_an_audit(shape, 900) < 3.3 * calls_in_an_audit(shape, 300)
