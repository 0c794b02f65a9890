"""The planning lab: valuing ten tools, and playing many episodes in flat memory."""

import time
from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks.measure import TRACESTORE, Figure, process
from tests.planning.scenarios import limited, ten_tools
from tracestore import Lab
from tracestore.replay.values.codec import dumps, exact


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def run(work: Path, scale: float) -> Iterator[Figure]:
    lab = Lab(ten_tools())
    yield Figure("ten tools, 1,024 options", cpu_seconds(lab.options), "s of CPU", at_most=1)
    yield Figure("their tipping points", cpu_seconds(lab.tipping_points), "s of CPU")

    scenario, episodes = work / "scenario.json", max(int(10_000 * scale), 10)
    scenario.write_text(dumps(exact(limited())))

    def play(count, *options):
        return process(TRACESTORE, "plan", "run", scenario, "--episodes", count, *options)

    few, many = play(episodes), play(10 * episodes)
    yield Figure(f"{episodes:,} episodes of each of four policies", few.seconds, "s", at_most=10)
    detail = f"{few.megabytes:.0f} MB, then {many.megabytes:.0f} MB"
    growth = many.megabytes / few.megabytes
    yield Figure("memory for ten times the episodes", growth, at_most=1.1, detail=detail)

    few, many = (
        play(count, "--policy", "best-value", "--record", work / f"lab-{count}.db")
        for count in (episodes, 4 * episodes)
    )
    yield Figure(f"{episodes:,} episodes of each of two policies, recorded", few.seconds, "s")
    detail = f"{few.megabytes:.0f} MB, then {many.megabytes:.0f} MB"
    yield Figure("memory for four times as many", many.megabytes / few.megabytes, detail=detail)
