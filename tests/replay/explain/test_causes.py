"""A cause holds only numbers that the log holds, or marks them "would have"."""

import pytest

from tests.replay.rules.verdicts import Desk, X, Y, causes, links_of, message, promised
from tests.support import desk
from tracestore.replay.explain.narration import summary
from tracestore.replay.explain.why import why

MISLED = (
    "desk-1 relied on an answer from risk, but /portfolio/X had gone from 10 to 16 since it asked, "
    "so its buy {} that to 21, above its limit of 18"
)


def misled():
    trace = Desk().ask(depends_on=[X]).answer().booked("earlier", None, 6)
    return trace.commit("c", buy=5, uses=[{"response_id": "r1"}])


@pytest.mark.parametrize(
    ("trace", "ending"),
    [
        (misled(), "the log has no outcome for the order"),
        (
            misled().report("x", "c", status="accepted"),
            "the order was accepted, and is still open where the log ends",
        ),
        (
            misled().report("x", "c", status="unconfirmed"),
            "the order's sending was never confirmed, so it may be live",
        ),
        (misled().validate(verdict="fail"), f"the order was blocked, and {X} stayed at 16"),
        (misled().booked("x", "c", 1), f"the order was filled for 1 of 5, and {X} ended at 17"),
        (misled().report("x", "c", 5), "the order was filled, but no state books that"),
        (
            misled().booked("sale", None, -4).booked("x", "c", 5),
            f"the order was filled, and {X} ended at 17",
        ),
    ],
)
def test_a_cause_says_where_the_position_really_ended(trace, ending):
    assert causes(trace) == [f"{MISLED.format('would have taken')}; {ending}."]


def test_only_what_happened_is_told_as_having_happened():
    assert causes(misled().booked("x", "c", 5)) == [f"{MISLED.format('took')}."]


@pytest.mark.parametrize("fills", ["ab", "ba"])
def test_two_open_orders_are_one_incident_whichever_fills_first(fills):
    trace = promised().order("a", 5).order("b", 5)
    for order in fills:
        trace.booked(f"{order}.fill", order, 5)
    assert causes(trace) == [
        "desk-1 placed an order for +5 (b) while order a still had 5 open, so together they took "
        "/portfolio/X from 10 to 20, above its limit of 18."
    ]


def test_an_unbooked_fill_is_the_cause_of_what_follows_from_it():
    trace = Desk(desk(0, 50)).report("x", None, 30).step(t=100)
    [cause] = causes(trace.order("sale", -30).booked("y", "sale", -30))
    assert "x, a fill of +30" in cause


def test_a_ledger_message_lists_only_the_fills_at_its_pointer():
    trace = Desk().report("x", None, 1).report("y", None, {Y: 2})
    patch = [{"op": "add", "path": X, "value": 15}, {"op": "add", "path": Y, "value": 2}]
    trace.step(patch, outcome_ids=["x", "y"])
    assert message(trace, "unreconciled_change").endswith("but x booked +1 there.")


def test_why_names_the_orders_that_were_and_are_open():
    trace = promised().order("a", 3).order("b", 4).booked("x", "b", 4)
    last = why(links_of(trace), X)[-1]
    assert "When b was placed, order a still had 3 open." in last.explanation
    assert last.explanation[-1] == "Order a is still open for /portfolio/X +3."
    assert last.open_order_ids == ["a"]


def test_a_plain_answer_is_not_called_output():
    lines = why(links_of(misled().booked("x", "c", 5)), X)[-1].explanation
    assert lines[-1].startswith("That answer, used as current, was `recompute`")
    assert "output" not in " ".join(lines)


def test_a_made_up_time_gives_no_latency():
    trace = Desk().ask(at_inferred=True, t=-8e8).commit(t=5).answer()
    links = links_of(trace)
    assert "days" not in summary(links.history, links.history.facts["r1"])
    assert "days" not in message(trace, "late_response")


def enlarged():
    trace = promised().order("a", 5, order_id="O-1")
    return trace.report("r", None, 9, "replaced", order_id="O-2", replaces="O-1").booked(
        "x", "a", 9
    )


def raced():
    trace = promised().order("a", 5).report("r", "a", status="cancelled")
    return trace.order("b", 8).booked("y", "b", 8).booked("x", "a", 5)


def busted():
    trace = promised().order("a", -5).booked("x", "a", -5, fill_id="F").order("b", 12)
    return trace.booked("y", "b", 12).booked("z", None, None, "busted", moves=5, fill_id="F")


@pytest.mark.parametrize(
    ("trace", "ending"),
    [
        (enlarged(), "; order a had been made larger by r, unchecked."),
        (raced(), "; order a was filled after r had closed it."),
        (busted(), "; fill F was busted."),
    ],
)
def test_a_cause_says_how_a_fill_got_past_the_limit(trace, ending):
    [cause] = causes(trace)
    assert cause.endswith(ending)


def test_a_cause_names_the_leg_that_broke_the_limit():
    state = desk() | {"cash": 10, "mandate": {"limits": [{"path": "/cash", "min": 0}]}}
    trace = promised(state).order("a", {X: 1, "/cash": -6}).order("b", {X: 1, "/cash": -6})
    assert "placed an order for -6 at /cash (b)" in causes(trace)[0]


def test_a_total_that_open_orders_lower_is_not_told_as_falling_past_its_limit():
    limit = {"path": "/portfolio/*", "total": "gross", "max": 8}
    trace = promised(desk() | {"mandate": {"limits": [limit]}}).order("a", -16).order("b", -3)
    assert any("taken the gross sum of /portfolio/* to 9, above" in one for one in causes(trace))


def test_a_state_that_lacks_a_fill_is_not_told_as_the_real_position():
    trace = Desk().order("a", 5).report("x", "a", 5).step(t=200).order("b", 5).booked("y", "b", 5)
    assert any(one.endswith("ended at 15 in a state that lacked x.") for one in causes(trace))
