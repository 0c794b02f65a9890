"""`erase` beside `ingest` of the same records, its memory as the store grows, and what it frees."""

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process


def _ingested(work, name, total):
    trace = Fleet(max(total // 1000, 1)).write(work / "fleet.jsonl", total)
    used = process(TRACESTORE, "--db", work / name, "ingest", trace)
    trace.unlink()
    return work / name, used


def _erased(store, *choice):
    """What it took, and the size of the new store."""
    new = store.with_name("new.db")
    used = process(TRACESTORE, "--db", store, "erase", "--into", new, "--reason", "why", *choice)
    size = new.stat().st_size
    new.unlink()
    return used, size


def run(work, scale):
    total = int(1_000_000 * scale)
    store, ingest = _ingested(work, "large.db", total)
    (work / "key").write_text(next(Fleet(1).records(1))["meta"]["trace"])
    retention = ("--before", "2100-01-01")
    results = {}
    for name, choice in (
        ("one leaked key", ("--containing-file", work / "key")),
        ("everything", (*retention, "--include-incidents")),
        ("all but incidents", retention),
    ):
        used, _ = results[name] = _erased(store, *choice)
        detail = f"{used.seconds:.1f} s against {ingest.seconds:.1f} s for {total:,} records"
        ratio = used.seconds / ingest.seconds
        yield Figure(f"erase {name}, against ingest", ratio, at_most=1, detail=detail)

    (used, size), before = results["all but incidents"], store.stat().st_size
    detail = f"from {before / 1e6:,.0f} MB to {size / 1e6:,.0f} MB"
    yield Figure("space freed", 100 * (1 - size / before), "%", detail=detail)
    small, _ = _erased(_ingested(work, "small.db", total // 5)[0], *retention)
    detail = f"{used.megabytes:.0f} MB against {small.megabytes:.0f} MB, in the largest process"
    ratio = used.megabytes / small.megabytes
    yield Figure("erase memory, at five times the store", ratio, at_most=1.5, detail=detail)
