import gzip
import json
import os
import signal
import subprocess
import sys
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.benchmarks.fleet import Fleet
from tests.importers import ai_trader
from tests.support import SAMPLES, Trace, at, read_lines, write_lines
from tracestore.importers import documents, sources
from tracestore.importers.ingest import ingest
from tracestore.log.log import Log
from tracestore.replay.errors import COMMAND_LINE, TracestoreError, worded
from tracestore.replay.values.codec import dumps, loads
from tracestore.store import Store

STORY = Trace().snapshot(0).ask().answer(output={"fits": True}).commit(buy=5).fill().data


def fill(id="x", **fields):
    return {"kind": "outcome", "agent": "a", "id": id, "at": at(0), "status": "executed", **fields}


def stream(*records):
    return BytesIO("".join(json.dumps(record) + "\n" for record in records).encode())


def bodies(log):
    return [loads(entry.body) for entry in log.scan()]


def refusal(*files, **options):
    with Log(":memory:") as log, pytest.raises(TracestoreError) as caught:
        try:
            ingest(log, files, edge=COMMAND_LINE, **options)
        finally:
            assert log.head().seq == 0
    return worded(caught.value, COMMAND_LINE)


@pytest.fixture
def log():
    with Log(":memory:") as log:
        yield log


def test_a_second_import_appends_nothing(target):
    first, second = ingest(target, stream(*STORY)), ingest(target, stream(*STORY, fill()))
    assert (first.appended, first.already_present) == (5, 0)
    assert (second.appended, second.already_present) == (1, 5)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ["trace", "-"])
def test_files_and_stdin_plain_or_gzipped(cli, name, zipped):
    data = b"\xef\xbb\xbf" + json.dumps(STORY, indent=2).replace("\n", "\r\n").encode()
    data = gzip.compress(data) if zipped else data
    Path("trace").write_bytes(data)
    assert json.loads(cli("ingest", name, "--json", stdin=data).stdout)["appended"] == 5
    assert "0 records; 5 already present" in cli("ingest", write_lines("clean", STORY)).stdout


@pytest.mark.parametrize(
    "spelling",
    [
        {"kind": "OUTCOME", "status": "Executed"},
        {"id": 7},
        {"at": "2026-05-04 11:30:00+02:00"},
        {"at": 1777887000},
        {"at": 1777887000000000000},
        {"meta": None, "format": 1},
    ],
)
def test_spellings_of_one_record(log, spelling):
    result = ingest(log, stream(fill("7"), {**fill("7"), **spelling}))
    assert (result.appended, result.already_present) == (1, 1)


def test_a_time_with_no_zone(cli):
    write_lines("t", [fill(at="2026-03-02 10:00")])
    assert "t:1: `at` has no time zone" in cli("ingest", "t", exits=2).stderr
    cli("ingest", "t", "--timezone", "Europe/Paris")
    assert '"at":"2026-03-02T09:00:00Z"' in cli("export").stdout
    write_lines("t", [fill("y", at="2026-10-25 02:30")])
    assert "ambiguous" in cli("ingest", "t", "--timezone", "Europe/Paris", exits=2).stderr


def test_hazardous_values_come_back_through_export(cli, target):
    details = (
        '{"nul":"a\\u0000b","half":"\\ud83d","odd":[NaN,Infinity,-Infinity],"k":1,"k":2,'
        '"big":1000000000000000000000000,"fine":0.123456789012345678901,"vast":1e999999999}'
    )
    Path("t").write_text(json.dumps(fill())[:-1] + f', "details": {details}}}')
    cli("--db", target, "ingest", "t")
    exported = cli("--db", target, "export").stdout
    assert loads(exported)["details"] == {
        "nul": "a\0b",
        "half": "\ud83d",
        "odd": ["NaN", "Infinity", "-Infinity"],
        "k": 2,
        "big": 10**24,
        "fine": Decimal("0.123456789012345678901"),
        "vast": Decimal("1e999999999"),
    }
    assert "1 already present" in cli("--db", target, "ingest", "-", stdin=exported).stdout


def test_half_an_emoji_is_kept_in_free_text(log):
    trace = Trace().commit(rationale="so \ud83d")
    trace.answer(claims=[{"id": "c", "type": "rule", "text": "\ud83d"}])
    ingest(log, stream(*trace.data))
    commit, answer = bodies(log)
    assert (commit["rationale"], answer["claims"][0]["text"]) == ("so \ud83d", "\ud83d")


def test_a_20_mb_output_is_kept_whole(log):
    output = ('x"{' + "y" * 97) * 200_000
    ingest(log, BytesIO(json.dumps([fill(details=output)], indent=1).encode()))
    assert bodies(log)[0]["details"] == output


def test_records_with_one_time_keep_the_order_of_their_file(log):
    ingest(log, stream(*(fill(id) for id in "zam")))
    assert [record["id"] for record in bodies(log)] == list("zam")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (json.dumps(fill("a\0b")), "`id` holds a NUL"),
        (json.dumps(fill(agent=None)), "--agent NAME"),
        (json.dumps(fill(format=3)), "Upgrade"),
        (json.dumps(fill(at=5)), "unit is in doubt"),
        (json.dumps(fill(efects={})), "Did you mean `effects`?"),
        (json.dumps(fill(effects={"/x": "1e999999999"})), "1000 digits"),
        (json.dumps(fill(details=0)).replace(": 0", ": " + "9" * 5000), "digits"),
        (json.dumps(fill(details=0)).replace(": 0", ":" + "[" * 201 + "]" * 201), "200 levels"),
        (json.dumps(fill(details=0)).replace(": 0", ":" + "[" * 900 + "]" * 900), "200 levels"),
        ('{"a":' * 100_000, "200 levels"),
        ("7", "must be an object"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_record_is_named_and_nothing_is_appended(line, said):
    text = f"{json.dumps(STORY[0])}\n{line}\n{json.dumps(STORY[1])}\n"
    first, _ = refusal(BytesIO(text.encode())).split("\n")
    assert first.startswith("<stream>:2: ")
    assert said in first


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (json.dumps(fill("é"), ensure_ascii=False).encode("cp1252"), "Save it as UTF-8"),
        (gzip.compress(json.dumps(STORY).encode())[:-20], "damaged or cut off"),
    ],
)
def test_bytes_that_cannot_be_read(data, said):
    assert said in refusal(BytesIO(data))


def test_a_document_past_the_limit_is_refused_without_reading_on(monkeypatch):
    for module in (documents, sources):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 2**20)
    file = stream(fill(), fill(details="x" * 2**23))
    assert ":2: this document is larger than the limit of 1 MiB" in refusal(file)
    assert file.tell() < 2**22


def test_only_the_first_errors_are_shown():
    *errors, last = refusal(stream(*[fill(at="noon")] * 50)).split("\n")
    assert errors[9:] == ["<stream>:10: the same."]
    assert "first 10 errors" in last


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_bad_input_leaves_no_store(cli, flags):
    write_lines("good", STORY), write_lines("bad", [fill(), fill(status="failed")])
    cli("ingest", "good", "bad", *flags, exits=2)
    assert "absent: No such file" in cli("ingest", "good", "absent", *flags, exits=2).stderr
    assert sorted(os.listdir()) == ["bad", "good"]


def test_a_dry_run_counts_and_writes_nothing(cli):
    write_lines("t", [*STORY, {}])
    cli("ingest", "t", "--dry-run", "--skip-bad", "bad")
    assert os.listdir() == ["t"]
    cli("ingest", write_lines("t", STORY[:2]))
    said = cli("ingest", write_lines("t", STORY), "--dry-run").stdout
    assert "Would append 3 records; 2 already present" in said
    assert len(cli("export").stdout.splitlines()) == 2


def test_conflicts_in_the_input_name_both_places(cli):
    write_lines("one", STORY), write_lines("two", [{**STORY[1], "tool": "news"}])
    said = cli("ingest", "one", "two", exits=2).stderr
    assert "two:1: record 'q1' of agent 'desk-1' is already at one:2" in said
    assert '`tool` was "risk" and is now "news"' in said
    assert "`version` 0" in refusal(stream(STORY[0], {**STORY[0], "id": "other"}))


def test_a_conflict_with_the_log_appends_nothing(target):
    ingest(target, stream(*STORY))
    with pytest.raises(TracestoreError, match=r":2: .* at position 2.*`tool`"):
        ingest(target, stream(fill(), {**STORY[1], "tool": "news"}))
    with Log(target) as log:
        assert log.head().seq == 5


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=12), st.integers(0, 12))
def test_skipping_takes_what_single_appends_would(tmp_path, shapes, split):
    records = [
        Trace().add("state", f"s{id}", version=version, snapshot={"n": n % 2}).data[0]
        for id, version, n in shapes
    ]
    with Store(":memory:") as model, Log(":memory:") as log:
        refused = 0
        for record in records:
            try:
                model.append([record])
            except TracestoreError:
                refused += 1
        parts = records[:split], records[split:]
        results = [ingest(log, stream(*part), skip_bad=tmp_path / "bad") for part in parts]
        assert bodies(log) == [loads(dumps(record)) for record in model.records()]
    assert sum(result.skipped for result in results) == refused
    assert sum(one.appended + one.already_present for one in results) == len(records) - refused


def test_skip_bad_keeps_each_bad_record_with_its_reason(cli):
    Path("t").write_text(f'{json.dumps(fill())}\n{{"kind": "x"}}\n{json.dumps(fill("y"))}\n{{"ki')
    assert "Appended 2 records" in cli("ingest", "t", "--skip-bad", "bad").stdout
    wrong, cut = read_lines("bad")
    assert (wrong["file"], wrong["line"], wrong["record"]) == ("t", 2, {"kind": "x"})
    assert "`kind`" in wrong["reason"]
    assert (cut["line"], cut["text"]) == (4, '{"ki')
    assert "last line is cut off" in cut["reason"]


@pytest.mark.parametrize("name", ["./t", "traces.db"])
@pytest.mark.parametrize("store_exists", [False, True])
def test_skip_bad_never_writes_over_an_input_or_the_store(cli, name, store_exists):
    write_lines("t", STORY)
    if store_exists:
        cli("ingest", "t")
    assert "would write over" in cli("ingest", "t", "--skip-bad", name, exits=2).stderr
    assert read_lines("t") == STORY


def test_keep_unknown(log):
    action = {"type": "buy", "venue": "X", "params": {"any": 1}}
    trace = Trace().commit(action=action, uses=[{"request_id": "q", "w": 2}], pnl=3, meta={"m": 1})
    ingest(log, stream(*trace.data), keep_unknown=True)
    [commit] = bodies(log)
    assert commit["meta"] == {"m": 1, "pnl": 3, "/action/venue": "X", "/uses/0/w": 2}
    assert commit["action"] == {"type": "buy", "params": {"any": 1}}
    assert "`m` cannot go into" in refusal(stream(fill(m=1, meta={"m": 2})), keep_unknown=True)


def test_agent_names_and_renames(log):
    ingest(log, stream(fill("x", agent=None), fill("y")), agent="new")
    assert log.agents() == ["new"]
    assert "--agent must be" in refusal(stream(fill()), agent="")


def test_a_sealed_export_is_sent_to_restore(cli):
    cli("ingest", SAMPLES / "clean_run.jsonl")
    sealed = cli("export", "--sealed").stdout
    assert "tracestore restore" in cli("ingest", "-", stdin=sealed, exits=2).stderr


def test_a_file_in_another_format_names_it(public_data):
    files = {
        "native": SAMPLES / "clean_run.jsonl",
        "otlp": public_data / "otlp-proto-example/trace.json",
        "openai": public_data / "openai-tau-bench/gpt-4o-airline.trial0.json",
        "anthropic": public_data / "anthropic-pydantic-ai/test_anthropic_memory_tool.jsonl",
    }
    for right, file in files.items():
        for wrong in files.keys() - {right}:
            assert refusal(file, format=wrong).endswith(f"Pass --format {right}.")
    assert "--format openai or" in refusal(stream([{"role": "user", "content": "Hi"}]))


def test_workers_change_nothing(tmp_path):
    trace = Fleet(5).write(tmp_path / "fleet", 3000)
    lines = trace.read_text().splitlines()
    lines[1500:1500] = ['{"kind":', lines[0], lines[1].replace("100.00", "1")]
    trace.write_text("\n".join(lines))
    outcomes = []
    for workers in (1, 2):
        with Log(":memory:") as log:
            result = ingest(log, trace, workers=workers, skip_bad=tmp_path / "bad")
            outcomes.append((result, bodies(log), read_lines(tmp_path / "bad")))
    assert outcomes[0] == outcomes[1]
    assert [bad["line"] for bad in outcomes[0][2]] == [1501, 1503]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_after_a_crash_running_again_finishes_the_job(tmp_path):
    trace, store = Fleet(5).write(tmp_path / "fleet", 3000), tmp_path / "traces.db"
    dying = (
        "import os, sys; from tracestore.importers.ingest import ingest\n"
        "def progress(done, total):\n"
        "    if done > total / 2: os.kill(os.getpid(), 9)\n"
        "ingest(*sys.argv[1:], progress=progress)"
    )
    assert subprocess.run([sys.executable, "-c", dying, store, trace]).returncode == -signal.SIGKILL
    result = ingest(store, trace)
    assert result.appended and result.already_present
    with Log(store) as log:
        assert [record["id"] for record in bodies(log)] == [r["id"] for r in read_lines(trace)]


def test_the_schema_fits_exported_records_and_no_others(cli):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads(cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    valid = jsonschema.Draft202012Validator(schema).is_valid
    cli("ingest", *SAMPLES.glob("*.jsonl"))
    records = list(map(json.loads, cli("export").stdout.splitlines()))
    assert len({record["kind"] for record in records}) == 7
    assert all(map(valid, records))
    for wrong in ({"kind": "run"}, {"staus": 1}, {"status": "done"}, {"id": None}):
        assert not valid({**fill(), **wrong})
    assert not valid({**STORY[0], "patch": []})


@pytest.mark.parametrize("name", ai_trader.NAMES)
def test_real_position_logs(public_data, tmp_path, name):
    ingest(tmp_path / "traces.db", stream(*ai_trader.converted(public_data, name)))
    with Store(tmp_path / "traces.db") as store:
        for number, line in enumerate(ai_trader.lines(public_data, name), 1):
            state = store.state(name, number).state
            assert {**state["holdings"], "CASH": state["cash"]} == loads(line)["positions"]
        found = [(finding.code, finding.record_id) for finding in store.audit().findings]
    faults = ["line-23", "line-25"] if name == "crypto-gpt-5" else []
    assert found == [("unreconciled_change", id) for id in faults]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_utf_16_as_powershell_writes_it_gives_the_same_records(log, encoding, packed):
    """Longer than a block, with characters that take more bytes once recoded."""
    records = [fill(str(number), details="€📈é" * 40_000) for number in range(6)]
    text = "\ufeff" + "".join(json.dumps(one, ensure_ascii=False) + "\r\n" for one in records)
    assert ingest(log, BytesIO(packed(text.encode(encoding)))).appended == 6
    assert ingest(log, stream(*records)).already_present == 6


def test_utf_16_that_is_cut_in_a_character_names_its_last_line():
    text = json.dumps(fill()) + "\r\n" + json.dumps(fill("y"))
    assert ":2: the last line is cut off" in refusal(BytesIO(text.encode("utf-16")[:-9]))


def test_a_file_that_is_open_as_text_is_refused():
    with open(SAMPLES / "late_answer.jsonl") as file:
        assert 'open it with "rb"' in refusal(file)


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_skip_bad_before_a_glob_does_not_destroy_the_first_trace(cli, packed):
    first = packed(stream(fill()).read())
    Path("a").write_bytes(first)
    Path("b").write_bytes(stream(fill("y")).read())
    assert "holds other data" in cli("ingest", "--skip-bad", "a", "b", exits=2).stderr
    assert Path("a").read_bytes() == first


def test_skip_bad_replaces_its_own_earlier_file(cli):
    for text in ("first", "second"):
        Path("t").write_bytes(stream(fill()).read() + f"\n{text}".encode())
        cli("ingest", "t", "--skip-bad", "bad")
    assert [entry["text"] for entry in read_lines(Path("bad"))] == ["second"]
    assert "needs the name of a file" in cli("ingest", "t", "--skip-bad", "-", exits=2).stderr


def test_a_format_that_shows_late_in_a_file_is_refused_with_the_file_s_name(cli):
    talk = [{"role": "user", "content": "Hello"}] * 30
    Path("chat").write_text(json.dumps([*talk, {"role": "tool", "content": "5"}]))
    refused = cli("ingest", "chat", "--format", "anthropic", exits=2).stderr
    assert "chat holds OpenAI messages, not Anthropic messages. Pass --format openai." in refused


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"records": [fill()]}, 'holds some under "records"'),
        ({"agent": "a", "Kind": "Outcome"}, 'If "Kind" is meant, rename it'),
        ({"agent": "a", "id": "x"}, "`kind` is missing. It must be one of"),
    ],
)
def test_a_missing_kind_is_refused_with_its_cause(document, said):
    assert said in refusal(stream(document))


def test_a_zone_s_name_in_place_of_a_zone_is_refused():
    assert "ZoneInfo(" in refusal(stream(fill(at="2026-03-02 10:00")), timezone="UTC")
