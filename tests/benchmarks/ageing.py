"""Whether answers slow down as an agent ages, a fleet idles or a state grows. In CPU time.

A machine's speed drifts, so the two sides of a ratio take turns, and the figure is the median of
the rounds. Each of the three parts has a process of its own, whose peak memory is given.
"""

import pickle
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median

from tests.benchmarks.fleet import START, Fleet
from tests.benchmarks.measure import Figure, process
from tracestore import Store

AGENT = "desk-0"
QUESTIONS = {
    "show": lambda store, new: store.show(AGENT, new[-1]["id"]),
    "timeline --since": lambda store, new: list(store.timeline(AGENT, since=new[0]["at"])),
    "why --since": lambda store, new: store.why(AGENT, "/portfolio", since=new[0]["at"]),
    "audit --since": lambda store, new: store.audit(since=new[0]["at"]),
    "a query of findings": lambda store, new: store.query("SELECT count(*) FROM findings"),
}
SHAPES = ["a growing map", "a growing list", "a wide portfolio", "a wide, valued portfolio"]


def cpu(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def filled(path, fleet, total):
    store = Store(path)
    for batch in fleet.batches(total, 5000):
        store.append(batch)
    return store


def ratio(name, rounds, **target):
    """`rounds` has the two times of each round, and the figure is the second over the first."""
    first, second = (1000 * median(times) for times in zip(*rounds, strict=True))
    detail = f"{second:,.1f} ms against {first:,.1f} ms"
    return Figure(name, median(two / one for one, two in rounds), detail=detail, **target)


def old_agent(work, scale):
    """Before each question, both agents get the same 100 records, but for their ids and times."""
    with ExitStack() as stack:
        sides = []
        for total in (28_000, 280_000):
            fleet = Fleet(1)
            store = stack.enter_context(filled(work / f"{total}.db", fleet, int(total * scale)))
            asks = {name: partial(ask, store) for name, ask in QUESTIONS.items()}
            fleet.reseed(2)
            sides.append((fleet, store, asks))

        def once(name, fleet, store, asks):
            store.append(new := list(fleet.records(100)))
            return cpu(asks[name], new)

        for name in sides[0][2]:
            _warming, *rounds = ([once(name, *side) for side in sides] for _ in range(10))
            yield ratio(f"{name}, at ten times the age", rounds, at_most=1.5)


def idle_fleet(work, scale):
    """Agents of 1,000 records each. Then, in each round, one in 100 of them writes 100 more."""
    total = int(1_000_000 * scale)
    fleet = Fleet(agents := max(total // 1000, 100))
    with filled(work / "fleet.db", fleet, total) as store:
        first, rounds = cpu(store.audit), []
        for round in range(5):
            for agent in range(round, agents, 100):
                store.append(one for _ in range(13) for one in fleet.next_turn(agent))
            rounds.append((cpu(store.audit), first))
    yield ratio("a first audit, against one of an idle fleet", rounds, at_least=20)


def growing(shape, decisions):
    """Three records for each decision: a commit, its fill, and the state that books it."""
    width = decisions if "wide" in shape else 1
    limits = [{"path": "/portfolio/*", "max": 10**9}]
    held = {f"S{number}": 0 for number in range(width)}
    state = {"portfolio": dict(held), "seen": [], "mandate": {"limits": limits}}
    if "valued" in shape:
        state["prices"] = dict.fromkeys(held, "1.25")
        limits.append({**limits[0], "price": "/prices/*", "total": "gross"})
    yield {"kind": "run", "id": "run", "ledger": [{"path": "/portfolio/*"}], "orders": True}
    yield {"kind": "state", "id": "s0", "version": 0, "snapshot": state}
    for n in range(1, decisions + 1):
        symbol = f"S{n if shape == 'a growing map' else n % width}"
        pointer, held[symbol] = f"/portfolio/{symbol}", held.get(symbol, 0) + 1
        yield {
            "kind": "decision",
            "id": f"c{n}",
            "action": {"type": "buy", "effects": {pointer: 1}},
        }
        yield {"kind": "outcome", "id": f"x{n}", "commit_id": f"c{n}", "status": "executed"}
        patch = [{"op": "add", "path": pointer, "value": held[symbol]}]
        if shape == "a growing list":
            patch.append({"op": "add", "path": "/seen/-", "value": f"c{n}"})
        yield {
            "kind": "state",
            "id": f"s{n}",
            "version": n,
            "patch": patch,
            "outcome_ids": [f"x{n}"],
        }


def first_audit(path):
    Store.clear_cache()
    with Store(path) as store:
        took = cpu(store.audit)
        assert not store.audit().findings
    return took


def growing_state(work, scale):
    """The small audit is timed before and after the large one.

    Below a scale of 0.7 only the large history is cut into stretches, which adds about a tenth.
    """
    for number, shape in enumerate(SHAPES):
        paths = {total: work / f"{number}-{total}.db" for total in (6_000, 60_000)}
        for total, path in paths.items():
            records = enumerate(growing(shape, int(total * scale) // 3))
            with Store(path) as store:
                store.append(
                    {"agent": AGENT, "at": START + timedelta(seconds=n), **it} for n, it in records
                )
        small, large = paths.values()
        times = ([*map(first_audit, [small, large, small])] for _ in range(3))
        rounds = [((before + after) / 2, took) for before, took, after in times]
        yield ratio(f"{shape}, at ten times the records", rounds, at_most=12)


PARTS = {"an old agent": old_agent, "a growing state": growing_state, "an idle fleet": idle_fleet}


def run(work, scale):
    for part in PARTS:
        usage = process(sys.executable, "-m", __name__, part, work, scale)
        yield from pickle.loads((work / "figures").read_bytes())
        yield Figure(f"peak memory with {part}", usage.megabytes, "MB", at_most=500)


if __name__ == "__main__":
    part, work, scale = sys.argv[1:]
    Path(work, "figures").write_bytes(pickle.dumps([*PARTS[part](Path(work), float(scale))]))
