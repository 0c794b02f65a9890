"""Durable appends through `Store.append`, beside eventsourcing and LangGraph's checkpointer.

All three get the same records as dicts, and commit to SQLite in WAL mode with synchronous FULL.
They take turns in short rounds, so that a disk's moods touch each alike.
"""

import sqlite3
from collections import defaultdict
from contextlib import closing
from statistics import median

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import Figure, timed
from tracestore.store import Store

AGENTS = 100
ROUNDS = 10


class Desk(Aggregate):
    @event("Recorded")
    def record(self, data):
        pass


def eventsourcing(path):
    """An aggregate for each agent, an event for each record, and one `save` for each batch."""
    app = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": path})
    desks = defaultdict(Desk)

    def append(batch):
        for record in batch:
            desks[record["agent"]].record(record)
        app.save(*(desks[agent] for agent in {record["agent"] for record in batch}))

    return append


def langgraph(path):
    """A checkpoint for each record. It has no call for a batch, so each is its own commit."""
    saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))

    def append(batch):
        for record in batch:
            checkpoint = empty_checkpoint() | {"channel_values": {"record": record}}
            config = {"configurable": {"thread_id": record["agent"], "checkpoint_ns": ""}}
            saver.put(config, checkpoint, {}, {})

    return append


def rates(contenders, total, size):
    """Records a second for each of `contenders`, which maps a name to (append, its fleet)."""
    seen = defaultdict(list)
    for append, fleet in contenders.values():
        append(list(fleet.records(AGENTS * 9)))
    for _ in range(ROUNDS):
        for name, (append, fleet) in contenders.items():
            batches = list(fleet.batches(total // ROUNDS, size))
            seconds = timed(lambda: list(map(append, batches)))  # noqa: B023
            seen[name].append(sum(map(len, batches)) / seconds)
    return {name: median(rounds) for name, rounds in seen.items()}


def beside_peers(work, name, total, size, at_least):
    with Store(work / f"ours-{size}.db") as store:
        appends = {
            "tracestore": store.append,
            "eventsourcing": eventsourcing(str(work / f"events-{size}.db")),
            "LangGraph": langgraph(work / f"graph-{size}.db"),
        }
        found = rates({who: (each, Fleet(AGENTS)) for who, each in appends.items()}, total, size)
    return Figure(
        f"{name}, against the faster peer",
        found["tracestore"] / max(found["eventsourcing"], found["LangGraph"]),
        at_least=at_least,
        detail=", ".join(f"{who} {rate:,.0f}/s" for who, rate in found.items()),
    )


def run(work, scale):
    with closing(sqlite3.connect(work / "defaults.db")) as peer:
        peer.execute("PRAGMA journal_mode = WAL")
        assert peer.execute("PRAGMA synchronous").fetchone() == (2,), "the peers would not sync"
    total, held = int(30_000 * scale), int(1_000_000 * scale)
    yield beside_peers(work, "appends in batches of 100", total, 100, 1.5)
    yield beside_peers(work, "single appends", total // 5, 1, 1)
    with Store(work / "full.db") as full, Store(work / "empty.db") as empty:
        fleet = Fleet(AGENTS)
        for batch in fleet.batches(held, 5000):
            full.append(batch)
        stores = {"full": (full.append, fleet), "empty": (empty.append, Fleet(AGENTS))}
        found = rates(stores, total, 100)
    yield Figure(
        f"appends at {held:,} records, against an empty store",
        found["full"] / found["empty"],
        at_least=0.7,
        detail=f"{found['full']:,.0f}/s against {found['empty']:,.0f}/s",
    )
