"""An agent's run is one decision, whatever spans its framework puts around and inside it."""

from io import BytesIO
from itertools import permutations

import pytest

from tests.importers.otlp.building import (
    AGENT,
    RISK,
    imported,
    key,
    lines,
    ours,
    request,
    span,
    span_id,
)

CHAIN = {"openinference.span.kind": "CHAIN"}
MODEL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
FAILED = {"code": 2, "message": "down"}


def read(*spans):
    """Each span in a request of its own. Returns the decisions, each call's, and the findings."""
    with imported(lines(*map(request, spans))) as store:
        decisions = store.query("SELECT decision_id, status FROM decisions")
        calls = store.query("SELECT request_id, decision_id FROM calls")
        codes = [finding.code for finding in store.audit().findings]
    runs = {row["request_id"].removesuffix(":request"): row["decision_id"] for row in calls}
    return {row["decision_id"]: row["status"] for row in decisions}, runs, codes


def test_a_call_belongs_to_the_nearest_agent_in_any_order_of_arrival():
    spans = [span(1, AGENT, 1, 9), span(2, CHAIN, 2, 8, 1), span(3, RISK, 3, 4, 2)]
    for arriving in permutations(spans):
        assert read(*arriving) == ({key(1): "committed"}, {key(3): key(1)}, [])


def test_with_no_agent_a_call_belongs_to_the_outermost_chain():
    spans = span(1, CHAIN, 1, 9), span(2, CHAIN, 2, 5, 1), span(4, CHAIN, 6, 7, 1)
    assert read(*spans, span(3, RISK, 3, 4, 2))[:2] == ({key(1): "committed"}, {key(3): key(1)})


def test_a_wrapper_is_no_decision_and_a_sub_agent_is_one():
    decisions, calls, _ = read(
        span(1, CHAIN, 0, 20),
        span(2, AGENT, 1, 19, 1),
        span(3, RISK, 2, 10, 2),
        span(4, AGENT, 3, 9, 3),
        span(5, MODEL, 4, 5, 4),
    )
    assert decisions.keys() == {key(2), key(4)}
    assert calls == {key(3): key(2), key(5): key(4)}


def test_a_parent_that_arrives_later_regroups_what_is_stored():
    with imported(lines(request(span(2, CHAIN, 2, 8, 1), span(3, RISK, 3, 4, 2)))) as store:
        assert store.query("SELECT decision_id FROM decisions") == [{"decision_id": key(2)}]
        store.ingest(BytesIO(lines(request(span(1, AGENT, 1, 9)))), format="otlp")
        assert store.query("SELECT decision_id FROM decisions") == [{"decision_id": key(1)}]


@pytest.mark.parametrize(("end", "codes"), [(7, []), (60, ["late_response"])])
def test_a_tool_is_late_when_it_outlives_the_run_and_not_only_its_step(end, codes):
    found = read(span(1, AGENT, 1, 9), span(2, CHAIN, 2, 5, 1), span(3, RISK, 3, end, 2))
    assert found[2] == codes


def test_a_span_with_no_record_does_not_part_a_call_from_its_run():
    spans = span(1, AGENT, 1, 9), span(2, {"http.method": "POST"}, 2, 5, 1), span(3, RISK, 3, 4, 2)
    assert read(*spans)[1] == {key(3): key(1)}


def test_a_crashed_run_is_abandoned_and_a_failed_step_is_not_a_crash():
    step, tool = span(2, CHAIN, 2, 5, 1, status=FAILED), span(3, RISK, 3, 4, 2)
    assert read(span(1, AGENT, 1, 9, status=FAILED), step, tool)[0] == {key(1): "abandoned"}
    assert read(span(1, AGENT, 1, 9), step, tool)[0] == {key(1): "committed"}


@pytest.mark.parametrize("stated", [ours(kind="decision"), ours(action="hold")])
def test_a_step_that_the_user_made_a_decision_stays_one(stated):
    spans = span(1, AGENT, 1, 9), span(2, CHAIN | stated, 2, 5, 1), span(3, RISK, 3, 4, 2)
    assert read(*spans)[1] == {key(3): key(2)}


def test_a_call_stays_in_the_decision_that_it_names():
    tool = span(3, RISK | ours(decision_span_id=span_id(4)), 3, 4, 1)
    assert read(span(1, AGENT, 1, 9), span(4, AGENT, 1, 9), tool)[1] == {key(3): key(4)}


def test_a_model_call_that_two_instrumentations_traced_counts_once():
    spans = span(1, AGENT, 1, 9), span(2, MODEL, 2, 5, 1), span(3, MODEL, 3, 4, 2)
    assert read(*spans)[1] == {key(2): key(1)}


def test_spans_that_are_each_other_s_parent_are_still_read():
    decisions, calls, _ = read(
        span(1, CHAIN, 1, 9, 2), span(2, CHAIN, 1, 9, 1), span(3, RISK, 3, 4, 2)
    )
    assert list(decisions) == [calls[key(3)]]


def test_the_audit_names_a_span_that_lost_attributes():
    with imported(lines(request(span(3, RISK, droppedAttributesCount=11)))) as store:
        said = {one.code: one.reason for one in store.audit().unchecked}
    assert key(3) in said["dropped_attributes"]
