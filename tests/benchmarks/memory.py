"""Peak memory with 100,000 records, and with a million from ten times the agents."""

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process

QUERY = "SELECT tool, count(*), avg(latency_ms) FROM calls GROUP BY tool"


def peaks(work, agents, total):
    lines = Fleet(agents).write(work / "fleet.jsonl", total)
    commands = [["ingest", lines], ["export"], ["verify"], ["audit", "--json"], ["query", QUERY]]
    return {
        args[0]: process(TRACESTORE, "--db", work / f"{total}.db", *args, exits=(0, 1)).megabytes
        for args in commands
    }


def run(work, scale):
    small = peaks(work, max(2, int(50 * scale)), int(100_000 * scale))
    large = peaks(work, max(20, int(500 * scale)), int(1_000_000 * scale))
    for name, peak in large.items():
        yield Figure(f"{name}, growth", peak / small[name], at_most=1.5)
        yield Figure(f"{name}, peak", peak, "MB", at_most=500, detail=f"from {small[name]:.0f} MB")
