"""`--format auto`, and imports that must not pass in silence."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pytest

from tests.importers.otlp.building import RISK, binary, lines, request, span
from tests.importers.test_gemini_and_bedrock import BEDROCK, GEMINI
from tests.importers.test_transcripts import CHAT
from tests.support import CASES, SAMPLES


def test_auto_reads_each_file_in_its_own_format(cli):
    files = {
        "native": (SAMPLES / "late_answer.jsonl").read_bytes(),
        "anthropic": (CASES / "readers" / "anthropic-status-failed.jsonl").read_bytes(),
        "openai": json.dumps(CHAT, indent=1).encode(),
        "gemini": gzip.compress(json.dumps({"contents": GEMINI}).encode()),
        "bedrock": json.dumps({"messages": BEDROCK}).encode("utf-16"),
        "otlp": binary(request(span(1, RISK))),
    }
    for name, data in files.items():
        Path(name).write_bytes(data)
        cli("--db", "named.db", "ingest", name, "--format", name)
    cli("ingest", *files, "--format", "auto")
    assert cli("export").stdout == cli("--db", "named.db", "export").stdout


def test_auto_names_the_keys_of_a_file_in_no_known_format(cli):
    refused = cli("ingest", "-", "--format", "auto", stdin='{"ticker": "X"}', exits=2).stderr
    assert 'no known format: its first document has the keys "ticker"' in refused


@pytest.mark.parametrize("format", ["native", "auto", "otlp", "openai"])
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"Fills for March\r\n\r\nid;qty\r\n1;5\r\n", "reconstruct --fills"),
        ("id\tqty\n1\t5\n".encode("utf-16"), "is CSV"),
        (b'<?xml version="1.0"?>\n<Trades/>', "is XML"),
        (b"PK\3\4....", "Excel workbook"),
        (bz2.compress(b"{}"), "bzip2 -dc"),
        (lzma.compress(b"{}"), "xz -dc"),
        (b'[{"traceId": "a", "id": "b", "localEndpoint": {}}]', "Zipkin"),
        (b'{"context": {"trace_id": "a", "span_id": "b"}, "start_time": ""}', "ConsoleSpan"),
    ],
)
def test_a_foreign_format_is_refused_by_name_under_any_format(cli, format, data, words):
    assert words in cli("ingest", "-", "--format", format, stdin=data, exits=2).stderr


def test_spans_that_are_none_of_our_business_are_understood(cli):
    done = cli("ingest", "-", "--format", "otlp", stdin=lines(request(span(1, {"db.name": "x"}))))
    assert "Passed over spans that are no tool, model, agent or chain: 1" in done.stderr


def test_a_file_of_metrics_alone_is_an_error(cli):
    refused = cli("ingest", "-", "--format", "otlp", stdin='{"resourceMetrics": []}', exits=2)
    assert "metrics" in refused.stderr


def test_skip_bad_does_not_turn_a_file_of_nothing_into_a_success(cli):
    refused = cli("ingest", "-", "--skip-bad", "bad", stdin="no JSON", exits=2)
    assert "Nothing in the input could be read" in refused.stderr


def test_an_empty_file_is_no_error(cli):
    assert "Appended 0 records" in cli("ingest", "-", "--format", "auto", stdin="").stdout
