"""`audit` and `verify` of 200,000 records, each beside the least that could be done."""

import sys

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process
from tracestore import Store

RECORDS = 200_000

BARE_READ = """
import hashlib, json, sqlite3, sys
for (body,) in sqlite3.connect(sys.argv[1]).execute("SELECT body FROM records"):
    {}
"""


def best(command, *, exits=(0,)):
    """The quickest of three runs, each with an empty cache."""
    runs = []
    for _ in range(3):
        Store.clear_cache()
        runs.append(process(*command, exits=exits))
    return min(runs, key=lambda run: run.seconds)


def ratio(name, ours, bare, target):
    detail = f"{ours.seconds:.2f} s against {bare.seconds:.2f} s; {ours.megabytes:.0f} MB"
    return Figure(name, ours.seconds / bare.seconds, at_most=target, detail=detail)


def run(work, scale):
    total, db = int(RECORDS * scale), work / "fleet.db"
    lines = Fleet(100).write(work / "fleet.jsonl", total)
    yield Figure("record size", lines.stat().st_size / total, "bytes")
    process(TRACESTORE, "--db", db, "ingest", lines)
    yield Figure("stored size", db.stat().st_size / total, "bytes a record")

    def audit(store, *flags):
        return best([TRACESTORE, "--db", store, "audit", "--json", *flags], exits=(0, 1))

    parse = best([sys.executable, "-c", BARE_READ.format("json.loads(body)"), db])
    yield ratio("audit, every core", audit(db), parse, 5)
    yield ratio("audit, one core", audit(db, "--jobs", 1), parse, 5)
    alone = {}
    for share in (4, 1):
        store = work / f"alone-{share}.db"
        process(TRACESTORE, "--db", store, "ingest", Fleet(1).write(lines, total // share))
        alone[share] = audit(store)
    yield ratio("audit, one agent", alone[1], parse, 5)
    yield ratio("audit, one agent, against a quarter of its records", alone[1], alone[4], 4.4)
    grown = (alone[1].megabytes - alone[4].megabytes) * 2**20 / (total - total // 4)
    yield Figure("memory of one agent's audit", grown, "bytes a record", at_most=500)

    hashing = BARE_READ.format("hashlib.sha256(body.encode()).digest()")
    digest = best([sys.executable, "-c", hashing, db])
    yield ratio("verify", best([TRACESTORE, "--db", db, "verify"]), digest, 4)
