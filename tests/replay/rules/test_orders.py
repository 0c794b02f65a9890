"""Open orders, and fills against their order. X starts at 10, with a limit of 18."""

import pytest

from tests.replay.rules.verdicts import Desk, X, Y, faults, links_of, message, promised, unchecked

DAY = 86_400
BREACH = ["b limit_breached"]


def one_open(**action):
    return promised().order("a", 5, **action)


def then_another(trace):
    return faults(trace.order("b", 4))


@pytest.mark.parametrize(
    "status", ["cancelled", "canceled", "Expired", "rejected", "failed", "CANCELED"]
)
def test_a_close_frees_what_an_order_held(status):
    assert then_another(one_open().report("x", "a", status=status)) == []


@pytest.mark.parametrize("status", ["accepted", "unconfirmed", "pending_cancel", "new", "replaced"])
def test_other_news_of_an_order_frees_nothing(status):
    assert then_another(one_open().report("x", "a", status=status)) == BREACH


def test_the_breach_falls_on_the_later_order_and_names_the_open_one():
    assert message(one_open().booked("x", "a", 2).order("b", 5), "limit_breached") == (
        "b would take /portfolio/X to 20, above its limit of 18: 12 is held, order a still has 3 "
        "open, and this order adds 5."
    )


def test_opposite_orders_do_not_net_but_an_unbooked_fill_does():
    assert then_another(one_open().order("sale", -5)) == BREACH
    assert then_another(one_open().order("sale", -5).report("x", "sale", -5)) == []
    assert then_another(promised().report("x", None, 5)) == BREACH


def test_fills_that_add_up_close_an_order():
    trace = one_open().booked("x", "a", 2).booked("y", "a", 3).booked("z", None, -5)
    assert then_another(trace) == []


def test_a_replaced_order_goes_on_under_its_new_id():
    def replaced():
        trace = one_open(order_id="O-1")
        trace.report("x", status="replaced", order_id="O-2", replaces="O-1")
        return trace.report("y", status="canceled", order_id="O-1")

    assert then_another(replaced()) == BREACH
    assert then_another(replaced().report("z", status="canceled", order_id="O-2")) == []


def test_a_fill_that_beats_its_acknowledgement_counts_once():
    trace = one_open().booked("x", None, 5, order_id="O-1")
    assert faults(trace.order("b", 3)) == []
    assert faults(trace.report("ack", "a", status="accepted", order_id="O-1")) == []
    stranger = one_open().booked("x", None, 3, order_id="O-9")
    stranger.report("ack", "a", status="accepted", order_id="O-1")
    assert faults(stranger.order("b", 3)) == BREACH


def test_without_the_promise_only_later_fills_prove_an_order_open():
    trace = Desk().order("a", 5).order("b", 5)
    assert faults(trace) == []
    assert "orders=True" in unchecked(trace)["no_orders"]
    assert faults(trace.booked("x", "a", 3)) == []
    assert "hindsight" in message(trace.booked("y", "a", 2), "limit_breached")


def test_an_order_that_repeats_an_unconfirmed_one_is_an_error():
    def sent(status):
        return promised().order("a", 2).report("x", "a", status=status)

    assert faults(sent("unconfirmed").order("b", 2)) == ["b order_repeated"]
    assert faults(sent("unconfirmed").order("b", 3)) == []
    assert faults(sent("accepted").order("b", 2)) == []
    assert faults(sent("unconfirmed").report("y", "a", status="failed").order("b", 2)) == []


def test_an_order_left_open_for_a_day_is_a_warning():
    assert faults(one_open().step(t=DAY + 10)) == ["a order_overdue?"]
    assert faults(one_open().step(t=DAY - 10)) == []
    assert faults(Desk().order("a", 5).step(t=DAY + 10)) == []


def test_a_run_with_orders_says_if_it_never_closed():
    assert "SIGTERM" in unchecked(promised())["unclosed_run"]
    assert "unclosed_run" not in unchecked(promised().run("end", closed=True))
    assert then_another(one_open().run("end", closed=True).run("again", orders=True)) == BREACH


@pytest.mark.parametrize(
    ("effects", "said"),
    [
        (6, "takes the fills of a at /portfolio/X to +6, but that order was for +5"),
        (-5, "the wrong way, to -5"),
        ({Y: 5}, "trades /portfolio/Y +5, but its order a was for /portfolio/X +5"),
    ],
)
def test_a_fill_that_departs_from_its_order_is_an_error(effects, said):
    trace = Desk().order("a", 5).booked("x", "a", effects)
    assert faults(trace) == ["x fill_mismatch"]
    assert said in message(trace, "fill_mismatch")


def test_cash_fees_and_the_tolerance_are_no_departure():
    trace = promised().order("a", {X: 5, "/cash": -250}).report("x", "a", {X: 5, "/cash": -261})
    assert faults(trace.report("fee", "a", {"/cash": -1}, "executed").order("b", 3)) == []
    assert faults(Desk(tolerance="0.1").order("a", 5).report("x", "a", "5.05")) == []


def test_a_fill_that_races_a_cancel_is_a_warning():
    trace = one_open().report("x", "a", status="cancelled").booked("y", "a", 2)
    assert faults(trace) == ["y fill_after_close?"]


def test_a_bust_or_a_correction_puts_a_fill_right():
    def overfilled():
        return Desk().order("a", 5).booked("x", "a", 7, fill_id="F")

    assert faults(overfilled().booked("y", None, None, "busted", -7, fill_id="F")) == []
    assert faults(overfilled().booked("y", None, 5, "corrected", -2, fill_id="F")) == []
    fee = Desk().order("a", 5).report("x", "a", {"/cash": -1}, fill_id="F")
    assert faults(fee.report("y", "a", status="busted", fill_id="F")) == []
    assert faults(Desk().report("y", status="busted", fill_id="F")) == ["y dangling_reference?"]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ({}, {}, True),
        ({}, {"commit": None}, True),
        ({"fill_id": ""}, {"fill_id": ""}, False),
        ({"commit": None}, {"commit": None, "effects": {Y: 1}}, False),
        ({}, {"commit": "b", "effects": -1}, False),
    ],
)
def test_which_reports_are_the_same_fill(first, second, same):
    trace, usual = (
        Desk().order("a", 5).order("b", -1),
        {"commit": "a", "effects": 1, "fill_id": "F"},
    )
    trace.report("x", **usual | first).report("y", **usual | second)
    assert faults(trace) == ["y duplicate_fill?"] * same


def test_a_repeat_with_other_amounts_says_so():
    trace = Desk().report("x", None, 1, fill_id="F").report("y", None, 2, fill_id="F")
    assert "other amounts: /portfolio/X +2, not /portfolio/X +1" in message(trace, "duplicate_fill")


def test_a_fill_that_no_state_shows_for_a_minute_is_an_error():
    def unbooked(seconds):
        return Desk().report("x", None, 3, t=10).change("/market", 1, t=10 + seconds)

    assert faults(unbooked(59)) == []
    assert faults(unbooked(60)) == ["x fill_not_booked"]
    assert faults(Desk().report("x", None, 3).change(X, 13).change("/market", 1, t=999)) == []


def test_a_state_may_show_a_fill_for_a_minute_before_its_report():
    def early(seconds):
        return Desk().change(X, 13, t=10).report("x", None, 3, t=10 + seconds)

    assert faults(early(50)) == []
    assert faults(early(70)) == ["s2 unreconciled_change"]


def test_a_poll_is_pending_until_its_fill_comes_and_an_error_if_none_does():
    def polled():
        return promised().step(polled={X: 15}, t=10)

    assert then_another(polled()) == BREACH
    assert faults(polled().booked("x", None, 5).order("b", 3).step(polled={X: 15}, t=99)) == []
    assert faults(polled().step(polled={X: 15}, t=99)) == ["s3 poll_disagrees"]


def test_a_poll_from_before_the_last_fill_shows_no_gap():
    def sold_and_polled(seconds):
        trace = promised().booked("x", None, -5, t=10).step(polled={X: 10}, t=10 + seconds)
        return faults(trace.order("b", 13))

    assert sold_and_polled(30) == []
    assert sold_and_polled(90) == BREACH


def test_what_dropped_records_alone_could_explain_is_a_warning():
    assert faults(Desk().change(X, 13, lost_before=1)) == ["s2 unreconciled_change?"]
    assert "dropped" in message(Desk().change(X, 13, lost_before=1), "unreconciled_change")
    assert faults(Desk().step(lost_before=1).change(X, 13)) == ["s3 unreconciled_change"]
    assert then_another(one_open().step(lost_before=2)) == ["b limit_breached?"]
    assert faults(one_open().step(lost_before=2).order("b", 9)) == BREACH


@pytest.mark.parametrize(
    ("second", "is_open", "found"),
    [
        ("0.19999999999999998", False, []),
        ("0.20000000000000004", False, []),
        ("0.19999999", True, []),
        ("0.20000001", False, ["y fill_mismatch"]),
    ],
)
def test_the_rounding_of_floats_neither_overfills_an_order_nor_holds_it_open(
    second, is_open, found
):
    trace = promised().order("a", "0.3").report("x", "a", "0.1").report("y", "a", second)
    assert faults(trace) == found
    assert any(links_of(trace).executions.orders.open()) is is_open


@pytest.mark.parametrize(
    ("status", "found"),
    [
        ("PendingCancel", BREACH),
        ("PreSubmitted", BREACH),
        ("ApiCancelled", []),
        ("EXPIRED_IN_MATCH", []),
    ],
)
def test_a_status_is_understood_however_its_words_are_joined(status, found):
    assert then_another(one_open().report("x", "a", status=status)) == found


def test_a_gap_that_only_the_last_poll_shows_is_listed_as_not_checked():
    def polled():
        return one_open().step(polled={X: 15})

    assert X in unchecked(polled())["open_poll"]
    assert "open_poll" not in unchecked(polled().booked("x", "a", 5))
    assert "open_poll" not in unchecked(polled().step(polled={X: 15}, t=600))
