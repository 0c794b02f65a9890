"""Whatever has happened to the cache, a query gives the answer that the log does."""

import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import duckdb
import pytest

from tests.benchmarks.fleet import Fleet
from tests.support import Trace
from tracestore.analytics import files, refresh, segments
from tracestore.analytics.check import check_cache
from tracestore.analytics.columns import VIEWS
from tracestore.analytics.engine import open_engine, open_views
from tracestore.analytics.files import ViewFolder, segment_of
from tracestore.analytics.refresh import views_root
from tracestore.store import Store

TOOLS = "SELECT tool FROM calls ORDER BY tool"


def tools(store):
    return [row["tool"] for row in store.query(TOOLS)]


def ask(store, agent, tool):
    store.append(Trace(agent).ask(id=tool, tool=tool).data)


def parquet(store, view="calls"):
    return sorted(views_root(store._log).glob(f"{view}/*.parquet"))


def everything(store, **options):
    with store.duckdb(**options) as connection:
        return {view: connection.execute(f"FROM {view} ORDER BY ALL").fetchall() for view in VIEWS}


@pytest.fixture
def replayed(monkeypatch):
    """The agents that have been replayed, each with the views that it was for."""
    seen = []

    def spy(real, *arguments):
        *_, views, _, agent, _ = arguments
        seen.append((agent, *views))
        return real(*arguments)

    for name in ("packed_rows", "resumed_rows"):
        monkeypatch.setattr(refresh, name, partial(spy, getattr(refresh, name)))
    return seen


def test_only_the_agents_with_new_records_are_replayed(store, replayed):
    ask(store, "it's", "a")
    ask(store, "other", "b")
    assert tools(store) == ["a", "b"]
    ask(store, "it's", "c")
    replayed.clear()
    with Store(store._log.target) as another:
        assert tools(another) == tools(store) == ["a", "b", "c"]
    assert replayed == [("it's", "calls")]
    ask(store, "it's", "d")
    replayed.clear()
    store.query("FROM calls, runs")
    assert sorted(replayed) == [("it's", "calls", "runs"), ("other", "runs")]


def test_appends_in_steps_give_the_same_rows_as_one_build(store, monkeypatch):
    monkeypatch.setattr(segments, "FULL", 20_000)
    monkeypatch.setattr(segments, "_SMALL", 1000)
    monkeypatch.setattr(refresh, "_AGENTS_AT_ONCE", 3)
    fleet = Fleet(5, incident_rate=0.3)
    for size in (80, 1, 20):
        store.append(fleet.records(size))
        stepwise = everything(store)
    assert len(parquet(store, "records")) > 3
    assert check_cache(store._log) == []
    shutil.rmtree(views_root(store._log))
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        assert everything(store, executor=pool) == stepwise
    assert len(stepwise["records"]) == store.head().seq and stepwise["findings"]


def test_many_small_appends_leave_few_files(store, monkeypatch):
    monkeypatch.setattr(segments, "_SMALL", 0)
    for number in range(1, 13):
        ask(store, f"desk-{number:02}", "risk")
        assert store.query("SELECT count(*) AS n FROM records") == [{"n": number}]
        assert len(parquet(store, "records")) <= 4


def rewrite(path):
    """Leave a sound Parquet file of the same time, with other values in it."""
    before = path.stat()
    duckdb.execute(
        f"COPY (SELECT * REPLACE ('z' AS tool) FROM '{path}') TO '{path}.new' "
        "(FORMAT parquet, COMPRESSION zstd)"
    )
    Path(f"{path}.new").replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def flip(path):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"alpha", b"alphA"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert duckdb.execute(f"SELECT tool FROM '{path}'").fetchall() == [("alphA",)]


def edit_manifest(path):
    manifest = path.with_name("manifest")
    manifest.write_bytes(manifest.read_bytes().partition(b'"segments"')[0] + b'"segments":[]}')


DAMAGE = {
    "flipped": flip,
    "rewritten": rewrite,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:50]),
    "missing": Path.unlink,
    "manifest edited": edit_manifest,
    "manifest emptied": lambda path: path.with_name("manifest").write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_reported_by_verify_and_mended_by_a_query(store, cli, damage):
    ask(store, "a", "alpha")
    assert tools(store) == ["alpha"]
    DAMAGE[damage](*parquet(store))
    assert "view calls is damaged" in cli("verify", "--deep", exits=1).stdout
    assert tools(store) == ["alpha"]
    with Store(store._log.target) as another:
        assert tools(another) == ["alpha"]
    assert check_cache(store._log) == []


def test_damage_to_a_large_view_is_seen_too(store, monkeypatch):
    monkeypatch.setattr(files, "_ALWAYS_CHECKED_BYTES", 0)
    ask(store, "a", "alpha")
    assert tools(store) == ["alpha"]
    flip(*parquet(store))
    assert tools(store) == ["alpha"]


def test_verify_sees_through_a_forged_checksum(store):
    ask(store, "a", "alpha")
    tools(store)
    [path] = parquet(store)
    rewrite(path)
    ViewFolder(views_root(store._log), "calls").write(store.head(), [segment_of(path, 1, 100)])
    ask(store, "b", "beta")
    [problem] = check_cache(store._log)
    assert "view calls differs from the log in the rows of a." in problem


def test_a_deleted_cache_is_made_again(store):
    ask(store, "a", "alpha")
    tools(store)
    shutil.rmtree(os.environ["TRACESTORE_CACHE"])
    assert tools(store) == ["alpha"] and parquet(store)


def test_a_cache_deleted_during_a_refresh(store):
    ask(store, "a", "alpha")
    ask(store, "b", "beta")
    root = views_root(store._log)
    found = store.query(TOOLS, progress=lambda *_: shutil.rmtree(root, ignore_errors=True))
    assert found == [{"tool": "alpha"}, {"tool": "beta"}]


@pytest.mark.parametrize("later", [["x"], ["x", "y"], ["x", "y", "z"]])
def test_a_new_store_at_the_same_path(tmp_path, later):
    for names in (["a", "b"], later):
        for path in tmp_path.iterdir():
            path.unlink()
        with Store(tmp_path / "reused.db") as store:
            for name in names:
                ask(store, name, name)
            assert check_cache(store._log) == []
            assert tools(store) == names


def test_other_rules_make_the_view_again(store, monkeypatch, replayed):
    ask(store, "a", "alpha")
    tools(store)
    monkeypatch.setattr(files, "RULES_VERSION", files.RULES_VERSION + 1)
    with Store(store._log.target) as another:
        assert tools(another) == ["alpha"]
    assert len(replayed) == 2


@pytest.mark.parametrize("name", ["a-file/cache", "it's tool=x/[odd] * {name}"])
def test_a_cache_that_is_unwritable_or_oddly_named(store, tmp_path, monkeypatch, name):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("TRACESTORE_CACHE", str(tmp_path / name))
    for names in (["a"], ["a", "b"]):
        ask(store, "desk", names[-1])
        assert tools(store) == names
    assert check_cache(store._log) == []
    assert bool(list(tmp_path.rglob("*.parquet"))) == ("odd" in name)


def test_an_open_connection_keeps_its_files_until_it_is_dropped(store):
    ask(store, "a", "alpha")
    relation = store.duckdb().sql(TOOLS)
    gc.collect()
    ask(store, "a", "beta")
    command = ["tracestore", "--db", store._log.target, "query", TOOLS, "--json"]
    assert len(json.loads(subprocess.check_output(command))) == 2
    assert relation.fetchall() == [("alpha",)] and len(parquet(store)) == 2
    del relation
    gc.collect()
    ask(store, "a", "gamma")
    assert len(tools(store)) == 3 and len(parquet(store)) == 1


def test_what_a_killed_process_left_is_swept_away(store):
    ask(store, "a", "alpha")
    tools(store)
    [old] = parquet(store)
    old.with_name("dead.pin").write_text(old.name)
    for name in ("dead.held", "half.parquet", "staged.jsonl"):
        old.with_name(name).write_text("left over")
    ask(store, "a", "beta")
    assert tools(store) == ["alpha", "beta"]
    left = sorted(path.suffix or path.name for path in old.parent.iterdir())
    assert left == [".held", ".parquet", ".pin", "lock", "manifest"]


def test_queries_and_appends_at_once(store):
    sql = (
        "SELECT (SELECT count(*) FROM records) AS records, count(*) AS calls, "
        "list(tool) AS tools FROM calls"
    )

    def work(number):
        with Store(store._log.target) as own:
            for turn in range(3):
                ask(own, f"desk-{turn}", name := f"{number}.{turn}")
                [row] = (own if number % 2 else store).query(sql)
                assert name in row["tools"] and row["records"] == row["calls"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(tools(store)) == 12 and check_cache(store._log) == []


FORKS = """
import os, sys, tracestore
store = tracestore.Store(sys.argv[1])
request = {"kind": "request", "agent": "a", "at": "2026-01-01T00:00:00Z", "decision_id": "d"}
store.append(request | {"id": "1", "tool": "first"})
connection = store.duckdb()
if not os.fork():
    sys.exit()
os.wait()
store.append(request | {"id": "2", "tool": "second"})
store.query("FROM calls")
print(connection.execute("SELECT tool FROM calls").fetchall())
"""


@pytest.mark.parametrize("target", ["forked.db", ":memory:"])
def test_a_forked_child_that_exits_leaves_its_parents_files(target, tmp_path):
    done = subprocess.run([sys.executable, "-c", FORKS, target], cwd=tmp_path, capture_output=True)
    assert done.stdout == b"[('first',)]\n", done.stderr.decode()


def test_a_file_that_a_notebook_copied_over_is_made_again(store):
    ask(store, "a", "risk")
    assert tools(store) == ["risk"]
    [path] = parquet(store)
    with store.duckdb() as connection:
        connection.execute("CREATE TABLE mine AS SELECT * REPLACE ('made up' AS tool) FROM calls")
        connection.execute(f"COPY mine TO '{path}' (USE_TMP_FILE false)")
    assert tools(store) == ["risk"]


def test_a_temporary_folder_that_was_cleaned_away_is_replaced_by_a_private_one(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    store = Store(":memory:")
    ask(store, "a", "risk")
    assert tools(store) == ["risk"]
    shutil.rmtree(*tmp_path.iterdir())
    assert tools(store) == ["risk"]
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o700]


def test_a_cache_deleted_just_after_its_refresh_is_done_without(store, monkeypatch):
    def deleted_first(*arguments):
        shutil.rmtree(views_root(store._log), ignore_errors=True)
        return open_views(*arguments)

    monkeypatch.setattr("tracestore.analytics.query.open_views", deleted_first)
    ask(store, "a", "risk")
    assert tools(store) == ["risk"]
    assert store.duckdb().execute(TOOLS).fetchall() == [("risk",)]


def test_writers_that_lost_their_lock_with_the_cache_keep_their_rows_apart(tmp_path):
    folder, engine = ViewFolder(tmp_path, "runs"), open_engine(None)
    writers = {agent: segments.SegmentWriter(engine, folder, []) for agent in ("one", "two")}
    for agent, writer in writers.items():
        writer.add([json.dumps({"agent": agent}).encode() + b"\n"])
    for agent, writer in writers.items():
        [segment] = writer.finish()
        assert engine.sql(f"SELECT agent FROM '{folder.path / segment.name}'").fetchall() == [
            (agent,)
        ]
