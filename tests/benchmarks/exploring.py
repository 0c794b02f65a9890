"""How many schedules `explore` plays in a second."""

import time
from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks.measure import Figure
from tests.support import desk
from tracestore import Recorder, Store

BUY = {"/portfolio/X": 5}


def asking(tools):
    def step(rec):
        with rec.decision(expires_in=30) as d:
            options = {"depends_on": list(BUY), "timeout": 5}
            answers = [d.ask_sync(lambda: {"ok": True}, tool=tool, **options) for tool in tools]
            d.rebind()
            if not d.check("buy", effects=BUY) and all(one.output["ok"] for one in answers):
                d.commit_sync("buy", effects=BUY)

    return step


def run(work: Path, scale: float) -> Iterator[Figure]:
    for tools in (["risk"], ["risk", "quote", "news"]):
        step, path = asking(tools), work / f"{len(tools)}.db"
        with Recorder(path, "desk-1", orders=True) as rec:
            rec.state(desk())
            step(rec)
        with Store(path) as store:
            store.explore(work / "found", step, budget=0)  # The first call imports the code.
            start = time.process_time()
            runs = [store.explore(work / "found", step) for _ in range(max(int(5 * scale), 1))]
            rate = sum(one.schedules for one in runs) / (time.process_time() - start)
        name, detail = f"a step that asks {', '.join(tools)}", f"{runs[0].schedules} schedules"
        target = 200 if len(tools) == 1 else None
        yield Figure(name, rate, "schedules a second of CPU", at_least=target, detail=detail)
