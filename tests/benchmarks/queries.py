"""Queries over a million records: warm, and after an append.

`records` only takes in what is new. `calls` needs the rules, so it replays every agent that the
new records touch: it is measured with the whole fleet taking turns, and with one agent writing.
Taking turns, 1,000 records touch about 125 agents, so that ratio is at most the fleet's size / 125.
"""

import sqlite3
from contextlib import closing
from statistics import median

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process, timed
from tracestore.store import Store

AGENTS = 3500
AGGREGATES = {
    "records": "SELECT tool, count(*) AS n FROM records WHERE kind = 'request' GROUP BY tool",
    "calls": "SELECT tool, count(*) AS n FROM calls GROUP BY tool",
}
IN_SQLITE = (
    "SELECT json_extract(body, '$.tool'), count(*) FROM records WHERE kind = 'request' GROUP BY 1"
)


def loaded(path, agents, records):
    fleet = Fleet(max(int(agents), 1))
    trace = fleet.write(path.with_suffix(".jsonl"), int(records))
    process(TRACESTORE, "--db", path, "ingest", trace)
    trace.unlink()
    return fleet


def run(work, scale):
    large = work / "large.db"
    fleet = loaded(large, AGENTS * scale, 1_000_000 * scale)
    with Store(large) as store:
        first = {view: timed(lambda sql=sql: store.query(sql)) for view, sql in AGGREGATES.items()}
        yield from warm(store, large)
        store.append(fleet.records(1000))
        yield from refreshed(store, first, "from agents in turn")
        store.append({**record, "agent": "newcomer"} for record in Fleet(1).records(1000))
        yield from refreshed(store, first, "from one agent")


def warm(store, path):
    with closing(sqlite3.connect(path)) as peer:
        expected = dict(peer.execute(IN_SQLITE))
        theirs = median(timed(lambda: peer.execute(IN_SQLITE).fetchall()) for _ in range(3))
    for view, sql in AGGREGATES.items():
        assert {row["tool"]: row["n"] for row in store.query(sql)} == expected
        ours = median(timed(lambda sql=sql: store.query(sql)) for _ in range(21))
        yield Figure(
            f"calls by tool from `{view}`, warm, against json_extract",
            theirs / ours,
            at_least=100,
            detail=f"{ours * 1000:.1f} ms against {theirs * 1000:.0f} ms",
        )


def refreshed(store, first, source):
    for view, sql in AGGREGATES.items():
        took = timed(lambda sql=sql: store.query(sql))
        yield Figure(
            f"first query of `{view}` of all, against that after 1,000 records {source}",
            first[view] / took,
            at_least=20,
            detail=f"{first[view]:.1f} s against {took * 1000:.0f} ms",
        )
