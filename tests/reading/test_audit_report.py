"""The audit of a whole log: order, positions, filters and printing."""

import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import tangled_trace
from tests.support import SAMPLES, Trace, at, write_lines
from tracestore import Store
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.audit import audit


def audited(records, **options):
    with Store(":memory:") as store:
        store.append(records)
        return store.audit(**options)


@given(st.randoms(use_true_random=True))
def test_ingest_order_changes_no_finding_where_times_differ(rng):
    trace = tangled_trace(rng)
    expected = audit(Links(History.of(trace.records())))
    report = audited(rng.sample(trace.data, len(trace.data)))
    assert (report.findings, report.unchecked) == (expected.findings, expected.unchecked)
    assert all(incident.cause for incident in report.incidents)


def test_known_at_gives_the_audit_of_the_log_as_it_was():
    rng = Random(3)
    records = rng.sample(tangled_trace(rng, 60).data, 50)
    for known_at in (5, 20, 35):
        then, now = audited(records[:known_at]), audited(records, known_at=known_at)
        assert then.findings
        assert (now.findings, now.head.seq) == (then.findings, known_at)


def test_an_old_binding_is_still_judged_in_a_long_history():
    trace = Trace().snapshot(0, {"n": 0})
    for version in range(1, 500):
        trace.set(version, "/n", version).ask(f"q{version}")
    [finding] = audited(trace.answer(request="q150").data).findings
    assert "/n went from 150 to 499" in finding.message


@pytest.fixture
def samples(cli):
    cli("ingest", *sorted(SAMPLES.glob("*.jsonl")))
    return cli


def test_incidents_come_worst_first_and_say_whether_they_were_executed(samples):
    report = json.loads(samples("audit", "--json", exits=1).stdout)
    assert [(one["agent"], one["execution"]) for one in report["incidents"]] == [
        ("desk-7", "executed"),
        ("desk-3", "executed"),
        ("desk-5", "blocked"),
    ]
    assert report["incidents"][0]["cause"].endswith("took that to 21, above its limit of 18.")
    assert (report["records"], report["head"]["seq"], report["rules_version"]) == (39, 39, 2)
    text = samples("audit", exits=1).stdout
    assert text.index("EXECUTED") < text.index("blocked")
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("args", "codes", "status"),
    [
        (["--agent", "desk-2"], [], 0),
        (["--agent", "desk-3", "--severity", "WARNING"], ["duplicate_counted"], 1),
        (["--code", "stale_validation", "--code", "unanswered_request"], None, 0),
        (["--since", at(83), "--until", at(84)], ["state_over_limit"], 1),
    ],
)
def test_filters_narrow_the_findings_and_the_exit_status(samples, args, codes, status):
    report = json.loads(samples("audit", *args, "--json", exits=status).stdout)
    expected = ["unanswered_request", "stale_validation"] if codes is None else codes
    assert [finding["code"] for finding in report["findings"]] == expected


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--code", "limit_breach"], "Nearest: limit_breached"),
        (["--code", "late_response", "--severity", "error"], "Drop one"),
        (["--since", at(2), "--until", at(1)], "--since is later than --until"),
    ],
)
def test_a_filter_that_can_match_nothing_is_refused(samples, args, message):
    assert message in samples("audit", *args, exits=2).stderr


def test_a_date_alone_covers_its_whole_day(samples):
    day = ["--since", "2026-05-04", "--until", "2026-05-04", "--timezone", "UTC"]
    assert "6 errors" in samples("audit", *day, exits=1).stdout


def test_no_findings_never_hides_that_nothing_was_checked(cli):
    assert [gap.code for gap in audited([]).unchecked] == ["no_records"]
    cli("ingest", write_lines("in.jsonl", Trace().ask().answer().commit().data))
    text = cli("audit").stdout
    assert "Not checked" in text
    assert "No state is recorded" in text


def test_a_long_report_says_what_it_leaves_out(cli):
    trace = Trace().snapshot(1)
    for number in range(25):
        trace.commit(f"c{number}", f"d{number}", buy=9)
    cli("ingest", write_lines("in.jsonl", trace.data))
    assert "Incidents not shown: 5." in cli("audit", exits=1).stdout
    assert "Incident 25" in cli("audit", "--all", exits=1).stdout
