"""A quick run of the simulated desks. `python -m tests.benchmarks accuracy` is the long one."""

import pytest

from tests.simulator.crashes import crash_trial
from tests.simulator.desk import Setup
from tests.simulator.faults import FAULTS
from tests.simulator.faults.unseen import UNSEEN
from tests.simulator.trials import fault_trial, healthy_trial, reckless_trial
from tests.support import ROOT


@pytest.mark.parametrize("seed", range(8))
def test_healthy_agents_get_no_error_and_no_refusal(tmp_path, seed):
    score = healthy_trial(tmp_path, Setup.drawn(seed, enforce=seed % 2 == 0), orders=40)
    assert score.wrong == []
    assert score.counts["filled"] > 5


def test_without_the_promise_healthy_agents_are_refused_nothing(tmp_path):
    setup = Setup.drawn(8, enforce=True, orders=False, polls=False)
    assert healthy_trial(tmp_path, setup, orders=40).wrong == []


@pytest.mark.parametrize("seed", range(4))
def test_each_real_breach_is_refused_or_found(tmp_path, seed):
    enforce = seed % 2 == 0
    score = reckless_trial(tmp_path, Setup.drawn(seed, enforce=enforce), orders=40)
    assert score.wrong == []
    assert score.counts["refused" if enforce else "breaches found"] > 3


@pytest.mark.parametrize(
    ("seed", "fault"),
    list(enumerate(FAULTS + UNSEEN)),
    ids=lambda one: getattr(one, "__name__", ""),
)
def test_a_planted_fault_gets_its_finding_and_nothing_else_does(tmp_path, seed, fault):
    setup = Setup.drawn(seed, enforce=seed % 2 == 0)
    assert fault_trial(tmp_path, setup, fault, orders=4).wrong == []


def test_the_docs_list_each_fault_that_cannot_be_seen():
    page = " ".join((ROOT / "docs" / "accuracy.md").read_text().split())
    assert [fault.__doc__ for fault in UNSEEN if fault.__doc__ not in page] == []


def test_the_books_survive_kills_signals_and_outages(postgres_server):
    score = crash_trial(postgres_server, Setup.drawn(1), rounds=1)
    assert score.wrong == []
    assert score.counts["fills"] > 0
