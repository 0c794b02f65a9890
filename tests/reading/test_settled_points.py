"""At each settled point, the records on either side are judged as they are in the whole.

This needs no store, so it can try many more histories than the tests of the cache do.
"""

import random
from itertools import pairwise
from operator import attrgetter

import pytest

from tests.reading.long_traces import long_trace, troubled_desk
from tests.simulator.trials import reckless_trial
from tests.support import Trace, desk
from tracestore import Store
from tracestore.replay.explain.causes import headline
from tracestore.replay.history.facts import ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.history.ties import Ties
from tracestore.replay.records.parsing import parse_record
from tracestore.replay.rules.admission import admit
from tracestore.replay.rules.audit import audit
from tracestore.replay.rules.incidents import worst_first


def links_to(records, opening=None):
    history = History(records[0].agent)
    if opening:
        history.open_with(opening)
    for record in records:
        history.add(record)
    return Links(history)


def verdicts(links):
    """By record: its findings, the cause of its incident, and how its claims stood on arrival."""
    history, findings = links.history, audit(links).findings
    said = {id: [] for id in history.facts}
    for finding in findings:
        said[finding.record_id].append(finding)
    for group in worst_first(findings):
        said[group[0].incident].append(headline(links, group))
    for fact in history.facts.values():
        if isinstance(fact, ResponseFact):
            said[fact.id].append(admit(history, fact))
    return said


def cuts_that_hold(records):
    """Cut at every settled point at once, and count the cuts."""
    records = sorted(records, key=attrgetter("at"))
    links = links_to(records)
    ties, whole = Ties(links), verdicts(links)
    facts = list(links.history.facts.values())
    openings = {position: ties.opening_at(facts[position]) for position in ties.settled()}
    cuts = [position for position, opening in openings.items() if opening]
    for start, end in pairwise([0, *cuts, len(records)]):
        part = verdicts(links_to(records[start:end], openings.get(start)))
        assert part == {id: whole[id] for id in part}
    return len(cuts)


@pytest.mark.parametrize("first", [0, 320])
def test_long_traces_with_far_links(first):
    traces = (long_trace(random.Random(seed)) for seed in range(first, first + 50))
    assert sum(cuts_that_hold(map(parse_record, trace)) for trace in traces) > 200


@pytest.mark.parametrize("enforce", [False, True])
def test_simulated_desks(tmp_path, enforce):
    reckless_trial(tmp_path, troubled_desk(enforce), orders=20)
    [path] = tmp_path.glob("*.db")
    with Store(path) as store:
        assert cuts_that_hold(store.records()) > 3


def ticks(trace, versions):
    for version in versions:
        trace.set(version, "/market", version)
    return trace


def test_a_poll_may_lack_a_fill_from_before_the_first_state():
    trace = Trace().run(orders=True, ledger=[{"path": "/portfolio/*"}])
    trace.fill(commit_id="c1", effects={"/portfolio/X": -6}).commit(buy=-6).snapshot(0, desk(10))
    ticks(trace, range(1, 5)).set(5, "/market", 0, polled={"/portfolio/X": 16})
    ticks(trace.commit("c2", "d2", buy=5).fill("x2", "d2", "cancelled"), range(6, 9))
    assert cuts_that_hold(trace.records())


def test_an_order_that_has_closed_excuses_no_value_in_a_later_run():
    trace = Trace().run(orders=True).snapshot(0, desk(10)).commit(buy=3).commit("c2", "d2", buy=1)
    ticks(trace.fill(status="cancelled").fill("x2", "d2", "cancelled"), range(1, 4)).run("next")
    shown = {"id": "held", "type": "observation", "shows": "/portfolio/X", "value": 13}
    trace.ask("q3", "d3").answer("r3", "q3", claims=[shown])
    assert cuts_that_hold(trace.records())
    [claim] = verdicts(links_to(trace.records()))["r3"][-1].claims
    assert claim.disposition == "refresh"


def test_a_fill_that_was_shown_late_is_not_blamed_for_what_comes_after():
    trace = Trace().run(ledger=[{"path": "/portfolio/*"}]).snapshot(0, desk(10))
    trace.add("outcome", "late", status="executed", effects={"/portfolio/X": 2})
    ticks(trace.set(1, "/market", 1, t=100).set(2, "/portfolio/X", 12), range(3, 6))
    trace.set(6, "/portfolio/X", 15)
    assert cuts_that_hold(trace.records())
    findings = audit(links_to(trace.records())).findings
    assert [(one.code, one.incident) for one in findings] == [
        ("fill_not_booked", "late"),
        ("unreconciled_change", "s6"),
    ]
