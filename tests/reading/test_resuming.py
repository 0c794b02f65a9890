"""Every answer that goes on from the cache equals the one from the log alone."""

import json
import random
import re
import sqlite3
from contextlib import closing
from operator import attrgetter

import pytest

from tests.benchmarks.fleet import Fleet
from tests.importers.otlp import building as otlp
from tests.reading.long_traces import long_trace, troubled_desk
from tests.simulator.desk import Setup
from tests.simulator.trials import healthy_trial, reckless_trial
from tests.strategies import tangled_trace
from tests.support import CASES, SAMPLES, Trace, at, desk
from tracestore import Store, TracestoreError
from tracestore.cache.folder import cache_path
from tracestore.reading import agent_history, resumed_agent, stretches
from tracestore.reading.resuming import cache_problems
from tracestore.replay.explain import timeline
from tracestore.store import log_of


@pytest.fixture
def short_stretches(monkeypatch):
    """A cut at nearly every settled point."""
    for name, value in {"LONG": 2, "SHORT": 2, "MARGIN": 2}.items():
        monkeypatch.setattr(stretches, name, value)
    monkeypatch.setattr(stretches, "_START_BYTES_PER_RECORD", 10**9)
    monkeypatch.setattr(resumed_agent, "WORTH_CUTTING", 0)
    monkeypatch.setattr(timeline, "CONTEXT", 2)


@pytest.fixture
def folded(monkeypatch):
    """The positions of the records that are read."""
    seqs, read = [], agent_history.record_in
    monkeypatch.setattr(
        agent_history, "record_in", lambda entry, *how: seqs.append(entry.seq) or read(entry, *how)
    )
    return seqs


def cached(store, statement):
    [path] = cache_path(log_of(store)).glob("audits-*.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def answers(store, record, other, known_at):
    agent, id = record.agent, record.id
    since, until = sorted([record.at, other.at])
    questions = [
        lambda: store.show(agent, getattr(record, "decision_id", None) or id),
        lambda: list(store.timeline(agent, around=id)),
        lambda: list(store.timeline(agent, since=since, until=until)),
        lambda: store.why(agent, "/portfolio/X", since=until),
        lambda: store.why(agent, "/portfolio/Y", since=since, until=until),
        lambda: audited(store, since=since, until=until),
        lambda: audited(store, known_at=known_at),
        lambda: audited(store),
    ]
    for question in questions:
        try:
            yield question()
        except TracestoreError as error:
            yield str(error)


def audited(store, **options):
    found = store.audit(**options)
    return found.findings, found.incidents, found.unchecked, found.records, found.commits


def compare(path, records, rng, batch=25):
    """Append by batches to a store with a cache and to one with none. Gives the stretches."""
    with Store(path) as store, Store(":memory:") as plain:
        done = 0
        while done < len(records):
            some = records[done : (done := done + rng.randint(1, batch))]
            store.append(some)
            plain.append(some)
            if rng.random() < 0.1 or done >= len(records):
                known = list(plain.records())
                record = rng.choice(known)
                asked = record, rng.choice(known), rng.randint(1, len(known))
                for ours, theirs in zip(
                    answers(store, *asked), answers(plain, *asked), strict=True
                ):
                    assert ours == theirs
            else:
                assert audited(store) == audited(plain)
        assert not [*cache_problems(log_of(store))]
        return cached(store, "SELECT count(*) FROM stretches")[0][0]


def test_long_traces_with_far_links(tmp_path, short_stretches):
    rngs = {seed: random.Random(seed) for seed in range(8)}
    counts = [compare(tmp_path / f"{n}.db", long_trace(rng), rng) for n, rng in rngs.items()]
    assert sum(counts) > 2 * len(counts)


def test_tangled_traces(tmp_path, short_stretches):
    for seed in range(3):
        rng = random.Random(seed)
        compare(tmp_path / f"{seed}.db", tangled_trace(rng).data, rng, batch=8)


def test_the_samples_and_cases(tmp_path, short_stretches):
    paths = [*SAMPLES.glob("*.jsonl"), *CASES.glob("traces/*.jsonl"), *CASES.glob("desk/*.jsonl")]
    with Store(":memory:") as source:
        source.ingest(sorted(paths))
        records = sorted(source.records(), key=attrgetter("at"))
    compare(tmp_path / "a.db", records, random.Random(0), batch=len(records) // 3)


@pytest.mark.parametrize(
    ("trial", "setup"), [(healthy_trial, Setup.drawn(0)), (reckless_trial, troubled_desk(True))]
)
def test_simulated_desks(tmp_path, request, trial, setup):
    trial(tmp_path, setup, orders=12)
    [path] = tmp_path.glob("*.db")
    with Store(path) as source:
        records = list(source.records())
    request.getfixturevalue("short_stretches")
    assert compare(tmp_path / "again.db", records, random.Random(0), len(records) // 6) > 1


def test_spans_whose_parents_come_late(tmp_path, short_stretches):
    rng, chain, spans = random.Random(0), {"openinference.span.kind": "CHAIN"}, []
    for run in range(1, 13):
        start, trace = 10 * run, {"traceId": f"{run:032x}"}
        end = start + rng.choice([8, 8, 8, 25])
        spans += [
            otlp.span(4, otlp.RISK, start + 3, rng.choice([start + 4, start + 9]), 3, **trace),
            otlp.span(3, chain, start + 2, start + 5, 2, **trace),
            otlp.span(2, otlp.AGENT, start + 1, end - 1, 1, **trace),
            otlp.span(1, chain, start, end, **trace),
        ]
    spans.insert(30, spans.pop(6))
    with otlp.imported(otlp.lines(*map(otlp.request, spans))) as source:
        records = list(source.records())
    assert compare(tmp_path / "a.db", records, rng, batch=5) > 3


@pytest.mark.parametrize(("wait", "codes"), [(20, []), (70, ["limit_breached"])])
def test_a_poll_may_lack_a_fill_from_an_earlier_stretch(tmp_path, short_stretches, wait, codes):
    trace = Trace().run(orders=True, ledger=[{"path": "/portfolio/*"}]).snapshot(0, desk(16))
    trace.add("outcome", "sale", status="executed", effects={"/portfolio/X": -6})
    trace.set(1, "/portfolio/X", 10, outcome_ids=["sale"])
    for version in range(2, wait):
        trace.set(version, "/market", version)
    with Store(tmp_path / "a.db") as store:
        store.append(trace.data)
        store.audit()
        assert cached(store, "SELECT count(*) FROM stretches")[0][0] > 5
        trace.set(wait, "/market", 0, polled={"/portfolio/X": 16}).commit(buy=5)
        store.append(trace.data[-2:])
        assert [one.code for one in store.audit().findings] == codes
        assert store.verify(deep=True).ok


def test_a_poll_stays_open_from_one_audit_to_the_next(tmp_path, short_stretches):
    trace = Trace().run(orders=True, ledger=[{"path": "/portfolio/*"}]).snapshot(0, desk(10))
    said = []
    with Store(tmp_path / "a.db") as store:
        for version in range(1, 150):
            polled = {"polled": {"/portfolio/X": 14}} if version in (70, 140) else {}
            trace.set(version, "/market", version, **polled)
            if version % 10 == 9:
                store.append(trace.data)
                report = store.audit()
                codes = {one.code for one in [*report.findings, *report.unchecked]}
                said.append(codes & {"open_poll", "poll_disagrees"})
        assert cached(store, "SELECT count(*) FROM stretches")[0][0] > 2
    assert said == 7 * [set()] + 7 * [{"open_poll"}] + [{"poll_disagrees"}]


def test_why_prints_the_latest_changes_and_earlier_faults(cli):
    trace = Trace().snapshot(0, desk(0))
    for version in range(1, 50):
        trace.set(version, "/portfolio/X", 30 if version == 7 else version % 2 + 1)
    with Store("traces.db") as store:
        store.append(trace.data)
    question = "why", "desk-1", "/portfolio/X"

    def versions(*options):
        return [*map(int, re.findall(r"^version (\d+)", cli(*question, *options).output, re.M))]

    assert versions() == [7, *range(30, 50)]
    assert "21 of 50 changes are shown" in cli(*question).output
    assert versions("--all") == [*range(50)]
    assert len(json.loads(cli(*question, "--json").output)) == 50
    assert versions("--since", at(11), "--until", at(13)) == [10, 11, 12]
    assert "did not change" in cli(*question, "--since", at(99)).output
    assert "Nearest" in cli("why", "desk-1", "/portfolo", "--since", at(40), exits=2).output


def test_a_question_after_new_records_reads_only_the_last_few(tmp_path, folded):
    fleet = Fleet(1, incident_rate=0.02)
    with Store(tmp_path / "a.db") as store:
        store.append(fleet.records(4200))
        store.audit()
        questions = [
            lambda new: store.show("desk-0", new[-1]["id"]),
            lambda new: list(store.timeline("desk-0", since=new[0]["at"])),
            lambda new: store.why("desk-0", "/portfolio", since=new[0]["at"]),
            lambda new: store.audit(since=new[0]["at"]),
            lambda new: store.query("SELECT count(*) FROM findings"),
        ]
        for question in questions:
            store.append(new := list(fleet.records(100)))
            folded.clear()
            assert question(new)
            assert 100 <= len(set(folded)) < 1300
        found = [(one.agent, one.record_id) for one in store.audit().incidents]
        assert sorted(found) == fleet.planted
        assert store.verify(deep=True).ok


def test_an_idle_agent_is_not_read(tmp_path, folded):
    with Store(tmp_path / "a.db") as store:
        store.append(Fleet(5, incident_rate=0.2).records(400))
        before = store.audit()
        for agent in ("new-1", "new-2"):
            store.append({"kind": "run", "agent": agent, "id": "r", "at": "2026-05-04T00:00:00Z"})
            folded.clear()
            assert store.audit().findings == before.findings != []
            assert folded == [store.head().seq]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE stretches SET found = replace(found, 'error', 'info')",
        "UPDATE stretches SET start = x'00'",
        "DELETE FROM stretches WHERE number > 0",
        "UPDATE agents SET summary = 'text'",
        "UPDATE agents SET hash = 'of another log'",
        "UPDATE agents SET upto = 9999",
    ],
)
def test_a_damaged_cache_changes_no_answer(tmp_path, short_stretches, damage):
    records = list(Fleet(1, incident_rate=0.2).records(200))
    with Store(tmp_path / "a.db") as store, Store(":memory:") as plain:
        plain.append(records)
        store.append(records[:150])
        store.audit()
        cached(store, damage)
        store.append(records[150:])
        assert audited(store) == audited(store) == audited(plain)


def test_a_deep_check_finds_a_cached_audit_that_lacks_findings(tmp_path):
    with Store(tmp_path / "a.db") as store:
        store.ingest(SAMPLES / "late_answer.jsonl")
        store.audit()
        cached(store, "UPDATE stretches SET found = NULL")
        [problem] = store.verify(deep=True).problems
        assert "The cached audit of desk-7 is not the log's" in str(problem)
