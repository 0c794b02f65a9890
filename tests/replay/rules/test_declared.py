"""A finding is declared once, and everything else follows from that or is held to it."""

import re

import pytest

from tests.support import ROOT, desk
from tracestore import CommitRefused, Recorder, Store, run_fixture
from tracestore.replay.history.facts import CommitFact
from tracestore.replay.rules.checks.declared import CHECKS, SEVERITIES, finding
from tracestore.replay.rules.unchecked import REASONS

RULES = (ROOT / "docs" / "rules.md").read_text()


def first_column(header):
    tables = re.findall(rf"^\| {header} \|.*\n(?:\|.*\n)+", RULES, re.MULTILINE)
    cells = (row.split("|")[1] for table in tables for row in table.splitlines()[2:])
    return {code for cell in cells for code in re.findall(r"`(\w+)`", cell)}


def test_the_docs_list_every_finding_under_its_severity():
    listed = {code: one for one in ("error", "warning", "info") for code in first_column(one)}
    assert listed == SEVERITIES


def test_the_docs_list_everything_that_can_go_unchecked():
    assert first_column("code") == {*REASONS, "no_records"}


def test_every_finding_is_named_in_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert [code for code in SEVERITIES if code not in tests] == []


@pytest.fixture
def trial(monkeypatch):
    """A new finding, added as a newcomer would: one function."""
    monkeypatch.setitem(CHECKS, CommitFact, [*CHECKS[CommitFact]])

    @finding("error", on=CommitFact)
    def odd_lot(case):
        for pointer, added in case.fact.effects or ():
            if added % 2:
                yield f"{case.fact.id} trades an odd lot of {added} at {pointer}."

    yield
    del SEVERITIES["odd_lot"]


def step(rec, units=3):
    with rec.decision() as d:
        d.ask_sync(lambda: "fits", depends_on=["/portfolio/X"])
        d.commit_sync("buy", effects={"/portfolio/X": units})


def test_a_new_finding_reaches_the_audit_the_gate_and_a_fixture(trial, tmp_path):
    with Recorder(tmp_path / "gated.db", "desk-1", enforce=True) as rec:
        rec.state(desk())
        with pytest.raises(CommitRefused, match="odd_lot"):
            step(rec)
    with Recorder(tmp_path / "t.db", "desk-1") as rec:
        rec.state(desk())
        step(rec)
    with Store(tmp_path / "t.db") as store:
        [incident] = store.audit().incidents
        [extracted] = store.extract_fixtures(tmp_path / "fixtures")
    assert incident.cause == "desk-1 trades an odd lot of 3 at /portfolio/X."
    assert extracted.errors == ["odd_lot"]
    assert not run_fixture(extracted.path, step).passed
