"""Ten million records from 700 agents, end to end: a fifth of a fleet of 50 million."""

import json

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process
from tests.benchmarks.memory import QUERY


def gigabytes(paths):
    return sum(path.stat().st_size for path in paths if path.is_file()) / 1e9


def run(work, scale):
    fleet, db = Fleet(max(2, int(700 * scale))), work / "fleet.db"
    lines = fleet.write(work / "fleet.jsonl", int(10_000_000 * scale))

    def step(name, *args, **options):
        usage = process(TRACESTORE, "--db", db, *args, **options)
        return Figure(name, usage.seconds, "s", detail=f"{usage.megabytes:.0f} MB")

    yield step("ingest", "ingest", lines)
    yield Figure("store", gigabytes([db]), "GB", detail=f"from {gigabytes([lines]):.2f} GB")
    lines.unlink()
    yield step("verify", "verify")
    with open(work / "audit.json", "wb") as out:
        yield step("audit", "audit", "--json", exits=(1,), stdout=out)
    findings = json.loads((work / "audit.json").read_bytes())["findings"]
    found = {(one["agent"], one["record_id"]) for one in findings if one["severity"] == "error"}
    planted = set(fleet.planted)
    yield Figure("incidents missed", len(planted - found), f"of {len(planted):,}", at_most=0)
    yield Figure("errors on other records", len(found - planted), "", at_most=0)
    yield step("fixture extract", "fixture", "extract", "--out", work / "fixtures")
    yield step("first query", "query", QUERY)
    yield step("the same query again", "query", QUERY)
    yield Figure("cache", gigabytes((work / "cache").rglob("*")), "GB")
    yield step("why, for one agent", "why", "desk-1", "/portfolio/S00")
