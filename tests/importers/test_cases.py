"""Files that are easy to read wrongly, each held against the result that its folder states."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support import CASES
from tracestore.cli.main import main

READERS = CASES / "readers"
INSTRUMENTORS = """
    adk collector-with-logs dropped-attributes langgraph langgraph-crash langsmith-chain
    logfire-openai-agents logfire-stream mcp-client openai-agents openai-v2-with-logs pydantic-ai
    vercel vercel-late vercel-legacy-late
"""


def cases_in(folder):
    return json.loads((folder / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", cases_in(READERS))
def test_a_transcript_or_a_foreign_file_gives_its_right_result(cli, name):
    check(cli, READERS, cases_in(READERS)[name])


@pytest.mark.parametrize("name", INSTRUMENTORS.split())
def test_the_spans_of_a_real_instrumentor_give_their_right_result(cli, public_data, name):
    folder = public_data / "otlp-instrumentors"
    check(cli, folder, cases_in(folder)[name])


RELEASED_IDS = json.loads((READERS / "released_ids.json").read_text("utf-8"))
INVENTED = {"anthropic-stream-incomplete-block": 1, "openai-additional-tools": 1}
LOST = {"openai-program": 1}


@pytest.mark.parametrize("name", RELEASED_IDS)
def test_calls_keep_the_ids_that_the_release_gave_them(cli, name):
    case = cases_in(READERS)[name]
    cli("ingest", *(READERS / file for file in case["files"]), *case["arguments"])
    records = map(json.loads, cli("export").stdout.splitlines())
    ids = {one["id"] for one in records if one["kind"] in ("request", "response")}
    released = set(RELEASED_IDS[name])
    assert (len(released - ids), len(ids - released)) == (INVENTED.get(name, 0), LOST.get(name, 0))


def check(cli, folder, case):
    paths = [str(folder / name) for name in case["files"]]
    result = CliRunner().invoke(
        main, ["ingest", *paths, *case["arguments"]], catch_exceptions=False
    )
    if result.exit_code or case.get("must_refuse"):
        assert result.exit_code == 2 and "refused_naming" in case, result.output
        message = result.stderr.replace(paths[0], "").lower()
        assert [word for word in case["refused_naming"] if word.lower() not in message] == []
        assert not list(Path().glob("*.db"))
        return
    check_records(cli("export").stdout, case)
    check_views(cli, case)
    check_audit(case)
    assert "Appended 0 records" in cli("ingest", *paths, *case["arguments"]).stdout


def check_records(exported, case):
    records = [json.loads(line) for line in exported.splitlines()]
    requests = {one["id"]: one for one in records if one["kind"] == "request"}
    steps = sorted((one for one in records if one["kind"] == "decision"), key=lambda one: one["at"])
    phases = [step.get("phase", "committed") for step in steps]
    types = [request.get("type", "tool") for request in requests.values()]
    found = {
        "tool_calls": types.count("tool"),
        "model_calls": types.count("model"),
        "commits": phases.count("committed"),
        "ends": phases[-1] if phases else None,
    }
    assert found == {name: case.get(name, value) for name, value in found.items()}
    for tool, pattern in case.get("statuses", {}).items():
        asked = {id for id, request in requests.items() if request["tool"] == tool}
        answers = [one for one in records if one.get("request_id") in asked]
        assert re.fullmatch(pattern, " ".join(one.get("status", "complete") for one in answers))
    assert [text for text in case.get("keeps", ()) if text not in exported] == []


def check_views(cli, case):
    def column(sql):
        return [row["value"] for row in json.loads(cli("query", sql, "--json").stdout)]

    if "decisions" in case:
        assert (
            len(column("SELECT DISTINCT decision_id AS value FROM decisions")) == case["decisions"]
        )
    if "latency_ms" in case:
        took = column("SELECT latency_ms AS value FROM calls ORDER BY ts")
        assert took == pytest.approx(case["latency_ms"], abs=5)


def check_audit(case):
    said = CliRunner().invoke(main, ["audit", "--json"], catch_exceptions=False).stdout
    report = json.loads(said)
    codes = {finding["code"] for finding in report["findings"]}
    assert codes >= set(case.get("findings", ()))
    assert codes.isdisjoint(case.get("no_findings", ()))
    entries = map(json.dumps, report["findings"] + report["unchecked"])
    assert "audit_says" not in case or any(
        re.search(case["audit_says"], one, re.I) for one in entries
    )
