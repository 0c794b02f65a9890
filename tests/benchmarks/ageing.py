"""Whether answers slow down as an agent ages, a fleet idles or a state grows. In CPU time."""

import time
from datetime import timedelta
from statistics import median

from tests.benchmarks.fleet import START, Fleet
from tests.benchmarks.measure import Figure
from tracestore import Store

AGENT = "desk-0"
QUESTIONS = {
    "show": lambda store, new: store.show(AGENT, new[-1]["id"]),
    "timeline --since": lambda store, new: list(store.timeline(AGENT, since=new[0]["at"])),
    "why --since": lambda store, new: store.why(AGENT, "/portfolio", since=new[0]["at"]),
    "audit --since": lambda store, new: store.audit(since=new[0]["at"]),
    "a query of findings": lambda store, new: store.query("SELECT count(*) FROM findings"),
}


def cpu(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def filled(path, fleet, total):
    store = Store(path)
    for batch in fleet.batches(total, 5000):
        store.append(batch)
    return store


def after_new_records(path, total):
    """For each question, the median of five times, each after 100 more records."""
    fleet = Fleet(1)
    with filled(path, fleet, total) as store:

        def once(question):
            store.append(new := list(fleet.records(100)))
            return cpu(question, store, new)

        for question in QUESTIONS.values():
            once(question)
        return {name: median(once(ask) for _ in range(5)) for name, ask in QUESTIONS.items()}


def idle_fleet(path, total):
    """Agents of 1,000 records each. Then one in 100 of them writes about 100 more."""
    agents = max(total // 1000, 100)
    fleet = Fleet(agents)
    with filled(path, fleet, total) as store:
        first = cpu(store.audit)
        busy = {f"desk-{number}" for number in range(0, agents, 100)}
        store.append(one for one in fleet.records(100 * agents) if one["agent"] in busy)
        return first, cpu(store.audit)


def growing(shape, decisions):
    """Three records for each decision: a commit, its fill, and the state that books it."""
    width = decisions if shape == "a wide portfolio" else 1
    limits = [{"path": "/portfolio/*", "max": 10**9}]
    held = {f"S{number}": 0 for number in range(width)}
    state = {"portfolio": dict(held), "seen": [], "mandate": {"limits": limits}}
    yield {"kind": "run", "id": "run", "ledger": [{"path": "/portfolio/*"}]}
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


def from_scratch(path, shape, total):
    with Store(path) as store:
        records = enumerate(growing(shape, total // 3))
        store.append(
            {"agent": AGENT, "at": START + timedelta(seconds=n), **it} for n, it in records
        )
        return cpu(store.audit)


def run(work, scale):
    young, old = (
        after_new_records(work / f"{total}.db", int(total * scale)) for total in (28_000, 280_000)
    )
    for name in QUESTIONS:
        detail = f"{1000 * old[name]:.1f} ms against {1000 * young[name]:.1f} ms"
        title = f"{name}, at ten times the age"
        yield Figure(title, old[name] / young[name], at_most=1.5, detail=detail)
    for number, shape in enumerate(["a growing map", "a growing list", "a wide portfolio"]):
        few, many = (
            from_scratch(work / f"{number}-{total}.db", shape, int(total * scale))
            for total in (6_000, 60_000)
        )
        detail = f"{many:.2f} s against {few:.2f} s"
        yield Figure(f"{shape}, at ten times the records", many / few, at_most=12, detail=detail)
    first, second = idle_fleet(work / "fleet.db", int(1_000_000 * scale))
    detail = f"{first:.2f} s against {second:.3f} s"
    yield Figure(
        "a first audit, against one of an idle fleet", first / second, at_least=20, detail=detail
    )
