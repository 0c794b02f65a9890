"""The cost of a record in awkward fleets, beside its cost in the usual one."""

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure, process

SHAPES = {
    "100 agents": lambda: Fleet(100),
    "one agent with a 1 MB state": lambda: Fleet(1, ballast=40_000),
    "ten ticks for each decision": lambda: Fleet(100, ticks=10),
    "one agent that leaves every decision open": lambda: Fleet(1, commits=False),
    "3,500 agents": lambda: Fleet(3500),
}


def run(work, scale):
    total = int(100_000 * scale)
    for number, (name, fleet) in enumerate(SHAPES.items()):
        command = TRACESTORE, "--db", work / f"{number}.db"
        ingest = process(*command, "ingest", fleet().write(work / "fleet.jsonl", total))
        audit = process(*command, "audit", "--json", "--jobs", 1, exits=(0, 1))
        detail = f"{audit.megabytes:.0f} MB; ingest {ingest.seconds:.1f} s"
        yield Figure(f"audit on one core, {name}", audit.seconds, "s", detail=detail)
