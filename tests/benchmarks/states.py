"""The state at a random version, beside eventsourcing with snapshots and LangGraph's checkpointer.

Each version changes one value of a state of about 2 KB. Every store is read once before the clock
starts, and every answer is checked.
"""

import random
import sqlite3
import time
from copy import deepcopy
from statistics import median

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.benchmarks.measure import Figure, timed
from tests.support import at
from tracestore import Store

SYMBOLS = [f"S{number:03}" for number in range(60)]
FIRST = {
    "portfolio": dict.fromkeys(SYMBOLS, 0),
    "market": dict.fromkeys(SYMBOLS, "100.0000"),
    "mandate": {"version": 1, "limits": [{"path": "/portfolio/*", "max": 10**9}]},
}
SNAPSHOT_EVERY = 100
READS, ROUNDS = 400, 5


def symbol(version):
    return SYMBOLS[version % len(SYMBOLS)]


def ours(path, versions):
    """Patches alone after the first snapshot, which is the hardest case for us."""

    def record(version):
        patch = [{"op": "replace", "path": f"/portfolio/{symbol(version)}", "value": version}]
        body = {"patch": patch} if version else {"snapshot": FIRST}
        head = {"kind": "state", "agent": "desk", "id": f"s{version:08}", "at": at(version)}
        return {**head, "version": version, **body}

    store = Store(path)
    for start in range(0, versions, 10_000):
        store.append(map(record, range(start, min(start + 10_000, versions))))
    store.close()
    return store


class Desk(Aggregate):
    def __init__(self, state):
        self.state = deepcopy(state)

    @event("Moved")
    def move(self, symbol, units):
        self.state["portfolio"][symbol] = units


def eventsourcing(path, versions):
    env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
    app, desk = Application(env={**env, "IS_SNAPSHOTTING_ENABLED": "y"}), Desk(FIRST)
    for version in range(1, versions):
        desk.move(symbol(version), version)
        if version % SNAPSHOT_EVERY == 0:
            app.save(desk)
            app.take_snapshot(desk.id)
    app.save(desk)
    return lambda version: app.repository.get(desk.id, version=version + 1).state


def langgraph(path, versions):
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.execute("PRAGMA synchronous = OFF")  # Only its reads are timed.
    saver, state, ids = SqliteSaver(connection), deepcopy(FIRST), []
    thread = {"thread_id": "desk", "checkpoint_ns": ""}
    for version in range(versions):
        state["portfolio"][symbol(version)] = version
        checkpoint = empty_checkpoint() | {"channel_values": state}
        saver.put({"configurable": thread}, checkpoint, {}, {})
        ids.append(checkpoint["id"])
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def read(version):
        return saver.get({"configurable": thread | {"checkpoint_id": ids[version]}})[
            "channel_values"
        ]

    return read


def milliseconds(readers):
    """The mean time of a read, in the median round, for each (read, versions)."""
    rng, rounds = random.Random(1), {name: [] for name in readers}
    for _ in range(ROUNDS):
        for name, (read, versions) in readers.items():
            wanted = [rng.randrange(versions) for _ in range(READS)]
            start = time.perf_counter()
            found = [read(version)["portfolio"][symbol(version)] for version in wanted]
            rounds[name].append((time.perf_counter() - start) / READS * 1000)
            assert found == wanted, name
    return {name: median(times) for name, times in rounds.items()}


def run(work, scale):
    versions = int(100_000 * scale)
    store = ours(work / "ours.db", versions)
    cold = timed(lambda: store.state("desk"))
    yield Figure("first read, which makes the checkpoints", cold, "s")
    store.close()
    files = [work / "ours.db", *(work / "cache").rglob("*.db*")]
    size = sum(file.stat().st_size for file in files)
    longer = ours(work / "longer.db", versions * 10)
    longer.state("desk")
    took = milliseconds(
        {
            "ours": (lambda version: store.state("desk", version).state, versions),
            "by time": (lambda version: store.state("desk", at=at(version)).state, versions),
            "longer": (lambda version: longer.state("desk", version).state, versions * 10),
            "longer by time": (lambda n: longer.state("desk", at=at(n)).state, versions * 10),
            "eventsourcing": (eventsourcing(work / "events.db", versions), versions),
            "LangGraph": (langgraph(work / "graph.db", versions), versions),
        }
    )
    for peer, target in [("eventsourcing", 5), ("LangGraph", 1)]:
        detail = f"{took['ours']:.3f} ms against {took[peer]:.3f} ms"
        yield Figure(
            f"faster than {peer}", took[peer] / took["ours"], at_least=target, detail=detail
        )
    theirs = (work / "graph.db").stat().st_size
    detail = f"{size / 1e6:.0f} MB with the cache, against {theirs / 1e6:.0f} MB"
    yield Figure("bytes, against LangGraph", size / theirs, at_most=0.33, detail=detail)
    yield Figure("ten times the history", took["longer"] / took["ours"], at_most=1.5)
    detail = f"{took['longer by time']:.3f} ms against {took['by time']:.3f} ms"
    ratio = took["longer by time"] / took["by time"]
    yield Figure("the same, for the state at a time", ratio, at_most=1.5, detail=detail)
