"""Eight processes that append at once, beside one, and beside a long ingest."""

import multiprocessing
import subprocess
import time
from statistics import mean

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import TRACESTORE, Figure
from tests.databases import running_server, server_programs
from tracestore.store import Store

WRITERS = 8
ROUNDS = 3


def _write(target, agent, total, size, start, results):
    records = [record | {"agent": agent} for record in Fleet(1).records(total + 20)]
    spans = []
    with Store(target) as store:
        store.append(records[:20])
        start.wait()
        for first in range(20, 20 + total, size):
            began = time.monotonic()
            store.append(records[first : first + size])
            spans.append((began, time.monotonic()))
    results.put(spans)


def _spans(target, label, writers, total, size):
    """When each append began and ended, for `writers` processes that start together."""
    context = multiprocessing.get_context("spawn")
    start, results = context.Barrier(writers), context.Queue()
    jobs = [
        (target, f"{label}-{n}", total // writers, size, start, results) for n in range(writers)
    ]
    processes = [context.Process(target=_write, args=job) for job in jobs]
    for process in processes:
        process.start()
    spans = [span for _ in processes for span in results.get(timeout=600)]
    for process in processes:
        process.join()
    return spans


def _rate(rounds):
    seconds = sum(max(end for _, end in spans) - min(spans)[0] for spans in rounds)
    return sum(map(len, rounds)) / seconds


def _together(name, target, total, size=1):
    alone, together = [], []
    for turn in range(ROUNDS):
        alone.append(_spans(target, f"alone-{size}-{turn}", 1, total, size))
        together.append(_spans(target, f"together-{size}-{turn}", WRITERS, total, size))
    yield Figure(
        f"{name}: {WRITERS} writers of {size} at a time, against one",
        _rate(together) / _rate(alone),
        at_least=0.8,
        detail=f"{_rate(together):,.0f}/s against {_rate(alone):,.0f}/s",
    )
    waits = [end - began for spans in together for began, end in spans]
    yield Figure(
        f"{name}: the slowest append, against the mean",
        max(waits) / mean(waits),
        at_most=50 if name == "SQLite" else None,
        detail=f"{max(waits) * 1000:.1f} ms against {mean(waits) * 1000:.2f} ms",
    )


def _stall(name, target, trace):
    slowest, live = 0, Fleet(1).records(10**9)
    command = [TRACESTORE, "--db", target, "ingest", trace]
    with Store(target) as store, subprocess.Popen(command, stdout=subprocess.DEVNULL) as ingest:
        store.append([next(live) | {"agent": "live"}])
        while ingest.poll() is None:
            record, began = next(live) | {"agent": "live"}, time.monotonic()
            store.append([record])
            slowest = max(slowest, time.monotonic() - began)
            time.sleep(0.01)
    assert ingest.returncode == 0
    return Figure(f"{name}: the slowest live append during an ingest", slowest * 1000, "ms")


def run(work, scale):
    total = int(4000 * scale)
    trace = Fleet(100).write(work / "fleet.jsonl", int(200_000 * scale))
    yield from _together("SQLite", str(work / "store.db"), total)
    yield from _together("SQLite", str(work / "batches.db"), total * 4, 100)
    yield _stall("SQLite", str(work / "store.db"), trace)
    if server_programs():
        with running_server() as server:
            url = server.new_database()
            yield from _together("PostgreSQL", url, total)
            yield _stall("PostgreSQL", url, trace)
