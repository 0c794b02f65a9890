"""The forms that a file of spans takes, and real ones."""

import gzip
import json
import subprocess
import sys
from decimal import Decimal
from io import BytesIO
from zoneinfo import ZoneInfo

import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given
from hypothesis import strategies as st

from tests.importers.otlp.building import (
    RISK,
    TRACE,
    binary,
    converted,
    framed,
    imported,
    late_answer,
    lines,
    message,
    records,
    request,
    span,
    span_id,
)
from tests.importers.otlp.fuzz import attempt
from tests.support import read_lines
from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.times import to_micros
from tracestore.store import Store

VALUES = {"i": -(2**63), "d": 0.1, "b": b"\xff\0", "none": None, "deep": {"a": [False, 0, "", []]}}
LINK = {"traceId": TRACE, "spanId": span_id(1)}
EXPORT = request(*late_answer(), span(0xAB, RISK | VALUES, status={"code": 2}, links=[LINK]))
TEXT = json.dumps(EXPORT)

FORMS = {
    "indented": json.dumps(EXPORT, indent=2).encode(),
    "array": f"[{{}}, {TEXT}]".encode(),
    "after blank lines": f"\n\n\n\r\n{TEXT}".encode(),
    "upper-case ids": TEXT.replace(TRACE, TRACE.upper()).replace('00ab"', '00AB"').encode(),
    "tempo": TEXT.replace("resourceSpans", "batches")
    .replace("scopeSpans", "instrumentationLibrarySpans")
    .replace('"scope"', '"instrumentationLibrary"')
    .encode(),
    "query reply": lines({"trace": EXPORT}),
    "between other signals": lines({"resourceLogs": []}, EXPORT, {"resourceMetrics": []}),
    "protobuf's json": MessageToJson(message(EXPORT)).encode(),
    "snake case": MessageToJson(message(EXPORT), preserving_proto_field_name=True).encode(),
    "protobuf": binary(EXPORT),
    "protobuf, gzipped": gzip.compress(binary(EXPORT)),
    "protobuf stream": framed({}, EXPORT, EXPORT),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form):
    assert records(FORMS[form]) == records(TEXT.encode())


def test_attribute_values():
    kept = converted(span(1, RISK | VALUES))[0]["meta"]["attributes"]
    assert kept == RISK | VALUES | {"d": Decimal("0.1"), "b": "/wA="}


SCALARS = st.one_of(
    st.none(), st.booleans(), st.integers(-(2**63), 2**63 - 1), st.text(), st.binary()
) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6))
def test_json_and_protobuf_agree_on_any_value(value):
    export = request(span(1, RISK | {"output.value": value, "other": value}))
    assert records(binary(export)) == records(lines(export))


@pytest.mark.parametrize("word", ["NaN", "Infinity", "-Infinity"])
def test_doubles_that_are_no_number_become_text(word):
    tool = span(1, RISK)
    tool["attributes"].append({"key": "output.value", "value": {"doubleValue": word}})
    for form in (lines, binary):
        assert records(form(request(tool)))[1]["output"] == word


def test_a_span_sent_again_adds_nothing_and_a_difference_is_reported():
    with imported(lines(request(span(1, RISK)), request(span(1, RISK)))) as store:
        changed = lines(request(span(1, RISK | {"output.value": "new"})))
        again = store.ingest(BytesIO(changed), format="otlp")
        assert (again.appended, again.already_present, again.differing) == (0, 2, 1)
        assert store.audit().findings == []


NESTED = {"stringValue": ""}
for _ in range(110):
    NESTED = {"arrayValue": {"values": [NESTED]}}


def with_value(value):
    return lines(request(span(1, {}) | {"attributes": [{"key": "k", "value": value}]}))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (lines({"resourceSpans": {}}), "`resourceSpans` must be a list of objects"),
        (lines({"spans": []}), "this is no OTLP export request"),
        (lines({"context": {}, "start_time": ""}), "console exporter"),
        (
            lines(request(span(1, RISK, traceId="xyz"))),
            '`traceId` must be 32 hex digits, not "xyz"',
        ),
        (lines(request(span(0, RISK))), "`spanId` is missing or zero"),
        (lines(request(span(1, RISK, startTimeUnixNano="soon"))), "`startTimeUnixNano` must be"),
        (lines(request(span(1, RISK, endTimeUnixNano="1e999999999"))), "`endTimeUnixNano` must"),
        (with_value("bare"), 'attribute "k" holds "bare"'),
        (with_value({"stringValue": 5}), "which is no OTLP value"),
        (with_value(NESTED), "nested more than 100 levels"),
        (binary(EXPORT)[:-9], "the protobuf is damaged or cut off"),
        (framed(EXPORT, EXPORT)[:-9], "(item 2): the last request is cut off"),
        (framed(EXPORT) + b"\xff" * 8, "the limit is"),
        (b"\0\0\0\x06\x28\xb5\x2f\xfd\0\0", "compressed with zstd"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(data, said):
    with pytest.raises(TracestoreError) as refusal:
        records(data)
    assert said in str(refusal.value)


def test_a_span_that_is_skipped_is_set_aside_whole(cli, tmp_path):
    bad = span(2, RISK | {"tracestore.status": "fine"})
    (tmp_path / "in.json").write_bytes(lines(request(span(1, RISK), bad, span(3, {}))))
    result = cli("ingest", "--format", "otlp", "in.json", "--skip-bad", "bad.jsonl", "--json")
    counts = json.loads(result.stdout)
    assert (counts["appended"], counts["skipped"], [*counts["passed_over"].values()]) == (2, 1, [1])
    assert [entry["record"] for entry in read_lines(tmp_path / "bad.jsonl")] == [request(bad)]


@pytest.mark.parametrize("form", ["tempo", "protobuf", "protobuf stream"])
def test_spans_given_as_native_name_the_format(cli, form):
    assert "--format otlp" in cli("ingest", "-", stdin=FORMS[form], exits=2).output


def test_without_the_extra_json_imports_and_protobuf_says_what_to_install(tmp_path):
    program = (
        "import sys; sys.modules.update(google=None, opentelemetry=None, starlette=None);"
        "from tracestore.cli.main import main; main()"
    )
    database = tmp_path / "t.db"
    command = [sys.executable, "-c", program, "--db", database, "ingest", "--format", "otlp", "-"]
    assert subprocess.run(command, input=TEXT.encode(), capture_output=True).returncode == 0
    done = subprocess.run(command, input=binary(EXPORT), capture_output=True)
    assert (done.returncode, b"needs the extra `serve`" in done.stderr) == (2, True)


def test_damaged_input_is_refused_cleanly_or_taken_whole():
    with Log(":memory:") as log:
        assert {attempt(log, seed) for seed in range(150)} == {"refused", "taken"}


@pytest.mark.parametrize("folder", ["otlp-sideseat", "otlp-agentevals", "otlp-proto-example"])
def test_public_traces(public_data, folder):
    folder = public_data / folder
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        with Store(":memory:") as store:
            store.ingest(folder / name, format="otlp")
            again = store.ingest(folder / name, format="otlp")
            assert (again.appended, again.differing) == (0, 0)
            assert store.audit().findings == []
            found = list(store.records())
        answers = {record.request_id: record for record in found if record.kind == "response"}
        calls = {
            (record.meta["trace_id"], record.meta["span_id"]): (record, answers[record.id])
            for record in found
            if record.kind == "request" and record.type == "tool"
        }
        assert len(calls) == expected["tool_spans"]
        for tool in expected["tools"]:
            question, answer = calls[tool["trace"], tool["span"]]
            assert question.tool == tool["tool"]
            assert to_micros(question.at) == int(tool["start_ns"]) // 1000
            assert to_micros(answer.at) == int(tool["end_ns"]) // 1000
            assert (answer.status == "error") == tool["error"]
            assert (answer.output is not None) == tool["has_result"]
            assert tool["call_id"] in (None, *question.meta["attributes"].values())


def test_timezone_serves_the_times_in_attributes():
    data = lines(request(span(1, RISK | {"tracestore.deadline": "2026-05-04 10:00"})))
    with pytest.raises(TracestoreError, match="or pass `timezone=`"):
        records(data)
    asked, _ = records(data, timezone=ZoneInfo("Europe/Paris"))
    assert asked["deadline"] == "2026-05-04T08:00:00Z"


def test_a_failed_model_call_is_known_by_its_flattened_prompt():
    attributes = {"gen_ai.request.model": "m", "gen_ai.prompt.0.content": "Buy?"}
    asked, answered = converted(span(1, attributes, status={"code": 2}))
    assert (asked["type"], asked["tool"], asked["input"]) == ("model", "m", [{"content": "Buy?"}])
    assert answered["status"] == "error"
