"""`ingest` beside a bare sqlite3 loop, and its memory as the file grows."""

import sys

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process

_BARE_LOOP = """
import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript('''
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE records (seq INTEGER PRIMARY KEY, agent TEXT, id TEXT, ts TEXT, body TEXT);
    CREATE UNIQUE INDEX by_id ON records (agent, id);
    CREATE INDEX by_time ON records (agent, ts);
''')
for line in open(sys.argv[2]):
    record = json.loads(line)
    values = record["agent"], record["id"], record["at"], line
    db.execute("INSERT INTO records (agent, id, ts, body) VALUES (?, ?, ?, ?)", values)
db.commit()
db.close()
"""


def _ingest(store, trace):
    return process(TRACESTORE, "--db", store, "ingest", trace)


def _remove(work):
    for path in work.glob("trial.db*"):
        path.unlink()


def run(work, scale):
    store, total = work / "trial.db", int(200_000 * scale)
    trace = Fleet(100).write(work / "fleet.jsonl", total)
    bare, ours = [], []
    for _ in range(3):
        bare.append(process(sys.executable, "-c", _BARE_LOOP, store, trace).seconds)
        _remove(work)
        ours.append(_ingest(store, trace).seconds)
        _remove(work)
    detail = f"{min(ours):.2f} s against {min(bare):.2f} s for {total:,} records, best of 3"
    yield Figure("ingest, against a bare loop", min(ours) / min(bare), at_most=2.5, detail=detail)

    peaks = []
    for times in (1, 10):
        trace = Fleet(100 * times).write(trace, total // 2 * times)
        peaks.append(_ingest(store, trace).megabytes)
        _remove(work)
    detail = f"{peaks[1]:.0f} MB against {peaks[0]:.0f} MB, in the largest process"
    yield Figure(
        "ingest memory, at ten times the file", peaks[1] / peaks[0], at_most=1.5, detail=detail
    )
