"""What each view says, on traces small enough to work out by eye."""

import json
import re
from dataclasses import asdict
from datetime import timedelta
from decimal import Decimal

import duckdb
import pytest

from tests.support import CASES, ROOT, SAMPLES, START, Trace, at, desk
from tracestore.analytics.columns import VIEWS, columns_of
from tracestore.store import Store

FINDING = "code, severity, agent, record_id, message, incident, execution"
PAGE = (ROOT / "docs/sql.md").read_text()


def rows(store, sql):
    return [tuple(row.values()) for row in store.query(sql)]


def audited(store):
    found = [asdict(finding) for finding in store.audit().findings]
    return sorted(tuple(one[name] for name in [*FINDING.split(", "), "at"]) for one in found)


def viewed(store):
    return sorted(rows(store, f"SELECT {FINDING}, ts FROM findings"))


def test_every_column_can_be_selected_unquoted(samples):
    samples.append(Trace("chat").ask(type="model", input=["Buy X?"]).data)
    connection = samples.duckdb()
    for view in VIEWS:
        columns = columns_of(view)
        found = samples.query(f"SELECT {', '.join(columns)} FROM {view}")
        assert found and list(found[0]) == list(columns)
        assert list(columns)[:3] == ["agent", "ts", "seq"]
        stored = connection.execute(f"FROM {view}").description
        assert [kind for _, kind, *_ in stored] == list(map(duckdb.sqltype, columns.values()))


def test_no_name_is_a_keyword(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url) as postgres, duckdb.connect() as duck:
        words = postgres.execute("SELECT word FROM pg_get_keywords()").fetchall()
        words += duck.execute("SELECT keyword_name FROM duckdb_keywords()").fetchall()
    names = {*VIEWS, *(name for view in VIEWS for name in columns_of(view))}
    assert names & {word for (word,) in words} == set()


@pytest.mark.parametrize("view", VIEWS)
def test_the_docs_give_every_column_with_its_type(view):
    section = PAGE.partition(f"### `{view}`")[2].partition("\n#")[0]
    documented = {
        name: kind
        for names, kind in re.findall(r"^\| (`.*?`) \| (\S+) \|", section, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }
    assert documented == dict(list(columns_of(view).items())[3:])


def test_an_empty_store_has_every_view(store):
    counts = " + ".join(f"(SELECT count(*) FROM {view})" for view in VIEWS)
    assert rows(store, f"SELECT {counts}") == [(0,)]


def test_views_agree_with_the_worked_cases(store):
    cases = json.loads((CASES / "traces/expected.json").read_text())
    for name in cases:
        store.ingest(CASES / f"traces/{name}.jsonl", agent=name)
    assert viewed(store) == audited(store)
    findings = rows(store, "SELECT agent, code || ' on ' || record_id FROM findings")
    claims = rows(store, "SELECT agent, response_id, claim_id, disposition FROM claims")
    assert sorted(findings) == sorted((name, f) for name in cases for f in cases[name]["findings"])
    assert sorted(claims) == sorted(
        (name, response, *claim)
        for name in cases
        for response, expected in cases[name]["at_arrival"].items()
        for claim in expected["claims"].items()
    )
    replies = rows(store, "SELECT agent, response_id, late_reasons FROM calls WHERE deliveries > 0")
    assert len(replies) > 10
    for name, response, late in replies:
        assert late == cases[name]["at_arrival"][response]["late"]


def test_both_databases_give_the_same_rows(samples, postgres_url):
    with Store(postgres_url) as other:
        other.ingest(sorted(SAMPLES.glob("*.jsonl")))
        ours, theirs = samples.duckdb(), other.duckdb()
        for view in VIEWS:
            sql = f"FROM {view} ORDER BY ALL"
            assert theirs.execute(sql).fetchall() == ours.execute(sql).fetchall()


def test_an_append_can_change_an_earlier_finding(store):
    trace = Trace().snapshot(1).ask().commit(t=10, uses=[{"request_id": "q1"}])
    store.append(trace.data + Trace("other").answer().data)
    assert viewed(store) == audited(store)
    assert rows(store, "SELECT code FROM findings ORDER BY code") == [
        ("dangling_reference",),
        ("unanswered_request",),
        ("unanswered_treated_as_resolved",),
    ]
    store.append(trace.answer(t=5).data)
    assert viewed(store) == audited(store)
    assert rows(store, "SELECT agent, code FROM findings") == [("other", "dangling_reference")]


def test_records(store):
    store.append(Trace().ask(t=0.000001).answer().fill(status="rejected").data)
    assert rows(store, "SELECT seq, kind, id, tool, status, body ->> 'id' FROM records") == [
        (1, "request", "q1", "risk", None, "q1"),
        (2, "response", "r1", None, "complete", "r1"),
        (3, "outcome", "x1", None, "rejected", "x1"),
    ]
    assert rows(store, "SELECT min(ts) FROM records") == [(START + timedelta(microseconds=1),)]


def test_calls(store):
    trace = Trace().run(build="b1").snapshot(1).ask("slow", t=10, deadline=at(12), cost="0.25")
    trace.answer("gave-up", "slow", t=12, status="timeout")
    trace.answer("oops", "slow", t=12.5, status="error")
    trace.answer("first", "slow", t=13.5).answer("again", "slow")
    trace.ask("failed").answer("no", "failed", status="error")
    trace.ask("lost").answer("timeout", "lost", status="timeout")
    trace.ask("made-up").answer("a", "made-up", at_inferred=True)
    trace.ask("imported", at_inferred=True).answer("b", "imported")
    trace.answer("c", "skewed").ask("skewed").commit().ask("pending", "d2")
    store.append(trace.data)
    columns = "request_id, response_id, status, latency_ms, deliveries, duplicates, unanswered"
    assert rows(store, f"SELECT {columns}, late_reasons FROM calls ORDER BY seq") == [
        ("slow", "first", "complete", 3500, 3, 1, False, ["past_deadline"]),
        ("failed", "no", "error", None, 1, 0, False, []),
        ("lost", "timeout", "timeout", None, 0, 0, True, []),
        ("made-up", "a", "complete", None, 1, 0, False, []),
        ("imported", "b", "complete", None, 1, 0, False, []),
        ("skewed", "c", "complete", None, 1, 0, False, []),
        ("pending", None, None, None, 0, 0, False, []),
    ]
    sql = "SELECT call_cost, bound_version, response_seq, build FROM calls WHERE late"
    assert rows(store, sql) == [(0.25, 1, 6, "b1")]


def test_a_claim_is_judged_on_arrival_and_again_at_the_commit(store):
    claims = [
        {"id": "lot", "type": "rule", "value": {"size": 5}},
        {"id": "fits", "type": "conclusion", "text": "5 more fit"},
    ]
    trace = Trace().snapshot(1).ask().answer(claims=claims).set(2, "/portfolio/X", 16)
    uses = [
        {"request_id": "q1", "disposition": "admit"},
        {"response_id": "r2", "role": "historical"},
    ]
    store.append(trace.ask("q2", tool="news").commit(t=9, uses=uses).answer("r2", "q2").data)
    assert rows(store, "SELECT claim_id, claim_text, claim_value, disposition FROM claims") == [
        ("lot", None, '{"size":5}', "admit"),
        ("fits", "5 more fit", None, "admit"),
        ("output", None, None, "historical"),
    ]
    columns = "tool, claim_id, use_role, unanswered, disposition, stated_disposition, age_ms"
    assert rows(store, f"SELECT {columns} FROM claim_uses") == [
        ("risk", "lot", "current", False, "admit", "admit", 6000),
        ("risk", "fits", "current", False, "recompute", "admit", 6000),
        ("news", None, "historical", True, None, None, None),
    ]


def test_decisions_and_runs(store):
    trace = (
        Trace().run("one", build="b1", volatile=["/market"]).snapshot(1).open("d1").ask("q", "d2")
    )
    trace.commit("c1", "d2", buy=9, rationale="why").validate(verdict="fail", decision="d2")
    trace.commit("c2", "d2", buy=1).fill(decision="d2")
    trace.run("two", t=20, model="m", ledger=[{"path": "/cash"}])
    store.append(trace.add("decision", "d3", phase="abandoned").open("d4").data)
    columns = "decision_id, commit_id, status, requests, execution, error_codes, build, model"
    assert rows(store, f"SELECT {columns} FROM decisions ORDER BY seq") == [
        ("d1", None, "superseded", 0, None, [], "b1", None),
        ("d2", "c1", "committed", 1, "blocked", ["limit_breached"], "b1", None),
        ("d2", "c2", "committed", 1, "executed", [], "b1", None),
        ("d3", None, "abandoned", 0, None, [], None, "m"),
        ("d4", None, "open", 0, None, [], None, "m"),
    ]
    assert rows(store, "SELECT run_id, volatile_paths, ledger_paths, until_ts FROM runs") == [
        ("one", ["/market"], [], START + timedelta(seconds=20)),
        ("two", [], ["/cash"], None),
    ]


def test_validations_and_outcomes_are_linked_as_the_audit_links_them(store):
    checks = [{"rule": "cash", "passed": True}, {"rule": "size", "passed": False}]
    trace = Trace().snapshot(1).validate(verdict="fail", validator="gate", checks=checks)
    trace.commit(buy=2).fill("x1", fill_id="F").fill("x2", fill_id="F")
    trace.fill("x3", None, "cancelled", commit_id="c1").fill("x4", None, effects={"/cash": "7.50"})
    store.append(trace.set(2, "/portfolio/X", 12, outcome_ids=["x2"]).data)
    sql = "SELECT commit_id, validator_name, verdict, failed_rules FROM validations"
    assert rows(store, sql) == [("c1", "gate", "fail", ["size"])]
    columns = "decision_id, commit_id, is_fill, effects, duplicate_of, booked_version"
    assert rows(store, f"SELECT {columns} FROM outcomes ORDER BY seq") == [
        ("d1", "c1", True, '{"/portfolio/X":2}', None, 2),
        ("d1", "c1", True, '{"/portfolio/X":2}', "x1", 2),
        ("d1", "c1", False, None, None, None),
        (None, None, True, '{"/cash":"7.50"}', None, None),
    ]


def test_state_changes_go_value_by_value_and_mark_gaps(store):
    trace = Trace().snapshot(1, {"held": {"X": "0.1"}, "note": None}).commit().fill()
    trace.set(2, "/held/X", "0.3", outcome_ids=["x1"]).set(4, "/held/X", 9)
    store.append(trace.snapshot(5, {"held": 0}).data)
    columns = "state_version, previous_version, pointer, old_value, new_value, delta, decision_ids"
    assert rows(store, f"SELECT {columns} FROM state_changes ORDER BY ALL") == [
        (1, None, "/held/X", None, '"0.1"', None, []),
        (1, None, "/note", None, "null", None, []),
        (2, 1, "/held/X", '"0.1"', '"0.3"', 0.2, ["d1"]),
        (4, 2, None, None, None, None, []),
        (5, 2, "/held", None, "0", 0, []),
        (5, 2, "/held/X", '"0.3"', None, -0.3, []),
        (5, 2, "/note", "null", None, None, []),
    ]
    [(fault,)] = rows(store, "SELECT fault FROM state_changes WHERE fault IS NOT NULL")
    assert "version 3" in fault


def test_limit_usage_follows_amounts_and_limits(store):
    trace = Trace().snapshot(1, desk(9)).set(2, "/market", 1).set(3, "/portfolio/X", 21)
    trace.set(4, "/mandate/limits/0", {"path": "/portfolio/Y", "min": -10})
    trace.set(5, "/portfolio/Y", -5).snapshot(6, desk(21, limit=42)).set(8, "/market", 2)
    store.append(trace.snapshot(9, desk(21, limit=42)).data)
    columns = "state_version, until_version, pointer, amount, min_amount, used, breached"
    assert rows(store, f"SELECT {columns} FROM limit_usage ORDER BY ALL") == [
        (1, 3, "/portfolio/X", 9, 0, 0.5, False),
        (3, 6, "/portfolio/X", 21, 0, 21 / 18, True),
        (5, 6, "/portfolio/Y", -5, -10, 0.5, False),
        (5, 6, "/portfolio/Y", -5, 0, None, True),
        (6, 8, "/portfolio/X", 21, 0, 0.5, False),
        (9, None, "/portfolio/X", 21, 0, 0.5, False),
    ]


def test_a_limit_is_judged_on_exact_amounts(store):
    held = Decimal("18.000000000000000001")
    trace = Trace().snapshot(1, desk(18)).set(2, "/portfolio/X", held)
    store.append(trace.set(3, "/portfolio/X", Decimal("1e900")).data)
    found = rows(store, "SELECT amount, amount_text, breached FROM limit_usage ORDER BY seq")
    assert found[:2] == [(18, "18", False), (18, str(held), True)]
    assert found[2] == (1.7976931348623157e308, "1" + "0" * 900, True)
    assert rows(store, "SELECT delta FROM state_changes WHERE state_version = 2") == [(1e-18,)]
