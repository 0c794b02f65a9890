"""`agents`, `timeline`, `show` and `why`."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.importers.ai_trader import converted
from tests.strategies import tangled_trace
from tests.support import CASES, SAMPLES, Trace, at, write_lines
from tracestore import Store


@pytest.fixture
def ask(cli):
    cli("ingest", *sorted(SAMPLES.glob("*.jsonl")))
    return lambda *args: json.loads(cli(*args, "--json").stdout)


def words(result):
    return " ".join(result.stdout.split())


def test_agents_gives_spans_records_and_errors_worst_first(ask):
    found = ask("agents")
    assert [(one["agent"], one["errors"]) for one in found] == [
        ("desk-7", 4),
        ("desk-3", 1),
        ("desk-5", 1),
        ("desk-2", 0),
    ]
    assert (found[0]["first_at"], found[0]["last_at"], found[0]["records"]) == (at(0), at(84), 13)


def test_a_timeline_folds_ticks_and_marks_findings(ask):
    events = ask("timeline", "desk-7")
    assert sum(event["records"] for event in events) == 13
    [ticks] = [event for event in events if event["records"] > 1]
    assert ticks["summary"] == "2 ticks in 3 s, versions 2 to 3: /market/ACME"
    assert [finding["code"] for finding in events[-1]["findings"]] == ["state_over_limit"]
    window = ask("timeline", "desk-7", "--since", at(80), "--until", at(81))
    assert [event["id"] for event in window] == ["room-answer", "add-acme.commit"]


def test_around_keeps_what_is_linked_and_what_is_near():
    trace = Trace().snapshot(0)
    for number in range(1, 40):
        trace.ask(f"q{number}", f"d{number}").answer(f"r{number}", f"q{number}")
    with Store(":memory:") as store:
        store.append(trace.commit("c", "d20").data)
        ids = [event.id for event in store.timeline("desk-1", around="q20")]
    assert (ids[0], ids[-1]) == ("q15", "c")


@pytest.mark.parametrize("id", ["add-acme", "ask-room", "room-answer", "pre-trade", "state-5"])
def test_show_reaches_the_whole_decision_from_any_of_its_records(ask, id):
    shown = ask("show", "desk-7", id)
    assert [event["id"] for event in shown["linked"]] == [
        "add-acme.open",
        "ask-room",
        "room-answer",
        "add-acme.commit",
        "pre-trade",
        "acme-fill",
        "state-5",
    ]
    assert [one["claim"]["disposition"] for one in shown["citations"]] == ["admit", "recompute"]


def test_why_traces_each_change_to_its_fill_decision_and_evidence(ask):
    first, outside, bought = ask("why", "desk-7", "/portfolio/ACME")
    assert (first["version"], first["after"], "before" in first) == (1, 10, False)
    assert (outside["outcome_ids"], outside["decision_ids"]) == (["resting-fill"], [])
    assert (bought["before"], bought["after"], bought["decision_ids"]) == (16, 21, ["add-acme"])
    assert "Claim fits, used as current, was `recompute`" in bought["explanation"][-1]


def test_why_says_where_a_fill_is_unbooked_or_a_version_is_lost(cli):
    trace = Trace().snapshot(1).commit(buy=5).fill().set(2, "/portfolio/X", 15).set(4, "/a", 1)
    cli("ingest", write_lines("in.jsonl", trace.data))
    text = words(cli("why", "desk-1", "/portfolio/X"))
    assert "Fill x1 names decision d1, but no state books it." in text
    assert "Cannot rebuild 1 version (4)" in text


def test_why_follows_every_commit_and_the_fills_in_a_gap():
    trace = Trace().snapshot(1).commit(buy=1).fill().commit("c2", buy=9).fill("x2")
    trace.set(3, "/portfolio/X", 20, outcome_ids=["x1", "x2"]).snapshot(4, {"portfolio": {"X": 20}})
    with Store(":memory:") as store:
        store.append(trace.data)
        change = store.why("desk-1", "/portfolio/X")[-1]
    assert (change.version, change.outcome_ids, change.decision_ids) == (4, ["x1", "x2"], ["d1"])
    assert ("limit_breached", "c2") in [(one.code, one.record_id) for one in change.findings]


def test_why_reaches_the_cause_in_the_worked_case_and_in_a_real_log(cli, public_data):
    cli("ingest", CASES / "traces/late_after_fill.jsonl")
    text = words(cli("why", "late_after_fill", "/portfolio/positions/X"))
    assert 'relied on "5 more units fit"' in text
    records = converted(public_data, "crypto-gpt-5")
    cli("ingest", write_lines("real.jsonl", records))
    text = words(cli("audit", "--agent", records[0]["agent"], exits=1))
    for version in (23, 25):
        assert f"written version {version} from the outdated version 21" in text


@pytest.mark.parametrize(
    ("args", "nearest"),
    [
        (["timeline", "desk7"], "desk-7"),
        (["timeline", "desk-7", "--around", "acme-fil"], "acme-fill"),
        (["show", "desk-7", "room-anser"], "room-answer"),
        (["why", "desk-7", "/positions/acme"], "/portfolio/ACME"),
        (["why", "desk-7", "portfolio/ACME"], "/portfolio/ACME"),
        (["admit", "desk-7", "ask-room"], "answered by room-answer"),
    ],
)
def test_an_unknown_name_gets_the_nearest_ones(ask, cli, args, nearest):
    assert nearest in cli(*args, exits=2).stderr


@given(st.randoms(use_true_random=True))
def test_a_broken_trace_can_be_investigated(rng):
    trace = tangled_trace(rng, 25)
    with Store(":memory:") as store:
        store.append(trace.data)
        events = list(store.timeline("desk-1"))
        assert sum(event.records for event in events) == len(trace.data)
        id = rng.choice(trace.data)["id"]
        assert id in [event.id for event in store.show("desk-1", id).linked]
        assert store.why("desk-1", "/portfolio/X")[0].after == 10


def test_record_text_is_shown_as_text_within_80_columns(cli):
    agent, id = "a\x1b[31m[bold]", "\x1b]0;title\x07\x9b" + "x" * 200
    trace = Trace(agent).snapshot(1).ask(id, tool="\ud83d\n").set(2, "/portfolio/\x1b", 1)
    trace.answer(request=id, output="\x1b[2J" * 10_000).commit(uses=[{"response_id": "r1"}])
    cli("ingest", write_lines("in.jsonl", trace.data))
    for *args, status in [
        ["audit", 1],
        ["agents", 0],
        ["timeline", agent, 0],
        ["show", agent, id, 0],
        ["admit", agent, 0],
        ["diff", agent, 1, 2, 0],
        ["why", agent, "/portfolio", 0],
    ]:
        text = cli(*args, exits=status).stdout
        assert max(map(len, text.splitlines())) <= 80
        for output in (text, cli(*args, "--json", exits=status).stdout):
            assert not set(output) & set("\x1b\x07\x9b")


def on_a_terminal(*args, **environment):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["tracestore", *args], stdout=theirs, stderr=theirs, env=os.environ | environment
    )
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    process.wait()
    return output.decode()


def test_a_terminal_gets_progress_and_colour_unless_told_otherwise(ask):
    coloured = on_a_terminal("audit", TERM="xterm", NO_COLOR="")
    assert "Auditing agents" in coloured
    assert "\x1b[31m  error" in coloured
    assert "\x1b[31m" not in on_a_terminal("audit", TERM="xterm", NO_COLOR="1")


def test_piping_into_head_ends_quietly(cli):
    trace = Trace()
    for number in range(3000):
        trace.ask(f"q{number}")
    cli("ingest", write_lines(Path("in.jsonl"), trace.data))
    command = "tracestore timeline desk-1 | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"2026-05-04, UTC\n", b"")


def test_a_failed_audit_exits_1_even_if_its_reader_leaves(cli):
    trace = Trace().snapshot(1)
    for number in range(600):
        trace.commit(f"c{number}", buy=9)
    cli("ingest", write_lines("in.jsonl", trace.data))
    command = "tracestore audit --all | head -1"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
