"""What a recorder holds, and what a commit cites, do not grow with the length of a run."""

import gc
import random
import tracemalloc
import weakref

import pytest

from tests.recorder.tools import BUY, X, audited, codes, fits, records
from tests.support import desk
from tracestore import Recorder
from tracestore.recorder import evidence, open_decisions


@pytest.mark.parametrize("answered", ["in time", "late", "never"])
def test_a_request_holds_no_copy_of_a_large_state(rec, answered):
    rec.set("/market", {f"S{number}": number for number in range(10_000)})
    tracemalloc.start()
    try:
        for number in range(200):
            rec.set("/market/S1", -number)
            with rec.decision() as d:
                call = d.request("quote", number)
                if answered == "in time":
                    call.deliver(1)
            if answered == "late":
                call.deliver(1)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4_000_000  # Each version of /market takes 400,000 bytes.


def test_an_old_request_is_judged_on_its_own_version(path):
    rng = random.Random(1)
    with Recorder(path, "desk-1") as rec:
        calls = []
        for _ in range(400):
            rec.set(rng.choice([X, "/a/b", "/c"]), rng.randrange(3))
            with rec.decision() as d:
                calls.append((d.request("risk", depends_on=[X]), d.state.get("portfolio")))
        rng.shuffle(calls)
        for call, then in calls:
            with rec.decision() as d:
                [claim] = d.admit(call.deliver(1)).claims
            assert (claim.disposition == "recompute") == (then != rec.current["portfolio"])


def test_decisions_that_are_replaced_in_a_thread_are_let_go(rec, logged):
    decisions = [weakref.ref(rec.decision(thread="X")._decision) for _ in range(100)]
    gc.collect()
    assert sum(one() is not None for one in decisions) == open_decisions.MOST_REPLACED + 1
    rec.close()
    assert [step.phase for step in logged("decision")].count("abandoned") == 100


@pytest.mark.parametrize("same_question", [False, True])
def test_a_long_decision_cites_a_bounded_amount(path, same_question):
    with Recorder(path, "desk-1") as rec:
        rec.state(desk(limit=10**6))
        with rec.decision() as d:
            d.ask_sync(fits, tool="policy", depends_on=["/halted"])
            for number in range(100):
                d.ask_sync(fits, 0 if same_question else number, depends_on=[])
                options = {"effects": BUY, "depends_on": [], "needs": "policy", "timeout": 0}
                assert d.commit_sync("buy", **options).findings == []
            rec.set("/halted", True)
            assert codes(d.commit_sync("buy", **options).findings) == ["obsolete_claim_used"]
    sizes = [len(step.uses) for step in records(path, "decision") if step.uses]
    assert max(sizes) == (2 if same_question else evidence.MOST_CARRIED + 2)
    assert codes(audited(path, "error", "warning")) == ["obsolete_claim_used"]


def test_orders_on_the_same_evidence_all_cite_all_of_it(rec, logged):
    with rec.decision() as d:
        for number in range(50):
            d.ask_sync(fits, number)
        for _ in range(3):
            d.commit_sync("buy", effects={X: 1}, timeout=0)
    assert [len(step.uses) for step in logged("decision") if step.uses] == [50] * 3


def test_a_finished_decision_is_freed_without_the_collector(rec):
    """What only the collector can free makes it run often, and each run stops every thread."""

    def decide(number):
        with rec.decision() as d:
            d.ask_sync(fits, number)
            rec.fill(d.commit_sync("buy", effects={X: (-1) ** number}).id, fill_id=number)
            return weakref.ref(d._decision)

    gc.disable()
    try:
        decisions = [decide(number) for number in range(50)]
        assert sum(one() is not None for one in decisions) <= 2
    finally:
        gc.enable()
