"""Work split by agent gives what one process gives: on threads, processes and a Dask cluster."""

import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pytest

from tests.benchmarks.fleet import Fleet
from tests.support import ROOT
from tracestore import Store, TracestoreError
from tracestore.reading.by_agent import each_agent
from tracestore.reading.resuming import audit_agent


def filled(target):
    fleet, store = Fleet(12, incident_rate=0.1), Store(target)
    store.append(fleet.records(1500))
    return store, fleet


def outputs(cli, db, name, *flags):
    """What the three commands that split give, each from an empty cache."""
    os.environ["TRACESTORE_CACHE"] += name
    cli("--db", db, "fixture", "extract", "--out", name, *flags)
    return (
        cli("--db", db, "audit", "--json", *flags, exits=1).stdout,
        cli("--db", db, "query", "SELECT * FROM claim_uses ORDER BY ALL", "--json", *flags).stdout,
        {path.name: path.read_bytes() for path in Path(name).iterdir()},
    )


def test_the_audit_finds_every_planted_incident_and_no_other_on_any_executor(target):
    store, fleet = filled(target)
    with store, ThreadPoolExecutor(3) as threads:
        report = store.audit()
        assert len(fleet.planted) > 10
        assert {(one.agent, one.record_id) for one in report.incidents} == set(fleet.planted)
        assert store.audit(executor=threads) == report


def test_processes_give_the_same_output(cli):
    filled("traces.db")[0].close()
    assert outputs(cli, "traces.db", "two", "--jobs", 2) == outputs(cli, "traces.db", "one")


def die_once(marker, log, agent, upto):
    """Audits an agent, but kills the first process that reaches the one in the middle."""
    if agent == "desk-4" and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return audit_agent(log, agent, upto)


def test_a_dead_process_is_an_error_and_never_a_shorter_report(tmp_path):
    store, _ = filled(tmp_path / "traces.db")
    work, log = partial(die_once, tmp_path / "died"), store._log
    with (
        store,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        pytest.raises(TracestoreError, match="worker process died"),
    ):
        list(each_agent(log, work, log.agents(), log.head().seq, pool))


@contextmanager
def stopping(cluster):
    """On a busy machine, Dask kills a worker that is slow to stop and then raises."""
    try:
        yield cluster
    finally:
        with suppress(TimeoutError):
            cluster.close()


def test_dask_gives_the_same_output_and_survives_losing_a_worker(
    cli, postgres_url, tmp_path, monkeypatch
):
    from distributed import Client, LocalCluster

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    store, _ = filled(postgres_url)
    log, upto = store._log, store.head().seq
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with store, stopping(LocalCluster(n_workers=2, threads_per_worker=1, **local)) as cluster:
        spread = outputs(cli, postgres_url, "dask", "--scheduler", cluster.scheduler_address)
        assert spread == outputs(cli, postgres_url, "one")
        with Client(cluster) as client:
            work, executor = partial(die_once, tmp_path / "died"), client.get_executor(pure=False)
            survived = list(each_agent(log, work, log.agents(), upto, executor))
        assert (tmp_path / "died").exists()
        assert survived == list(each_agent(log, audit_agent, log.agents(), upto))
