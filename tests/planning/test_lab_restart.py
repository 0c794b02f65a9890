"""Two runs of the lab never share a number, even where a restart has dropped their lock."""

import pytest

from tracestore import Store, TracestoreError
from tracestore.planning.stores import next_run
from tracestore.replay.planning.traces import BUILD, RUN_ID, agent_name
from tracestore.replay.records.models import Run


def opening(run, policy):
    agent = agent_name(run.number, policy)
    return [Run(agent=agent, id=RUN_ID, at="2026-01-01T00:00:00Z", build=BUILD)]


@pytest.mark.parametrize("has_written", [False, True])
def test_a_run_that_starts_after_a_restart(postgres_server, postgres_url, has_written):
    with next_run(postgres_url) as first:
        if has_written:
            first.keep(opening(first, "a"))
        postgres_server.stop()
        postgres_server.start()
        with next_run(postgres_url) as second:
            second.keep(opening(second, "b"))
        if has_written:
            first.keep(opening(first, "c"))
        else:
            with pytest.raises(TracestoreError, match="took its number"):
                first.keep(opening(first, "c"))
    with Store(postgres_url) as store:
        agents = sorted(record.agent for record in store.records())
    assert agents == (["lab1.a", "lab1.c", "lab2.b"] if has_written else ["lab1.b"])
