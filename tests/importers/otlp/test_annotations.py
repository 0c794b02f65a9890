"""The `tracestore.*` attributes and events."""

import json
from itertools import permutations

import pytest

from tests.importers.otlp.building import (
    AGENT,
    RISK,
    converted,
    event,
    findings,
    imported,
    key,
    late_answer,
    lines,
    note,
    ours,
    records,
    request,
    span,
    span_id,
)
from tests.support import ROOT, at, desk
from tracestore.importers.otlp.annotations import EVENT_FIELDS, SPAN_FIELDS
from tracestore.replay.errors import TracestoreError

BUY = '{"type": "buy", "effects": {"/portfolio/X": 5}}'


def test_the_late_answer_is_found_in_any_order_and_batching():
    commit = f"{key(4)}:closed"
    expected = [
        ("action_not_rebound", commit),
        ("late_response", f"{key(3)}:response"),
        ("limit_breached", commit),
        ("obsolete_claim_used", commit),
    ]
    assert findings(lines(request(*late_answer()))) == expected
    for order in permutations(late_answer()):
        assert findings(lines(*map(request, order))) == expected
    with imported(lines(request(*late_answer()))) as store:
        assert store.audit().unchecked == []


def test_a_whole_decision_on_one_tick_of_a_coarse_clock_is_clean_in_any_order():
    patch = [{"op": "replace", "path": "/portfolio/X", "value": 15}]
    booking = [
        note("outcome", 1, id="f", status="executed", decision_span_id=span_id(1)),
        note("state", 1, version=2, patch=patch, outcome_ids="f"),
    ]
    start_up = [note("run", 0, ledger="/portfolio/*"), note("state", 0, version=1, snapshot=desk())]
    spans = [
        span(1, AGENT | ours(action=BUY, uses=span_id(2)), 1, 1),
        span(2, RISK, 1, 1, parent=1),
        span(3, {}, 1, 1, events=booking),
        span(4, {}, 0, 0, events=start_up),
    ]
    for order in permutations(spans):
        assert findings(lines(*map(request, order))) == []


def test_a_thread_holds_though_a_child_starts_on_the_same_tick_and_arrives_first():
    spans = [
        span(2, RISK, 1, 4, parent=1),
        span(1, AGENT | ours(thread="main"), 1, 5),
        span(3, AGENT | ours(thread="main"), 2, 3),
    ]
    for order in permutations(spans):
        assert findings(lines(*map(request, order))) == [("late_response", f"{key(2)}:response")]


def test_every_field_of_a_call():
    asked = {
        "decision_id": "d1",
        "thread": "main",
        "tool": "room",
        "input": {"units": 5},
        "snapshot_version": 3,
        "mandate_version": 1,
        "depends_on": [],
        "deadline": at(9),
        "cost": "0.10",
        "upstream": "venue",
        "agent": "desk-2",
    }
    claims = [{"id": "fits", "type": "conclusion", "value": True}]
    answered = {"status": "partial", "output": "some", "claims": claims, "result_id": "r"}
    question, answer = converted(span(1, ours(**asked, **answered)))
    assert asked.items() <= question.items()
    assert answered.items() <= answer.items()
    assert "attributes" not in question["meta"]


def test_every_field_of_a_decision():
    bound = {"decision_id": "d1", "snapshot_version": 3, "mandate_version": 1}
    opening = {"expires_at": at(9), "plan": {"requests": []}}
    closing = {"phase": "abandoned", "rationale": "too late"}
    opened, closed = converted(span(1, ours(kind="Decision", **bound, **opening, **closing)))
    assert (bound | opening).items() <= opened.items()
    assert (bound | closing).items() <= closed.items()


OTHER = f"{'ab' * 16}:{span_id(7)}"
CITED = {"response_id": f"{key(10)}:response"}


@pytest.mark.parametrize(
    ("written", "uses"),
    [
        (span_id(10).upper(), [CITED]),
        ([span_id(10), OTHER], [CITED, {"response_id": f"{OTHER}:response"}]),
        (json.dumps([span_id(10)]), [CITED]),
        (
            [json.dumps({"span_id": span_id(10), "role": "historical"})],
            [CITED | {"role": "historical"}],
        ),
        ({"request_id": "q1", "claim_id": "fits"}, [{"request_id": "q1", "claim_id": "fits"}]),
        ([], []),
        ("[]", []),
    ],
)
def test_spellings_of_uses(written, uses):
    assert converted(span(1, ours(uses=written)))[1]["uses"] == uses


def test_a_tool_deeper_down_names_its_decision_by_span():
    question, _ = converted(span(3, RISK | ours(decision_span_id=span_id(1)), parent=2))
    assert (question["decision_id"], question["thread"]) == (key(1), key(1))


def test_a_commit_event_stands_for_the_end_of_its_span():
    events = [
        note("commit", 2, action="hold", id="c1"),
        note("validation", 3, verdict="fail", validator="limits"),
        event("tracestore.outcome", 4, {"status": "executed", "commit_id": "c1", "venue": "V"}),
        note("outcome", 5, status="executed"),
    ]
    agent = span(1, AGENT | ours(mandate_version=2), 1, 6, events=events)
    _, commit, validation, fill, outside = converted(agent)
    assert (commit["id"], commit["decision_id"], commit["mandate_version"]) == ("c1", key(1), 2)
    assert (commit["action"], validation["decision_id"]) == ({"type": "hold"}, key(1))
    assert (fill["commit_id"], fill["meta"]["attributes"]) == ("c1", {"venue": "V"})
    assert "decision_id" not in outside


def test_events_that_the_sdk_dropped_are_declared():
    events = [note("state", 1, version=n, snapshot="{}") for n in (1, 2)]
    first, second = converted(span(1, {}, events=events, droppedEventsCount=3))
    assert (first["lost_before"], "lost_before" in second) == (3, False)


def test_the_agent_is_named_by_option_then_span_then_resource():
    resource = {"service.name": "x" * 300, "tracestore.agent": "fleet"}
    data = lines(request(span(1, RISK), span(2, RISK | ours(agent="own")), resource=resource))
    assert {record["agent"] for record in records(data)} == {"fleet", "own"}
    assert {record["agent"] for record in records(data, agent="given")} == {"given"}


def test_context_copied_to_every_span_makes_no_record_by_itself():
    assert converted(span(1, ours(agent="a", thread="t", snapshot_version=1))) == []


@pytest.mark.parametrize(
    ("attributes", "events", "said"),
    [
        (RISK | ours(depend_on=["/a"]), [], "Did you mean `tracestore.depends_on`?"),
        (RISK | ours(depends_on="a"), [], "`tracestore.depends_on[0]`"),
        (RISK | ours(snapshot_version="new"), [], "`tracestore.snapshot_version` must be a whole"),
        (RISK | ours(claims='[{"id": "a'), [], "`tracestore.claims` is not valid JSON"),
        (RISK | ours(claims='[{"id": "a"}]'), [], "`tracestore.claims[0].type` is missing"),
        (RISK | ours(deadline="2026-05-04 10:00"), [], "`tracestore.deadline` has no time zone"),
        (RISK | ours(action=BUY), [], "Put it on a decision span or a `tracestore.commit` event"),
        (ours(depends_on=["/a"]), [], "`tracestore.kind` sets a span's kind"),
        (RISK | ours(kind="agent"), [], "`tracestore.kind` must be tool, model or decision"),
        (ours(uses=["risk"]), [], '`tracestore.uses` names a span as "risk"'),
        (AGENT | ours(decision_id="d", decision_span_id=span_id(1)), [], "not both"),
        ({}, [note("stat", 1)], 'event 1 ("tracestore.stat"): there is no such event'),
        ({}, [note("state", 1, snapshot="{}")], "`tracestore.version` is missing"),
        ({}, [note("state", 1, version=1)], "one of `tracestore.snapshot` and `tracestore.patch`"),
    ],
)
def test_a_malformed_attribute_is_named_with_its_span(attributes, events, said):
    with pytest.raises(TracestoreError) as refusal:
        converted(span(1, RISK), span(2, attributes, events=events))
    assert f'span {span_id(2)} ("span 2"): ' in str(refusal.value)
    assert said in str(refusal.value)


def test_a_resource_takes_only_the_agent():
    with pytest.raises(TracestoreError, match=r"its resource has `tracestore\.ledger`"):
        converted(span(1, RISK), resource=ours(ledger="/portfolio/*"))


def test_every_attribute_is_documented():
    page = (ROOT / "docs" / "opentelemetry.md").read_text("utf-8")
    for fields in (*SPAN_FIELDS.values(), *EVENT_FIELDS.values()):
        assert [field for field in fields if f"`{field}`" not in page] == []
