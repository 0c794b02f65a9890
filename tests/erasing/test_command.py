"""`erase` as a user runs it: the secret is gone, the proof is kept, and refusals make nothing."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.erasing.tools import SECRET, all_bytes, by_id, cached_bytes, leaky, stored, verdicts
from tests.log.tools import contents
from tests.support import CASES, Trace, write_lines
from tracestore import Store, TracestoreError
from tracestore.replay.values.codec import loads

ERASE = ["erase", "--into", "clean.db", "--containing-file", "secret.txt", "--reason", "leaked key"]


@pytest.fixture
def old(tmp_path):
    (tmp_path / "secret.txt").write_text(f"{SECRET}\n")
    with stored(tmp_path / "traces.db", leaky()) as store:
        return store


def words(result):
    return " ".join(result.output.split())


@pytest.mark.parametrize("source", ["sqlite", "postgres"])
def test_between_any_two_databases(cli, tmp_path, request, source, target):
    if source == "postgres":
        source = request.getfixturevalue("postgres_server").new_database()
    else:
        source = tmp_path / "old.db"
    with stored(source, leaky()) as old:
        head, expected = str(old.head()), verdicts(old)
        old.query("FROM records, claims LIMIT 1")
        assert SECRET.encode() in all_bytes(source)
        assert SECRET.encode() in cached_bytes()
        command = ["erase", "--into", target, "--containing-file", "-", "--reason", "leaked key"]
        done = cli("--db", source, *command, stdin=SECRET)
        assert (str(old.head()), old.verify(head).ok) == (head, True)
    assert "Erased the payloads of 7 records of desk-1" in words(done)
    assert "the old store" in words(done).partition("still hold the text")[2]
    assert "backups, exports, fixtures and reports" in words(done)
    assert cached_bytes() == b"[]"
    with Store(target, create=False) as new:
        assert verdicts(new) == expected != []
        assert "harmless answer" in str(new.query("FROM records, claims, decisions, findings"))
        assert new.verify(head, allow_erased=True, deep=True).problems == []
        assert str(new.head()) in done.stdout
        assert new.append(Trace().run("later", t=99).data).appended == 1
    assert SECRET.encode() not in all_bytes(target) + cached_bytes() + done.output.encode()


def test_the_new_file_refuses_changes_and_is_as_private_as_the_old(cli, old, tmp_path):
    (tmp_path / "traces.db").chmod(0o600)
    cli(*ERASE)
    assert (tmp_path / "clean.db").stat().st_mode & 0o777 == 0o600
    schemas = []
    for name in ("traces.db", "clean.db"):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            schemas.append(sorted(db.execute("SELECT name, ifnull(sql, '') FROM sqlite_master")))
            assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                db.execute("DELETE FROM records")
    assert schemas[0] == schemas[1]


def test_a_dry_run_says_the_same_and_writes_nothing(cli, old, tmp_path):
    before = contents(tmp_path)
    assert "Would erase the payloads of 7" in words(cli("erase", *ERASE[3:5], "--dry-run"))
    planned = loads(cli(*ERASE, "--dry-run", "--json").stdout)
    assert contents(tmp_path) == before
    done = loads(cli(*ERASE, "--json").stdout)
    assert abs(done.pop("bytes_freed") - planned.pop("bytes_freed")) <= 7  # A time may be shorter.
    assert {**done, "head": None} == planned
    assert contents(tmp_path)["traces.db"] == before["traces.db"]


def test_the_bytes_are_those_that_the_rows_lose(tmp_path):
    def size(name):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            return db.execute("SELECT sum(length(body) + length(salt)) FROM records").fetchone()[0]

    with stored(tmp_path / "a.db", Trace().ask(input="x" * 9000)) as store:
        result = store.erase(tmp_path / "b.db", agent="desk-1", reason="why")
    assert 8500 < result.bytes_freed == size("a.db") - size("b.db")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("--into new.db --reason r", "Choose what to erase"),
        ("--reason r --agent desk-1", "--into clean.db"),
        ("--into :memory: --reason r --agent desk-1", "--into clean.db"),
        ("--into new.db --agent desk-1", "Give a --reason"),
        ("--into new.db --reason r --agent desk-2", "desk-1"),
        ("--into new.db --reason r --id q1 --id q7", "has the id q7"),
        ("--into new.db --reason r --id s1", "no payload"),
        ("--into new.db --reason r --before 2020-01-01", "matches that choice"),
        ("--into new.db --reason r --before soon", "--before"),
        ("--into new.db --reason r --id q1 --include-incidents", "goes with --before"),
        ("--into new.db --reason r --id q2 --containing-file secret.txt", "matches that choice"),
        ("--into new.db --reason r --containing-file absent.txt", "absent.txt"),
        ("--into new.db --reason r --containing-file blank.txt", "holds no text"),
        ("--into new.db --reason r --containing-file traces.db", "not UTF-8"),
        (f"--into new.db --reason {SECRET} --containing-file secret.txt", "Reword it"),
        ("--into traces.db --reason r --agent desk-1", "already holds 12 records"),
        ("--into traces.db-wal --reason r --agent desk-1", "a part of it"),
        ("--into secret.txt --reason r --agent desk-1", "not a tracestore database"),
        ("--into no/new.db --reason r --agent desk-1", "not a folder"),
    ],
)
def test_a_refusal_makes_nothing(cli, old, tmp_path, arguments, says):
    (tmp_path / "blank.txt").write_text(" \n\n")
    before = contents(tmp_path)
    refused = cli("erase", *arguments.split(), exits=2)
    assert says in words(refused)
    assert (contents(tmp_path), SECRET in refused.output) == (before, False)


def test_an_empty_store_is_a_fit_target(cli, old):
    cli("--db", "clean.db", "db", "upgrade")
    cli(*ERASE)
    cli("--db", "clean.db", "verify")


@pytest.mark.parametrize(
    "saved",
    [f"\ufeff {SECRET}\t\r\n\r\n".encode(), f"other\r{SECRET.upper()}".encode("utf-16")],
)
def test_the_file_of_texts_as_people_save_it(cli, old, tmp_path, saved):
    (tmp_path / "secret.txt").write_bytes(saved)
    assert loads(cli(*ERASE, "--json").stdout)["records"] == 7


def test_importing_the_source_again_brings_nothing_back(cli, old, tmp_path):
    cli(*ERASE)
    source = write_lines(tmp_path / "source.jsonl", leaky().data)
    again = loads(cli("--db", "clean.db", "ingest", source, "--json").stdout)
    assert (again["appended"], again["already_present"]) == (0, 12)
    with Store(tmp_path / "clean.db") as new:
        assert new.append(leaky().data).appended == 0
        with pytest.raises(TracestoreError, match='`tool` was "risk"') as conflict:
            new.append({**leaky().data[2], "tool": "other"})
    assert SECRET.encode() not in all_bytes(tmp_path / "clean.db") + str(conflict.value).encode()


def test_a_transcript_keeps_its_ids_and_is_told_of_them(cli, tmp_path):
    ingest = ["ingest", "--format", "auto", CASES / "readers" / "gemini-api.json", "--json"]
    cli(*ingest)
    (tmp_path / "secret.txt").write_text("Price of aaa?")
    assert "can test a guess" in words(cli(*ERASE))
    again = loads(cli("--db", "clean.db", *ingest).stdout)
    assert (again["appended"], again["differing"]) == (0, 0)
    assert by_id(tmp_path / "clean.db").keys() == by_id(tmp_path / "traces.db").keys()
    assert b"Price of aaa" not in all_bytes(tmp_path / "clean.db")


@pytest.mark.parametrize(
    "command",
    [
        "show desk-1 r1",
        "show desk-1 c1 --json",
        "timeline desk-1",
        "audit",
        "tail --no-follow",
        "tail --json",
        "export",
        "report desk-1 --out page.html",
        "fixture extract --out fixtures",
        "query FROM_records",
        "query FROM_claims",
        "query FROM_decisions",
    ],
)
def test_every_reader_shows_what_was_erased_as_erased(cli, old, command, tmp_path):
    cli(*ERASE)
    arguments = [word.replace("FROM_", "FROM ") for word in command.split()]
    if arguments[0] == "query":
        arguments.append("--json")
    shown = cli("--db", "clean.db", *arguments, exits=int(command == "audit")).output
    shown += "".join(page.read_text() for page in tmp_path.glob("*.html"))
    assert ("erased" in shown, SECRET in shown) == (True, False)


def test_the_entries_are_no_agent_and_no_records(cli, old, tmp_path):
    cli(*ERASE)
    with Store(tmp_path / "clean.db") as new, Store(":memory:") as copy:
        assert [one.agent for one in new.agents()] == ["desk-1"]
        assert (new.audit().agents, new.audit().records, len([*new.records()])) == (1, 12, 12)
        assert next(new.tail(lines=1)).record["reason"] == "leaked key"
        assert new.stats().tools
        with pytest.raises(TracestoreError, match="has no agent"):
            new.audit("")
        new.export(tmp_path / "plain.jsonl")
        assert copy.ingest(tmp_path / "plain.jsonl").appended == 12
        assert (copy.audit().unchecked, copy.verify().ok) == (new.audit().unchecked, True)


def test_a_cache_of_the_old_store_does_not_outlive_a_swap_of_the_files(cli, tmp_path):
    trace = leaky().snapshot(3, {"key": SECRET})
    for version in range(4, 400):
        trace.set(version, "/n", version)
    stored(tmp_path / "traces.db", trace).close()
    (tmp_path / "secret.txt").write_text(SECRET)
    cli(*ERASE)
    reads = [["state", "desk-1"], ["query", "FROM records", "--json"]]
    assert all(SECRET in cli(*read).stdout for read in reads)
    cli("query", "FROM claims")
    os.replace(tmp_path / "clean.db", tmp_path / "traces.db")
    assert not any(SECRET in cli(*read).stdout for read in reads)
    assert SECRET.encode() not in cached_bytes()


def test_the_cache_is_named_and_cleared_with_no_store(cli, old, tmp_path):
    cli("query", "FROM records")
    status = loads(cli("db", "status", "--json").stdout)
    assert status["cache_bytes"] > 1000
    assert f"{status['cache']} ({status['cache_bytes']:,} bytes)" in cli("db", "status").stdout
    (tmp_path / "traces.db").unlink()
    root = tmp_path / status["cache"] / ".."
    (root / "mine").mkdir()
    cleared = loads(cli("cache", "clear", "--json").stdout)
    assert cleared["bytes_freed"] == status["cache_bytes"]
    assert (os.listdir(cleared["cache"]), Store.clear_cache()) == (["mine"], 0)
