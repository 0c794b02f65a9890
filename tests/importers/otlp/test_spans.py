"""What a span with none of our own attributes becomes."""

from decimal import Decimal
from itertools import permutations

import pytest

from tests.importers.otlp.building import (
    AGENT,
    RISK,
    TRACE,
    converted,
    event,
    findings,
    imported,
    key,
    lines,
    request,
    span,
    span_id,
)
from tests.support import at


def test_a_tool_span_is_a_request_and_a_response_of_its_parent():
    attributes = RISK | {"gen_ai.tool.call.result": "fits", "gen_ai.tool.call.id": "c1"}
    assert converted(span(2, attributes, parent=1, events=[event("retry", 1.5, {"n": 2})])) == [
        {
            "kind": "request",
            "agent": "desk-1",
            "id": f"{key(2)}:request",
            "at": at(1),
            "decision_id": key(1),
            "thread": key(1),
            "tool": "risk",
            "meta": {
                "trace_id": TRACE,
                "span_id": span_id(2),
                "parent_span_id": span_id(1),
                "name": "span 2",
                "scope": "desk",
                "attributes": RISK | {"gen_ai.tool.call.id": "c1"},
                "events": [{"name": "retry", "at": at(1.5), "attributes": {"n": 2}}],
                "resource": {"service.name": "desk-1"},
            },
        },
        {
            "kind": "response",
            "agent": "desk-1",
            "id": f"{key(2)}:response",
            "at": at(2),
            "request_id": f"{key(2)}:request",
            "output": "fits",
        },
    ]


QUESTION, ANSWER = '{"units": 5}', '{"fits": true}'


@pytest.mark.parametrize(
    ("kind", "marks", "name", "asked", "answered"),
    [
        (
            "tool",
            {"gen_ai.operation.name": "execute_tool"},
            "gen_ai.tool.name",
            "gen_ai.tool.call.arguments",
            "gen_ai.tool.call.result",
        ),
        ("tool", {}, "gen_ai.tool.name", "tool_arguments", "tool_response"),
        ("tool", {"openinference.span.kind": "TOOL"}, "tool.name", "input.value", "output.value"),
        (
            "tool",
            {"traceloop.span.kind": "tool"},
            "traceloop.entity.name",
            "traceloop.entity.input",
            "traceloop.entity.output",
        ),
        (
            "tool",
            {"operation.name": "ai.toolCall my-function"},
            "ai.toolCall.name",
            "ai.toolCall.args",
            "ai.toolCall.result",
        ),
        ("tool", {}, "ai.toolCall.name", "ai.toolCall.input", "ai.toolCall.output"),
        (
            "model",
            {"gen_ai.operation.name": "chat"},
            "gen_ai.request.model",
            "gen_ai.input.messages",
            "gen_ai.output.messages",
        ),
        ("model", {}, "gen_ai.response.model", "gen_ai.prompt", "gen_ai.completion"),
        (
            "model",
            {"openinference.span.kind": "LLM"},
            "llm.model_name",
            "input.value",
            "output.value",
        ),
        (
            "model",
            {"ai.operationId": "ai.streamText.doStream"},
            "ai.model.id",
            "ai.prompt.messages",
            "ai.response.text",
        ),
    ],
)
def test_conventions(kind, marks, name, asked, answered):
    question, answer = converted(span(1, marks | {name: "x", asked: QUESTION, answered: ANSWER}))
    assert (question.get("type", "tool"), question["tool"]) == (kind, "x")
    assert (question["input"], answer["output"]) == ({"units": 5}, {"fits": True})
    assert question["meta"]["attributes"] == marks | {name: "x"}


def test_flattened_messages_are_put_together_in_order():
    prompt = {f"gen_ai.prompt.{n}.content": str(n) for n in reversed(range(11))}
    reply = {"gen_ai.completion.0.role": "assistant", "gen_ai.prompt.name": "kept"}
    question, answer = converted(span(1, {"llm.request.type": "chat"} | prompt | reply))
    assert question["input"] == [{"content": str(n)} for n in range(11)]
    assert answer["output"] == [{"role": "assistant"}]
    assert question["meta"]["attributes"]["gen_ai.prompt.name"] == "kept"


def test_payloads_in_events_and_the_name_in_the_span():
    events = [
        event("gen_ai.tool.message", 1, {"content": QUESTION}),
        event("gen_ai.choice", 2, {"message": ANSWER}),
    ]
    tool = span(1, {"gen_ai.operation.name": "execute_tool"}, name="execute_tool x", events=events)
    question, answer = converted(tool)
    assert (question["tool"], question["input"]) == ("x", {"units": 5})
    assert answer["output"] == {"fits": True}


@pytest.mark.parametrize(
    ("name", "text", "output"),
    [
        ("output.value", "70.0", "70.0"),
        ("output.value", "{'python': True}", "{'python': True}"),
        ("output.value", '{"cut": "sho', '{"cut": "sho'),
        ("output.value", "[" * 300 + "]" * 300, "[" * 300 + "]" * 300),
        ("output.value", "", ""),
        ("output.value", "a\0b\ud83d", "a\0b\ud83d"),
        (
            "output.value",
            "[0.123456789012345678901, NaN]",
            [Decimal("0.123456789012345678901"), "NaN"],
        ),
        ("ai.toolCall.result", '"yes"', "yes"),
        ("ai.toolCall.result", "false", False),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_text_is_read_as_json_only_where_it_is(name, text, output):
    assert converted(span(1, RISK | {name: text}))[1]["output"] == output


@pytest.mark.parametrize(
    "marks",
    [
        AGENT | {"gen_ai.request.model": "m", "gen_ai.response.model": "m"},
        {"openinference.span.kind": "CHAIN"},
        {"traceloop.span.kind": "workflow"},
        {"ai.operationId": "ai.generateText", "ai.model.id": "m"},
    ],
)
def test_an_agent_span_is_a_decision_with_no_action(marks):
    opened, commit = converted(span(2, marks, parent=1))
    assert (opened["phase"], opened["at"], opened["decision_id"]) == ("opened", at(1), key(2))
    step = {"kind": "decision", "agent": "desk-1", "decision_id": key(2), "thread": key(2)}
    assert commit == step | {"id": f"{key(2)}:closed", "at": at(2)}


@pytest.mark.parametrize("code", [2, "STATUS_CODE_ERROR"])
def test_an_error_status_is_an_error_response(code):
    _, answer = converted(span(1, RISK, status={"code": code, "message": "no quote"}))
    assert (answer["status"], answer["meta"]) == ("error", {"error": "no quote"})


def test_a_span_with_no_end_has_no_response():
    [question] = converted(span(1, RISK, endTimeUnixNano="0"))
    assert question["kind"] == "request"


def test_a_clock_that_stepped_back_puts_no_response_before_its_request():
    question, answer = converted(span(1, RISK, start=5, end=4))
    assert (question["at"], answer["at"], answer["at_inferred"]) == (at(5), at(5), True)


def test_a_stand_in_for_a_running_span_is_passed_over():
    assert converted(span(1, RISK | {"logfire.span_type": "pending_span"})) == []


def test_a_resource_with_no_name():
    assert converted(span(1, RISK), resource={})[0]["agent"] == "unknown_service"


def test_only_a_tool_that_outlives_its_caller_is_late_in_any_order():
    spans = [
        span(1, AGENT, 0.0001, 10.0000009),
        span(2, AGENT, 1, 3, parent=1),
        span(3, RISK, 0.0001, 10.0000001, parent=1),
        span(4, RISK, 2, 4, parent=2),
    ]
    for order in permutations(spans):
        assert findings(lines(*map(request, order))) == [("late_response", f"{key(4)}:response")]


@pytest.mark.parametrize(("outlasts", "late"), [(0.0009, 0), (0.0011, 1)])
def test_the_javascript_clock_makes_no_child_late(outlasts, late):
    spans = span(1, AGENT, 1, 3.00025), span(2, RISK, 2, 3.00025 + outlasts, parent=1)
    assert len(findings(lines(request(*spans)))) == late


def test_a_parent_that_ends_on_the_same_tick_as_its_child_ends_after_it():
    spans = [span(1, AGENT, 1, 1), span(2, RISK, 1, 1, parent=1)]
    for order in permutations(spans):
        assert findings(lines(request(*order))) == []


def test_the_audit_names_the_attributes_that_would_let_it_check():
    with imported(lines(request(span(1, AGENT, 0, 3), span(2, RISK, parent=1)))) as store:
        reasons = " ".join(gap.reason for gap in store.audit().unchecked)
    for name in ("state", "snapshot_version", "depends_on", "uses", "action"):
        assert f"`tracestore.{name}`" in reasons


@pytest.mark.parametrize("escaped", [True, "True", False, "False", None])
def test_a_run_with_no_status_has_crashed_if_an_exception_left_it(escaped):
    raised = {"exception.message": "no route", "exception.escaped": escaped}
    end = converted(span(1, AGENT, events=[event("exception", 2, raised)]))[-1]
    crashed = ("abandoned", {"error": "no route"})
    assert ((end.get("phase"), end.get("meta")) == crashed) is (escaped in (True, "True"))
