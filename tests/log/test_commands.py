"""The log's commands, as a user runs them."""

import os
import signal
import subprocess

import pytest

from tests.log.tools import contents, filled, row, story, unguarded
from tracestore.replay.values.codec import loads


@pytest.fixture
def store(cli, tmp_path):
    """`traces.db` in the working folder: the story, and one record of another agent."""
    return filled(tmp_path / "traces.db", [*story(), row("\x1b[2Jwipe", agent="other")]).target


@pytest.mark.parametrize("command", ["head", "verify", "export", "tail", "db status"])
def test_a_read_creates_no_store(cli, tmp_path, command):
    assert "no store at traces.db" in cli(*command.split(), exits=2).stderr
    assert contents(tmp_path) == {}


def test_export(cli, store, tmp_path):
    bodies = b"".join(each.body + b"\n" for each in story())
    assert cli("export", "--agent", "desk-1", "--json").stdout_bytes == bodies
    assert loads(cli("export", "--out", "all.jsonl", "--json").stdout)["records"] == 8
    assert (tmp_path / "all.jsonl").read_bytes() == cli("export").stdout_bytes
    assert "desk-1" in cli("export", "--agent", "desk1", exits=2).stderr
    assert "whole chain" in cli("export", "--sealed", "--agent", "other", exits=2).stderr


def test_backup_and_restore_through_a_pipe(cli, store):
    backup = cli("export", "--sealed").stdout_bytes
    assert "cut off" in cli("--db", "new.db", "restore", "-", stdin=backup[:-20], exits=2).stderr
    restored = cli("--db", "new.db", "restore", "-", "--json", stdin=backup)
    assert loads(restored.stdout) == loads(cli("head", "--json").stdout)


def test_a_backup_that_powershell_saved_as_utf_16_is_restored(cli, store):
    saved = cli("export", "--sealed").stdout.replace("\n", "\r\n").encode("utf-16")
    assert "cut off" in cli("--db", "new.db", "restore", "-", stdin=saved[:-21], exits=2).stderr
    assert cli("head").stdout in cli("--db", "new.db", "restore", "-", stdin=saved).stdout


def test_verify_takes_what_head_prints(cli, store):
    head = cli("head").stdout
    result = loads(cli("verify", "--head", head, "--json").stdout)
    assert (result["ok"], result["records"], result["first_bad_seq"]) == (True, 8, None)
    with unguarded(store) as sql:
        sql("DELETE FROM records WHERE seq = 8")
    assert "Record 8 is missing" in cli("verify", "--head", head, exits=1).stdout
    assert "SEQ:HASH" in cli("verify", "--head", "8", exits=2).stderr


def test_a_store_that_was_cut_short_fails_the_check(cli, store):
    os.truncate(store, os.path.getsize(store) // 2)
    result = loads(cli("verify", "--json", exits=1).stdout)
    assert (result["ok"], result["first_bad_seq"]) == (False, None)
    assert "is damaged" in result["problems"][0]


def test_tail_starts_where_it_is_told(cli, store):
    def positions(*options):
        return [item["seq"] for item in loads(cli("tail", "--json", *options).stdout)]

    assert positions("-n", 2) == positions("--after", 6) == [7, 8]
    assert positions("-n", 2, "--agent", "desk-1") == [6, 7]
    assert positions("-n", 0, "--agent", "desk-1") == []
    assert cli("tail", "-n1", "--no-follow").stdout.endswith("other  run         \\x1b[2Jwipe\n")


@pytest.mark.parametrize(
    ("edit", "command"),
    [
        ("ts = 'noon'", ["tail", "--no-follow"]),
        ("ts = 9e18", ["tail", "--no-follow"]),
        ("kind = x'00'", ["tail", "--no-follow"]),
        ("body = '{'", ["tail", "--json"]),
        ("ts = 'noon'", ["audit"]),
        ("ts = 'noon'", ["query", "FROM calls"]),
        ("body = '{'", ["query", "FROM records"]),
    ],
)
def test_a_read_names_a_damaged_record(cli, store, edit, command):
    with unguarded(store) as sql:
        sql(f"UPDATE records SET {edit} WHERE seq = 3")
    assert "position 3 is damaged" in cli(*command, exits=2).stderr


def test_a_report_replaces_a_page_and_no_other_file(cli, store, tmp_path):
    cli("export", "--out", "t.jsonl")
    (tmp_path / "notes").write_text("mine")
    before = contents(tmp_path)
    for name in ("t.jsonl", "notes"):
        assert "no web page" in cli("report", "desk-1", "--out", name, exits=2).stderr
    assert contents(tmp_path) == before
    (tmp_path / "empty").touch()
    (tmp_path / "old.HTML").write_text("<p>")
    for name in ("empty", "empty", "old.HTML"):
        cli("report", "desk-1", "--out", name)
        assert "desk-1" in (tmp_path / name).read_text()


@pytest.mark.parametrize("command", ["export", "export --sealed", "report desk-1"])
def test_no_output_replaces_another_database(cli, store, tmp_path, command):
    with filled(tmp_path / "live.db") as live:
        (tmp_path / "copy.html").write_bytes((tmp_path / "live.db").read_bytes())
        live.append([row("in the WAL")])
        for name in ("live.db", "live.db-wal", "copy.html"):
            assert "is a database" in cli(*command.split(), "--out", name, exits=2).stderr


def test_a_file_that_cannot_be_made_is_named_as_it_was_given(cli, store):
    name = "n" * 250
    assert f"Cannot write {name}: " in cli("export", "--out", name, exits=2).stderr


def test_tail_follows_until_interrupted(target):
    filled(target)
    command = ["tracestore", "--db", target, "tail", "-n1", "--jsonl"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as tail:
        try:
            assert loads(tail.stdout.readline())["seq"] == 7
            filled(target, [row("new", build="\U000e0001\x9b")])
            assert loads(tail.stdout.readline())["record"]["build"] == "\U000e0001\x9b"
        finally:
            tail.send_signal(signal.SIGINT)
    assert tail.returncode == 0
