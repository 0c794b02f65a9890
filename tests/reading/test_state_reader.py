"""Reading states from the log, with and without checkpoints."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import Trace, at, write_lines
from tracestore import Store, TracestoreError
from tracestore.cache import checkpoints
from tracestore.log.log import Log
from tracestore.replay.values.patches import PatchFailed, apply_patch


def counter(length, step=1):
    trace = Trace().snapshot(0, {"n": 0})
    for version in range(1, length + 1):
        trace.set(version, "/n", version * step)
    return trace.data


def cache_file():
    [path] = Path(os.environ["TRACESTORE_CACHE"]).glob("*/checkpoints.db")
    return path


@pytest.fixture
def warm(tmp_path):
    with Store(tmp_path / "traces.db") as store:
        store.append(counter(300))
        assert store.state("desk-1").state == {"n": 300}
        store.close()
        yield store


def from_the_start(records, version):
    record = records.get(version)
    if record is None or "snapshot" in record:
        return record and record["snapshot"]
    base = from_the_start(records, record.get("base_version", version - 1))
    try:
        return None if base is None else apply_patch(base, record["patch"])
    except PatchFailed:
        return None


@given(st.randoms(use_true_random=True))
def test_a_checkpointed_read_equals_a_replay_from_the_start(tmp_path, rng):
    trace = Trace().snapshot(0, {"list": []})
    for version in range(1, 120):
        luck = rng.random()
        if luck < 0.02:
            trace.snapshot(version, {"list": [], "from": version})
        elif luck < 0.03:
            trace.set(version, "/no/where", 1)
        elif luck < 0.08:
            trace.set(version, "/branch", version, base_version=rng.randrange(version))
        elif luck > 0.085:
            trace.set(version, rng.choice(["/a", "/b", "/list/-"]), version)
    if rng.random() < 0.5:
        rng.shuffle(trace.data)
    with Store(tmp_path / f"{uuid4()}.db") as store:
        store.append(trace.data)
        for _ in range(40):
            version, known_at = rng.randrange(120), rng.choice([None, rng.randrange(1, 120)])
            known = {record["version"]: record for record in trace.data[:known_at]}
            if (expected := from_the_start(known, version)) is None:
                with pytest.raises(TracestoreError):
                    store.state("desk-1", version, known_at=known_at)
            else:
                assert store.state("desk-1", version, known_at=known_at).state == expected


def test_a_warm_read_fetches_few_records(warm, monkeypatch):
    fetched, states_down = [], Log.states_down

    def counting(*args, **kwargs):
        entries = states_down(*args, **kwargs)
        fetched.extend(entries)
        return entries

    monkeypatch.setattr(Log, "states_down", counting)
    assert warm.state("desk-1", 255).state == {"n": 255}
    assert not fetched
    warm.append(counter(305))
    assert warm.state("desk-1").state == {"n": 305}
    assert 5 <= len(fetched) <= 20


def test_checkpoints_of_an_earlier_store_at_the_same_path_are_not_used(warm, tmp_path):
    (tmp_path / "traces.db").unlink()
    with Store(tmp_path / "traces.db") as other:
        other.append(counter(300, step=2))
        assert [other.state("desk-1", n).state["n"] for n in (256, 300)] == [512, 600]


@pytest.mark.parametrize(
    "edit",
    [
        "state = CAST('{\"n\":-1}' AS BLOB)",
        "state = 5",
        "seq = 1",
        "sequel = CAST(replace(sequel, '25', '52') AS BLOB)",
    ],
)
def test_a_damaged_checkpoint_is_not_used(warm, edit):
    with closing(sqlite3.connect(cache_file())) as cache, cache:
        assert cache.execute(f"UPDATE checkpoints SET {edit}").rowcount
    assert warm.state("desk-1", 256).state == {"n": 256}


def test_a_cache_that_is_garbage_or_unwritable_changes_no_answer(warm, tmp_path, monkeypatch):
    cache_file().write_bytes(b"garbage" * 1000)
    assert warm.state("desk-1", 256).state == {"n": 256}
    monkeypatch.setenv("TRACESTORE_CACHE", str(tmp_path / "traces.db" / "below a file"))
    with Store(tmp_path / "traces.db") as store:
        assert store.state("desk-1", 256).state == {"n": 256}


def test_deep_verification_finds_a_forged_checkpoint(warm):
    assert warm.verify(deep=True).ok
    forged = checkpoints.Checkpoints(warm._log)
    forged.keep([checkpoints.Checkpoint("desk-1", 65, 66, b'{"n":-1}')])
    forged.close()
    assert warm.verify(deep=True).problems == [
        "The cached state of desk-1 at version 65 is not the log's."
    ]


def test_the_state_at_a_time_is_the_highest_version_not_after_it(target):
    with Store(target) as store:
        store.append(Trace().snapshot(1, t=10).set(2, "/a", 1, t=30).set(3, "/a", 2, t=20).data)
        found = [store.state("desk-1", at=at(second)).version for second in (10, 19, 20, 30)]
        assert found == [1, 1, 3, 3]
        assert store.state("desk-1", at=at(30), known_at=2).version == 2


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["state", "desk1"], "desk-1"),
        (["state", "idle"], "has no state records"),
        (["state", "desk-1", "--version", 3], "run from 1 to 5, and the nearest below is 2"),
        (["state", "desk-1", "--version", 10**30], "run from 1 to 5"),
        (["state", "desk-1"], "version 5 of desk-1: version 4 is a patch to version 3"),
        (["state", "desk-1", "--version", 2, "--known-at", 1], "no version 2 up to position 1"),
        (["state", "desk-1", "--at", at(0)], f"first version, 1, is from {at(1)}"),
        (["state", "desk-1", "--at", "2026-05-04 10:00"], "--at has no time zone"),
        (["state", "desk-1", "--at", at(1), "--version", 1], "not both"),
        (["diff", "desk-1", 1, 4], "version 4 is a patch to version 3"),
        (["admit", "idle", "q1"], "no response q1"),
        (["--db", "other.db", "state", "desk-1"], "traces.db"),
    ],
)
def test_what_is_missing_gets_a_message_that_says_what_exists(cli, args, message):
    gapped = Trace().snapshot(1).set(2, "/a", 1).set(4, "/a", 2).set(5, "/a", 3)
    cli("ingest", write_lines("in.jsonl", gapped.data + Trace("idle").ask().data))
    result = cli(*args, exits=2)
    assert message in result.stderr
    assert not result.stdout
    assert not Path("other.db").exists()


def test_state_and_diff_print_exact_json(cli):
    trace = Trace().snapshot(1, {"big": 10**24}).set(2, "/empty", None)
    cli("ingest", write_lines("in.jsonl", trace.data))
    local = ["--at", "2026-05-04 11:30:01", "--timezone", "europe/paris"]
    printed = cli("state", "desk-1", *local, "--json").stdout
    assert printed == '{"version":1,"state":{"big":1000000000000000000000000}}\n'
    changes = json.loads(cli("diff", "desk-1", 1, 2, "--json").stdout)
    assert changes == [{"path": "/empty", "after": None}]
