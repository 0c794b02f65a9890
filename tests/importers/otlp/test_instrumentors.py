"""The habits of particular instrumentations: calls in disguise, false calls and hidden failures."""

import json
from pathlib import Path

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from tests.importers.otlp.building import (
    AGENT,
    RISK,
    TRACE,
    converted,
    key,
    lines,
    nanos,
    records,
    request,
    span,
    span_id,
    typed,
)
from tracestore.replay.errors import TracestoreError
from tracestore.web.otlp import logs_route

MODEL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
MCP = {"mcp.method.name": "tools/call"}
MERGED = RISK | {"gen_ai.tool.name": "(merged tools)"}


def tools(*spans):
    return [one["tool"] for one in converted(*spans) if one["kind"] == "request"]


def logs(*events):
    """Each event is the number of a span, a name and a body."""
    written = [
        {"traceId": TRACE, "spanId": span_id(number), "timeUnixNano": str(nanos(1) + place)}
        | {"eventName": name, "body": typed(body)}
        for place, (number, name, body) in enumerate(events)
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": written}]}]}


CONTENT = logs(
    (1, "gen_ai.system.message", {"content": "You trade."}),
    (1, "gen_ai.user.message", {"content": "X?"}),
    (1, "gen_ai.choice", {"message": {"content": "10"}}),
)


def test_an_mcp_client_s_span_is_a_call_unless_the_framework_traced_it_too():
    listing = span(2, {"mcp.method.name": "tools/list"})
    assert tools(span(1, MCP, name="tools/call quote"), listing) == ["quote"]
    assert tools(span(1, RISK), span(2, MCP, parent=1, name="tools/call risk")) == ["risk"]


def test_logfire_s_function_span_is_a_call():
    marks = {"logfire.msg_template": "Function: {name}", "name": "quote", "input": '{"s": "X"}'}
    asked, answered = converted(span(1, marks | {"output": "10"}))
    assert (asked["tool"], asked["input"], answered["output"]) == ("quote", {"s": "X"}, "10")


@pytest.mark.parametrize(
    "marks", [MERGED, *(MODEL | {"langsmith.span.kind": kind} for kind in ("prompt", "parser"))]
)
def test_what_only_looks_like_a_call_is_none(marks):
    assert tools(span(1, marks), span(2, RISK)) == ["risk"]


def test_a_false_call_that_is_stored_is_reported_with_the_way_out(cli):
    stored = {"kind": "request", "agent": "desk-1", "id": f"{key(1)}:request", "tool": "merged"}
    cli("ingest", "-", stdin=json.dumps(stored | {"at": nanos(1), "decision_id": "d"}))
    told = cli("ingest", "-", "--format", "otlp", stdin=lines(request(span(1, MERGED)))).stderr
    assert "it is in the log, but is no call" in told and "new --agent" in told


@pytest.mark.parametrize(
    ("marks", "status"),
    [
        ({"output.value": '{"data": {"tool_call_id": "c", "status": "error"}}'}, "error"),
        ({"output.value": '{"data": {"tool_call_id": "c", "status": "success"}}'}, "complete"),
        (
            {"output.value": '{"status": "error", "of": "the order that was asked about"}'},
            "complete",
        ),
        ({"output.value": '{"isError": true, "content": []}'}, "error"),
        ({"error.type": "tool_error"}, "error"),
        ({"pydantic_ai.tool.deferral.name": "ApprovalRequired"}, "inconclusive"),
    ],
)
def test_a_failure_that_the_framework_handled_is_still_one(marks, status):
    assert converted(span(1, RISK | marks))[1].get("status", "complete") == status


def test_a_crashed_run_keeps_its_error():
    closed = converted(span(1, AGENT, status={"code": 2, "message": "risk is down"}))[1]
    assert (closed["phase"], closed["meta"]["error"]) == ("abandoned", "risk is down")


@pytest.mark.parametrize("step", [1, -1])
def test_log_events_join_their_span_from_any_file_of_the_import(cli, step):
    Path("spans").write_bytes(lines(request(span(1, MODEL))))
    Path("logs").write_bytes(lines(CONTENT, CONTENT))
    cli("ingest", *["spans", "logs"][::step], "--format", "auto")
    asked, answered = map(json.loads, cli("export").stdout.splitlines())
    assert [message["content"] for message in asked["input"]] == ["You trade.", "X?"]
    assert answered["output"] == [{"message": {"content": "10"}}]


def test_log_events_with_no_spans_are_an_error():
    with pytest.raises(TracestoreError, match="log events, whose model span is not in this import"):
        records(lines(CONTENT))


def test_the_logs_endpoint_names_the_setting_that_puts_content_on_spans():
    answer = TestClient(Starlette(routes=[logs_route()])).post("/v1/logs", json=CONTENT)
    assert answer.status_code == 404
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only" in answer.text
