import json

from tests.support import Trace
from tracestore.analytics.stats import IncidentRate, ToolStats


def test_tools(store):
    trace = Trace()
    for number in range(1, 6):
        trace.ask(f"q{number}", t=10 * number).answer(f"r{number}", f"q{number}", t=11 * number)
    trace.answer("again", "q1").ask("lost").ask("bad").answer("oops", "bad", status="error")
    trace.ask("made-up").ask("news", tool="news").commit()
    store.append(trace.answer("late", "made-up", t=9999, at_inferred=True).data)
    assert store.stats().tools == [
        ToolStats("risk", 8, 5, 3000, 4600, 4960, 1 / 8, 1 / 8, 1 / 8, 1 / 8),
        ToolStats("news", 1, 0, None, None, None, 0, 0, 1, 0),
    ]


def test_an_incident_counts_once_for_the_run_that_made_it(store):
    one = Trace("one").run(build="old", model="m").snapshot(1)
    one.commit("c1", buy=9).fill().set(2, "/portfolio/X", 19, outcome_ids=["x1"])
    one.commit("c2").run("again", build="new", model="m").commit("c3", "d2")
    two = Trace("two").run(build="old").commit()
    three = Trace("three").snapshot(1).set(2, "/portfolio/X", 99)
    store.append(one.data + two.data + three.data)
    stats = store.stats()
    assert stats.builds == [
        IncidentRate(None, 0, 1, None),
        IncidentRate("old", 2, 1, 500),
        IncidentRate("new", 1, 0, 0),
    ]
    assert stats.models == [IncidentRate(None, 1, 1, 1000), IncidentRate("m", 2, 1, 500)]


def test_the_command(store, cli):
    assert "no requests" in cli("stats").stdout
    store.append(Trace().ask(tool="a-tool-with-a-very-long-name-" * 3).answer().data)
    assert max(map(len, cli("stats").stdout.splitlines())) <= 80
    found = json.loads(cli("stats", "--json").stdout)
    assert found["tools"][0]["p50_ms"] == 1000
    assert found["builds"] == [
        {"name": None, "decisions": 1, "incidents": 0, "per_1000_decisions": 0, "blocked": 0}
    ]
