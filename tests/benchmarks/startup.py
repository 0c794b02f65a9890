"""How long the command takes to start, beside importing the libraries that it cannot do without."""

import sys
from statistics import median

from tests.benchmarks.measure import TRACESTORE, Figure, process
from tests.support import SAMPLES


def run(work, scale):
    db = work / "traces.db"
    process(TRACESTORE, "--db", db, "ingest", SAMPLES / "late_answer.jsonl")
    for name, args, imports in [
        ("--help", ["--help"], "click"),
        ("state", ["--db", db, "state", "desk-7"], "sqlalchemy, pydantic"),
    ]:
        pairs = [
            (process(TRACESTORE, *args), process(sys.executable, "-c", f"import {imports}"))
            for _ in range(max(3, int(15 * scale)))
        ]
        ours, bare = (median(pair[side].seconds for pair in pairs) for side in (0, 1))
        detail = f"{ours * 1000:.0f} ms against {bare * 1000:.0f} ms"
        yield Figure(name, ours / bare, at_most=2, detail=detail)
