"""Verdicts on simulated desks, scored by an oracle that knows what really happened."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.benchmarks.measure import Figure
from tests.databases import running_server
from tests.simulator.crashes import BLOWS, crash_trial
from tests.simulator.desk import Setup
from tests.simulator.faults import FAULTS
from tests.simulator.trials import Score, fault_trial, healthy_trial, reckless_trial

HEALTHY_DESKS, RECKLESS_DESKS, PLANTINGS, CRASH_DESKS = 100, 20, 6, 4


def setup(seed):
    return Setup.drawn(seed, enforce=seed % 2 == 0)


def planted(work, seed):
    """Each fault is planted in turn with and without `enforce`."""
    turn, place = divmod(seed, len(FAULTS))
    return fault_trial(work, Setup.drawn(seed, enforce=turn % 2 == 0), FAULTS[place])


def figures(name, score, kinds, detail):
    counts = ", ".join(f"{score.counts[key]:,} {key}" for key in detail)
    yield Figure(f"{name}: wrong verdicts", len(score.wrong), "", at_most=0, detail=counts)
    for kind, what in score.wrong[:10]:
        print(f"    {kind}: {what}")
    for key in sorted(score.counts):
        if key.startswith(kinds):
            yield Figure(f"{name}: {key}", score.counts[key], "")


def run(work, scale):
    def seeds(count):
        return range(max(2, round(count * scale)))

    with ProcessPoolExecutor() as pool:

        def total(trial, items):
            return sum(pool.map(partial(trial, work), items), Score())

        healthy = total(healthy_trial, map(setup, seeds(HEALTHY_DESKS)))
        traffic = ["desks", "orders", "records", "restarts", "replaced", "trade_bust", "replayed"]
        yield from figures("healthy", healthy, ("warning", "error"), traffic)
        reckless = total(reckless_trial, map(setup, seeds(RECKLESS_DESKS)))
        yield from figures(
            "reckless", reckless, ("hidden",), ["orders", "refused", "breaches found"]
        )
        faults = total(planted, seeds(PLANTINGS * len(FAULTS)))
        yield from figures(f"{len(FAULTS)} kinds of fault", faults, (), ["planted", "orders"])
    with running_server() as server:
        crashes = sum((crash_trial(server, setup(seed), 2) for seed in seeds(CRASH_DESKS)), Score())
    shown = [*BLOWS, "orders", "fills", "fills sent again", "refused for a limit"]
    yield from figures("crashes", crashes, ("hidden",), shown)
