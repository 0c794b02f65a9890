"""Whether the server's pages slow down as an agent ages. In CPU time, with a warm cache."""

import resource
import sys
import time
from contextlib import ExitStack, contextmanager
from statistics import median

from tests.benchmarks.fleet import Fleet
from tests.benchmarks.measure import Figure
from tests.web.talks import browsing
from tracestore import Store
from tracestore.store import log_of

AGENT = "desk-0"
ROUNDS = 9


@contextmanager
def questions(store):
    """Yields, for each page, a function that fetches it, given the records just appended."""
    with browsing(log_of(store).name) as get:
        yield {
            "the index": lambda new: get("/"),
            "an agent's page": lambda new: get("/agent", agent=AGENT),
            "a conversation": lambda new: get("/conversation", agent=AGENT, id=new[-1]["id"]),
            "a record's page": lambda new: get("/record", agent=AGENT, id=new[-1]["id"]),
            "a state's page": lambda new: get("/state", agent=AGENT),
            "the report": lambda new: get("/report", agent=AGENT),
            "the page of stats": lambda new: get("/stats"),
        }


def run(work, scale):
    with ExitStack() as stack:
        sides = []
        for total in (28_000, 280_000):
            fleet, store = Fleet(1), stack.enter_context(Store(work / f"{total}.db"))
            for batch in fleet.batches(int(total * scale), 5000):
                store.append(batch)
            sides.append((fleet, store, stack.enter_context(questions(store))))
        times = {name: ([], []) for name in sides[0][2]}
        for _ in range(2 + ROUNDS):
            for name, both in times.items():
                for (fleet, store, asks), taken in zip(sides, both, strict=True):
                    store.append(new := list(fleet.records(100)))
                    start = time.process_time()
                    asks[name](new)
                    taken.append(time.process_time() - start)
    for name, both in times.items():
        young, old = (median(taken[2:]) for taken in both)
        detail = f"{1000 * old:.1f} ms against {1000 * young:.1f} ms, {both[1][0]:.1f} s at first"
        yield Figure(f"{name}, at ten times the age", old / young, at_most=1.5, detail=detail)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    yield Figure("peak memory", peak, "MB", at_most=500)
