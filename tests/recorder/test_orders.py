"""The gate counts open orders, and outcomes close them."""

import asyncio
import threading
from contextlib import suppress

import pytest

from tests.recorder.tools import X, audited, codes, order, position, records, remaining, trader
from tests.support import desk
from tracestore import CommitRefused, Recorder, TracestoreError


def test_an_open_order_is_counted_named_and_closed_by_one_call(target):
    with trader(target) as rec:
        first = order(rec)
        with pytest.raises(CommitRefused, match=f"order {first.id} still has 5 open") as refusal:
            order(rec)
        assert f'rec.fill("{first.id}", status="cancelled")' in str(refusal.value)
        [stuck] = rec.orders()
        assert (stuck.id, stuck.order_id, stuck.remaining) == (first.id, None, {X: 5})
        rec.fill(first.id, status="cancelled")
        assert rec.orders() == [] and order(rec).findings == []
    [blocked] = audited(target)
    assert (blocked.code, blocked.severity) == ("limit_breached", "warning")
    assert blocked.execution == "blocked"
    assert records(target)[-1].closed


def test_without_orders_nothing_is_refused_for_them_and_the_format_stays(path):
    with trader(path, orders=False) as rec:
        first, _ = order(rec), order(rec)
        rec.fill(first, {X: 2}, fill_id="F1", status="partial")
        rec.fill(first, status="canceled")
        with pytest.raises(CommitRefused):
            order(rec, 7)
    assert {record.format for record in records(path)} == {1}
    assert len(records(path, "run")) == 1


def test_opposite_orders_do_not_net(path):
    with trader(path) as rec:
        order(rec, 8), order(rec, -8)
        for amount in (1, -3):
            with pytest.raises(CommitRefused, match="limit_breached"):
                order(rec, amount)


@pytest.mark.parametrize("way", ["threads", "tasks"])
def test_the_check_and_the_reservation_are_one_step(path, way):
    made, start = [], threading.Barrier(12)

    def in_thread():
        start.wait()
        with suppress(CommitRefused):
            made.append(order(rec, 2, timeout=60))

    async def in_task():
        with suppress(CommitRefused), rec.decision() as d:
            made.append(await d.commit("buy", effects={X: 2}, timeout=60))

    async def tasks():
        await asyncio.gather(*(in_task() for _ in range(12)))

    with trader(path) as rec:
        if way == "tasks":
            asyncio.run(tasks())
        else:
            threads = [threading.Thread(target=in_thread) for _ in range(12)]
            for act in (threading.Thread.start, threading.Thread.join):
                [*map(act, threads)]
    assert len(made) == 4 and audited(path, "error") == []


@pytest.mark.parametrize(
    ("status", "left"),
    [
        *((word, []) for word in ("cancelled", "Canceled", "expired", "rejected", "failed")),
        *((word, [("O-1", 5)]) for word in ("new", "pending_cancel", "accepted", "unconfirmed")),
    ],
)
def test_brokers_words_close_an_order_or_leave_it_open(path, status, left):
    with trader(path) as rec:
        order(rec, order_id="O-1")
        rec.fill(order_id="O-1", status=status)
        assert (remaining(rec), position(rec)) == (left, 10)


def test_a_replaced_order_hands_on_its_remainder(path):
    with trader(path) as rec:
        order(rec, order_id="O-1")
        rec.fill(order_id="O-1", effects={X: 2}, fill_id="F1", status="partial_fill")
        rec.fill(order_id="O-2", replaces="O-1", status="replaced")
        rec.fill(order_id="O-1", status="canceled")
        assert remaining(rec) == [("O-2", 3)]
        rec.fill(order_id="O-2", fill_id="F2", status="filled")
        assert (remaining(rec), position(rec)) == ([], 15)
    assert audited(path) == []


def test_a_fill_that_beats_the_acknowledgement_is_counted_once(path):
    with trader(path) as rec:
        commit = order(rec)
        rec.fill(order_id=77, effects={X: 2}, fill_id="F1", status="partial")
        assert (remaining(rec), position(rec)) == ([(None, 3)], 12)
        rec.fill(commit, order_id=77, status="accepted")
        assert remaining(rec) == [("77", 3)]
        order(rec, 3)
    assert audited(path) == []


@pytest.mark.parametrize("way", ["outcome", "tool"])
def test_an_order_is_not_repeated_while_its_sending_is_in_doubt(path, way):
    def place_order():
        raise TimeoutError

    with trader(path) as rec, rec.decision() as d:
        commit = d.commit_sync("buy", effects={X: 2})
        if way == "outcome":
            rec.fill(commit, status="unconfirmed")
        else:
            with pytest.raises(TimeoutError):
                d.ask_sync(place_order)
        assert rec.orders()[0].unconfirmed
    with trader(path) as rec:
        with pytest.raises(CommitRefused, match="order_repeated"):
            order(rec, 2)
        rec.fill(commit, order_id="O-1", status="accepted")
        assert order(rec, 2).findings == []


@pytest.mark.parametrize("pointer", ["/portfolo/X", "/portfolio/BTC/USD"])
def test_with_orders_the_gate_fails_closed(path, pointer):
    with trader(path) as rec, pytest.raises(CommitRefused, match="order_unjudged"):
        order(rec, 500, pointer)
    with trader(path, orders=False) as rec:
        assert order(rec, 500, pointer).findings == []


def test_a_poll_that_beats_its_fill_does_not_count_it_twice(path):
    with trader(path) as rec:
        commit = order(rec)
        assert rec.poll({X: 15}) == rec.version and position(rec) == 10
        rec.fill(commit, fill_id="F1")
        rec.poll({X: 15})
        assert position(rec) == 15 and order(rec, 3).findings == []
    assert audited(path) == []


@pytest.mark.parametrize("orders", [False, True])
def test_what_only_a_poll_shows_counts_toward_the_limit_after_a_restart(path, orders):
    with trader(path, orders=orders) as rec:
        rec.poll({X: "16"})
    with trader(path, orders=orders) as rec:
        with pytest.raises(CommitRefused, match=r"the venue shows \+6"):
            order(rec)
        rec.poll({X: 10})
        order(rec)


def test_bad_settings_and_polls_get_a_message(path):
    for ages in (30, {"price": 30}, {"observation": -1}, {"rule": "long"}):
        with pytest.raises(TracestoreError, match="max_age"):
            Recorder(path, "desk-1", max_age=ages)
    with Recorder(path, "desk-1") as rec:
        with pytest.raises(TracestoreError, match=r"call `state\(\)` first"):
            rec.poll({X: 1})
        rec.state(desk())
        for held in ([1], {"X": 1}, {X: "many"}):
            with pytest.raises(TracestoreError):
                rec.poll(held)
        assert rec.version == 1


def test_a_refusal_after_a_commit_leaves_no_dangling_reference(path):
    with trader(path) as rec, rec.decision() as d:
        commit = d.commit_sync("buy", effects={X: 5})
        with pytest.raises(CommitRefused):
            d.commit_sync("buy", effects={X: 5})
        rec.fill(commit)
    assert codes(audited(path)) == ["limit_breached"]


def test_redaction_that_scrubs_numbers_merges_no_fills_and_no_orders(path):
    def scrub(record):
        for fields in (record, record.get("action", {})):
            fields.update({name: "*" for name in ("fill_id", "order_id") if name in fields})

    def report(rec):
        return [rec.fill(order_id=n, effects={X: 1}, fill_id=n, status="partial") for n in (1, 2)]

    with trader(path, redact=scrub) as rec:
        order(rec, 3, order_id=1), order(rec, 4, order_id=2)
        assert None not in report(rec)
    with trader(path, redact=scrub) as rec:
        assert report(rec) == [None, None] and remaining(rec) == [("1", 2), ("2", 3)]


@pytest.mark.parametrize("says_effects", [False, True])
def test_selling_a_whole_position_of_floats_leaves_nothing(path, says_effects):
    with trader(path) as rec:
        rec.fill(order(rec, -10))
        for price in range(401, 411):
            rec.fill(order(rec, 1000 / price)), rec.fill(order(rec, 100 / price))
            sale = order(rec, -position(rec))
            assert type(sale.effects[X]) is float
            rec.fill(sale, sale.effects if says_effects else None)
            assert position(rec) == 0 and rec.orders() == []
    assert audited(path, "error", "warning") == []
