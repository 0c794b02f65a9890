"""What the audit says of an agent that was rebuilt from spans with exact times."""

import json

import pytest

from tests.importers.otlp.building import nanos
from tests.importers.reconstruct.spans import (
    OPENING,
    REBUILT,
    Rebuilt,
    Spans,
    export,
    order,
    positions,
    risk,
    written,
)
from tests.support import at
from tracestore import TracestoreError

STALE, BREACH = "obsolete_claim_used", "limit_breached"
DOUBTS = {"close_call", "missing_prompt", "guessed_join", "clocks_differ", "unexplained_holding"}


def buying(qty=20, **options):
    """The reads run from second 4 to 10, and the order goes out at 14."""
    return Spans(**options).turn(0, [positions(ACME=60), risk()], [order("O1", qty)])


def test_a_healthy_order_has_no_finding_and_no_doubt():
    found = buying().rebuilt((30, "F1", "O1", 5), (40, "F2", "O1", 15))
    assert found.report.findings == []
    assert found.unchecked.keys() == {"reconstructed"}
    assert "inferred" in found.unchecked["reconstructed"]
    assert found.state["positions"] == {"ACME": 80}
    [commit] = [one for one in found.store.records(REBUILT) if one.id == "d1.order1"]
    assert (commit.at.isoformat(), "inferred" in commit.meta) == (at(14)[:-1] + "+00:00", True)


def test_a_fill_during_a_tool():
    spans = Spans().turn(0, [risk()], [order("O1", 20)])
    found = spans.rebuilt((7, "F1", "other", 30), (30, "F2", "O1", 20))
    assert found.errors == [("d1.order1", BREACH), ("d1.order1", STALE)]
    assert "F1" in found.report.incidents[0].cause
    assert "F1" in found.unchecked["unjoined_fill"] and not DOUBTS & found.unchecked.keys()


def test_a_fill_in_another_symbol_raises_nothing():
    assert buying().rebuilt((12, "F1", "", 30, "BOLT"), (30, "F2", "O1", 20)).errors == []


@pytest.mark.parametrize("call_id", [None, "call_0"], ids=["own ids", "one id for all"])
@pytest.mark.parametrize("forgets", [False, True])
def test_an_old_result_counts_only_while_it_is_in_the_prompt(call_id, forgets):
    spans = Spans(call_id=call_id).turn(0, [positions(ACME=60)])
    kept = spans.messages
    spans.forget().turn(60, [positions(ACME=90)])  # Another conversation.
    spans.messages = [] if forgets else kept
    spans.turn(100, [order("O1", 5)])
    found = spans.rebuilt((50, "F1", "", 30), (130, "F2", "O1", 5), desk=written(needs=False))
    assert found.errors == ([] if forgets else [("d3.order1", STALE)])


def test_two_open_orders_count_together_once_their_fills_prove_it():
    spans = buying(30).turn(40, [positions(ACME=60), risk()], [order("O2", 30)])
    assert spans.rebuilt((90, "F1", "O1", 30), (95, "F2", "O2", 30)).errors == [
        ("d2.order1", BREACH)
    ]
    cancelled = spans.rebuilt((95, "F2", "O2", 30))
    assert cancelled.errors == [] and "d1.order1" in cancelled.unchecked["unjoined_order"]


def test_the_fill_of_an_order_in_the_prompt_makes_nothing_stale():
    spans = Spans().turn(0, [positions(ACME=60)], [order("O1", 5)], [order("O2", 5)])
    found = spans.rebuilt((21, "F1", "O1", 5), (40, "F2", "O2", 5), desk=written(needs=False))
    assert found.errors == [] and not DOUBTS & found.unchecked.keys()


def test_a_conclusion_serves_one_reply():
    spans = Spans().turn(0, [risk()], [order("O1", 5), order("O2", 5)], [order("O3", 5)])
    assert spans.rebuilt().errors == [("d1.order3", "needed_answer_missing")]


def test_a_shown_price_sets_the_state_and_a_limit_is_judged_on_it():
    limits = [{"path": "/positions/*", "price": "/market/*", "max": 5000}]
    state = OPENING | {"market": {"ACME": 50}, "mandate": {"limits": limits}}
    for price, errors in ((52, []), (70, [("d1.order1", BREACH)])):
        quote = "get_quote", {"symbol": "ACME"}, {"price": price}
        found = Spans().turn(0, [risk(), quote], [order("O1", 20)]).rebuilt(state=state)
        assert (found.errors, found.state["market"]) == (errors, {"ACME": price})


@pytest.mark.parametrize(
    ("second", "stale", "close"),
    [
        (1, False, False),
        (3, False, True),
        (5, True, True),
        (8, True, False),
        (13, True, True),
        (15, False, True),
        (17, False, False),
    ],
)
def test_a_verdict_that_hangs_on_two_seconds_says_so(second, stale, close):
    found = Spans().turn(0, [risk()], [order("O1", 5)]).rebuilt((second, "F1", "other", 10))
    assert found.errors == [("d1.order1", STALE)] * stale
    assert ("d1.order1" in found.unchecked.get("close_call", "")) == close


def test_an_answer_that_shows_a_fill_proves_that_it_came_first():
    spans = Spans().turn(0, [positions(ACME=70), risk()], [order("O1", 5)])
    found = spans.rebuilt((11, "F1", "other", 10))
    assert found.errors == [] and "unexplained_holding" not in found.unchecked


@pytest.mark.parametrize(("second", "cached"), [(23, False), (21, True)])
def test_an_answer_that_lacks_an_own_fill_is_cached_unless_clocks_explain_it(second, cached):
    spans = Spans().turn(0, [], [order("O1", 5)], [positions(ACME=60)], [order("O2", 5)])
    found = spans.rebuilt((second, "F1", "O1", 5), desk=written(needs=False))
    assert found.errors == [("d1.order2", STALE)] * cached
    assert ("close_call" in found.unchecked) != cached


@pytest.mark.parametrize(("second", "differs"), [(13, False), (6, True)])
def test_a_fill_that_is_stamped_before_its_order_follows_it(second, differs):
    found = buying().rebuilt((second, "F1", "O1", 20))
    assert found.report.findings == []
    assert ("clocks_differ" in found.unchecked) == differs


def test_an_export_in_the_wrong_zone_is_refused():
    with pytest.raises(TracestoreError, match=r"before O1\. Are its times in another zone"):
        buying().rebuilt((30 - 5 * 3600, "F1", "O1", 20))


@pytest.mark.parametrize(("wait", "doubted"), [(5 * 3600 + 3, True), (4 * 3600 + 900, False)])
def test_fills_that_come_whole_hours_after_their_orders_put_the_zone_in_doubt(wait, doubted):
    assert ("clocks_differ" in buying().rebuilt((14 + wait, "F1", "O1", 20)).unchecked) == doubted


def test_an_order_s_id_that_is_used_again_names_the_last_order_with_it():
    spans = buying(5).turn(100, [positions(ACME=65), risk()], [order("O1", 7)])
    assert spans.rebuilt((30, "F1", "O1", 5), (130, "F2", "o1", 7, "acme")).report.findings == []


def test_fills_that_exceed_their_order_are_an_error():
    found = buying(5).rebuilt((30, "F1", "O1", 5), (31, "F2", "O1", 5))
    assert "fill_mismatch" in [one.code for one in found.report.findings]


def test_a_fill_with_no_order_id_goes_to_an_order_that_it_fits():
    spans = Spans().turn(0, [positions(ACME=60)], [order("O1", 5)], [order("O2", 7)])
    found = spans.rebuilt(
        (20, "", "", 5), (40, "", "", 7), (50, "", "", 9), desk=written(needs=False)
    )
    assert found.errors == []
    assert "2 fills" in found.unchecked["guessed_join"]
    assert "1 fill (fill3)" in found.unchecked["unjoined_fill"]


def test_an_order_that_timed_out_takes_the_fill_of_an_unknown_id():
    lost = "place_order", {"symbol": "ACME", "qty": 30}, TimeoutError("timed out")
    spans = Spans().turn(0, [risk()], [lost], [risk()], [order("O2", 30)])
    found = spans.rebuilt((60, "F1", "O1", 30), (61, "F2", "O2", 30))
    assert found.errors == [("d1.order2", BREACH)]


def test_with_no_prompt_the_run_s_own_results_are_the_evidence_and_it_says_so():
    spans = Spans(prompts=False).turn(0, [risk()], [order("O1", 5)]).turn(50, [order("O2", 5)])
    found = spans.rebuilt((8, "F1", "other", 10))
    assert found.errors == [("d1.order1", STALE)]
    assert "d1.order1 and d2.order1" in found.unchecked["missing_prompt"]


def test_a_result_from_before_the_spans_begin_is_named_and_raises_no_alarm():
    spans = Spans().turn(0, [risk()])
    spans.spans.clear()
    found = spans.turn(50, [order("O1", 5)]).rebuilt()
    assert found.errors == [] and "risk_check" in found.unchecked["unrecorded_result"]


def test_an_order_whose_arguments_were_not_captured_is_named():
    found = Spans(prompts=False).turn(0, [("place_order", None, None)]).rebuilt()
    assert found.errors == [] and "d1.order1" in found.unchecked["unread_order"]


def test_a_wrong_opening_state_is_pointed_out():
    found = buying().rebuilt(state=OPENING | {"positions": {"ACME": 6}})
    assert "/positions/ACME" in found.unchecked["unexplained_holding"]


def transcript(timed):
    def line(second, **message):
        return json.dumps(message | ({"timestamp": at(second)} if timed else {}))

    said = [line(0, role="user", content="Trade.")]
    for second, (name, arguments, output) in ((4, risk()), (14, order("O1", 5))):
        call = {"id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
        said.append(line(second, role="assistant", tool_calls=[call]))
        said.append(line(second + 6, role="tool", tool_call_id=name, content=json.dumps(output)))
    return "\n".join(said).encode()


def test_a_transcript_serves_as_well_if_it_has_times():
    found = Rebuilt(transcript(timed=True), export((8, "F1", "other", 10), (30, "F2", "O1", 5)))
    assert found.errors == [("d2.order1", STALE)] and not DOUBTS & found.unchecked.keys()
    with pytest.raises(TracestoreError, match="no real times"):
        Rebuilt(transcript(timed=False), export())


def test_fills_from_before_the_first_call_may_be_in_the_opening_state_already():
    spans = Spans().turn(0, [risk()], [order("O1", 5)])
    assert (
        "1 fill (E)"
        in spans.rebuilt((-3600, "E", "", 50), (21, "F", "O1", 5)).unchecked["early_fill"]
    )
    assert "early_fill" not in spans.rebuilt((21, "F", "O1", 5)).unchecked


def test_a_fill_that_a_fast_clock_stamps_late_goes_before_all_the_calls_of_a_reply():
    """The risk check starts just before the call whose answer already shows the fill."""
    spans = Spans().turn(0, [risk(), positions(ACME=65)], [order("O1", 5)])
    checking, showing = spans.spans[2:4]
    for one, start in ((checking, 4), (showing, 4.001)):
        one["startTimeUnixNano"], one["endTimeUnixNano"] = str(nanos(start)), str(nanos(4.1))
    assert spans.rebuilt((5, "E", "", 5), (21, "F", "O1", 5)).errors == []
