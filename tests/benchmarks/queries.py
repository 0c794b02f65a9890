"""Queries over a million records: warm, after an append, and their peak memory.

`records` only takes in what is new. `calls` needs the rules, so it replays every agent that the
new records touch: it is measured with the whole fleet taking turns, and with one agent writing.
Taking turns, 1,000 records touch about 125 agents, so that ratio is at most the fleet's size / 125.
"""

import shutil
import sqlite3
from contextlib import closing
from statistics import median

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process, timed
from tracestore.cache.folder import cache_path
from tracestore.store import Store

AGENTS = 3500
AGGREGATES = {
    "records": "SELECT tool, count(*) AS n FROM records WHERE kind = 'request' GROUP BY tool",
    "calls": "SELECT tool, count(*) AS n FROM calls GROUP BY tool",
}
IN_SQLITE = (
    "SELECT json_extract(body, '$.tool'), count(*) FROM records WHERE kind = 'request' GROUP BY 1"
)
COMMANDS = {
    "an aggregate of records": ["query", AGGREGATES["records"]],
    "every record as JSON": ["query", "SELECT * FROM records", "--json"],
    "stats": ["stats"],
}


def loaded(path, agents, records):
    fleet = Fleet(max(int(agents), 1))
    trace = fleet.write(path.with_suffix(".jsonl"), int(records))
    process(TRACESTORE, "--db", path, "ingest", trace)
    trace.unlink()
    return fleet


def run(work, scale):
    small, large = work / "small.db", work / "large.db"
    loaded(small, AGENTS * scale / 10, 100_000 * scale)
    fleet = loaded(large, AGENTS * scale, 1_000_000 * scale)
    for name, command in COMMANDS.items():
        low, high = (cold_peak(path, command) for path in (small, large))
        detail = f"{low:.0f} MB, then {high:.0f} MB"
        yield Figure(
            f"memory of {name}, ten times the fleet", high / low, at_most=1.5, detail=detail
        )
        yield Figure(f"memory of {name}", high, "MB", at_most=500)
    with Store(large) as store:
        forget_cache(store)
        first = {view: timed(lambda sql=sql: store.query(sql)) for view, sql in AGGREGATES.items()}
        yield from warm(store, large)
        store.append(fleet.records(1000))
        yield from refreshed(store, first, "from agents in turn")
        store.append({**record, "agent": "newcomer"} for record in Fleet(1).records(1000))
        yield from refreshed(store, first, "from one agent")


def forget_cache(store):
    shutil.rmtree(cache_path(store._log), ignore_errors=True)


def cold_peak(path, command):
    with Store(path) as store:
        forget_cache(store)
    return process(TRACESTORE, "--db", path, *command).megabytes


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
