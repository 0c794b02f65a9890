"""Each finding, on a trace that earns it and on the nearest ones that do not."""

import pytest

from tests.support import Trace, at, desk
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.rules.audit import audit

X = "/portfolio/X"
R1, R2, Q1 = {"response_id": "r1"}, {"response_id": "r2"}, {"request_id": "q1"}
RULE = [{"id": "lot", "type": "rule"}]


def findings(trace):
    return audit(Links(History.of(trace.records()))).findings


def start(position=10, limit=18):
    return Trace().snapshot(1, desk(position, limit))


def answered():
    return start().ask().answer()


def ledgered(tolerance=0):
    return Trace().run(ledger=[{"path": "/portfolio/*", "tolerance": tolerance}]).snapshot(1)


def filled(**fields):
    return ledgered().commit(buy=5).fill(**fields)


def action(**fields):
    return {"type": "buy", **fields}


def abandoned():
    return Trace().add("decision", "end", decision_id="d1", phase="abandoned")


def two_sources(tool):
    trace = Trace().ask().answer(result_id="k").ask("q2", tool=tool)
    return trace.answer("r2", "q2", result_id="k").commit(uses=[R1, R2])


# code: ([(trace, the record that it falls on, part of its message)], [traces without it])
CASES = {
    "obsolete_claim_used": (
        [
            (answered().set(2, X, 16).commit(uses=[R1]), "c1", "went from 10 to 16"),
            (answered().set(2, X, 16).commit(uses=[Q1]), "c1", "the answer r1 from risk"),
            (answered().commit(uses=[R1], snapshot_version=2).set(2, X, 16), "c1", "1 to 2"),
        ],
        [
            answered().commit(uses=[R1]).set(2, X, 16),
            answered().set(2, X, 16).commit(uses=[{**R1, "role": "historical"}]),
            answered().set(2, X, 16).commit(uses=[{**R1, "role": "excluded"}]),
        ],
    ),
    "duplicate_counted": (
        [
            (answered().answer("r2").commit(uses=[R1, R2]), "c1", "r1 and r2"),
            (two_sources("risk"), "c1", "one result"),
        ],
        [
            answered().answer("r2").commit(uses=[R2, R2, Q1]),
            answered().answer("r2", output=2).commit(uses=[R1, R2]),
            two_sources("news"),
        ],
    ),
    "unanswered_treated_as_resolved": (
        [
            (Trace().ask().commit(uses=[Q1]).answer(), "c1", "none had come"),
            (Trace().ask().commit(uses=[R1]).answer(), "c1", "had not arrived"),
            (Trace().ask().answer(status="error").commit(uses=[R1]), "c1", "r1 is error"),
            (answered().commit(uses=[{**R1, "claim_id": "z"}]), "c1", "no such claim"),
        ],
        [
            answered().answer("r2", status="timeout").commit(uses=[Q1]),
            Trace().ask().answer(status="inconclusive", claims=RULE).commit(uses=[R1]),
            Trace().ask().commit(uses=[{**Q1, "role": "excluded"}]),
        ],
    ),
    "action_not_rebound": (
        [
            (start().open().set(2, X, 11).commit(buy=1), "c1", "from 10 to 11"),
            (start().ask().set(2, X, 11).commit(action=action()), "c1", "from 10 to 11"),
            (start().commit(buy=1, mandate_version=0), "c1", "mandate went from version 0 to 1"),
        ],
        [
            start().open().set(2, X, 11).commit(),
            start().open().set(2, X, 11).commit(buy=1, snapshot_version=2),
            start().open().set(2, X, 11).commit(action=action(depends_on=[])),
            start().open(mandate_version=0).commit(buy=1),
        ],
    ),
    "limit_breached": (
        [
            (start(16).commit(buy="2.000000000000000000000000000001"), "c1", "above its limit"),
            (start(2).commit(buy=-3), "c1", "from 2 to -1, below its limit of 0"),
            (start().commit(action=action(effects={"/portfolio/Y": 19})), "c1", "from 0 to 19"),
        ],
        [start(0.1, 0.3).commit(buy=0.2), start(30).commit(buy=-1), start(30).commit(buy=0)],
    ),
    "deadline_missed": (
        [(Trace().open(expires_at=at(1)).commit(buy=1, expires_at=at(9)), "c1", "1 s after")],
        [Trace().open(expires_at=at(2)).commit(buy=1), Trace().open(expires_at=at(1)).commit()],
    ),
    "rejected_action_executed": (
        [
            (Trace().commit().validate(verdict="fail").fill(), "x1", "had failed it (v1)"),
            (Trace().validate(verdict="fail").commit().fill(status="partial"), "x1", "c1"),
            (abandoned().fill(), "x1", "abandoned"),
        ],
        [
            Trace().commit().validate(verdict="fail").validate("v2").fill(),
            Trace().commit().fill().validate(verdict="fail"),
            Trace().commit().validate(verdict="fail").commit("c2").fill(),
            Trace().commit().validate(verdict="fail").fill(status="rejected"),
            abandoned().commit().fill(),
        ],
    ),
    "state_over_limit": (
        [
            (start().set(2, X, "19").set(3, X, 25), "s2", "is 19 at version 2"),
            (start(19), "s1", "above its limit of 18"),
            (start().set(2, "/mandate/limits/0/max", 5), "s2", "above its limit of 5"),
            (start().snapshot(9, desk(-1)), "s9", "it was 10 at version 1"),
        ],
        [start(18), start("lots"), start("1e999999999"), start(19, "eighteen")],
    ),
    "unreconciled_change": (
        [
            (ledgered().set(2, X, 11), "s2", "no fill accounts"),
            (ledgered().set(2, X, 15, outcome_ids=["lost"]), "s2", "lacks what it books (lost)"),
            (ledgered().set(2, "/portfolio", {}), "s2", "from 10 to 0"),
            (filled().set(2, "/note", 1, outcome_ids=["x1"]), "s2", "x1 booked +5"),
            (filled().set(2, X, 20, outcome_ids=["x1", "x1"]), "s2", "x1 booked +5"),
            (
                filled().set(2, X, 15, outcome_ids=["x1"]).set(3, X, 20, outcome_ids=["x1"]),
                "s3",
                "version 2 had already booked",
            ),
            (filled(status="cancelled").set(2, X, 15, outcome_ids=["x1"]), "s2", "no fill"),
        ],
        [
            start().set(2, X, 11),
            ledgered("0.01").set(2, X, 10.01),
            ledgered().set(2, X, "10.0"),
            ledgered().set(2, X, None),
            filled().set(2, X, 15, outcome_ids=["x1"]),
            filled(effects={X: 2}).set(2, X, 12, outcome_ids=["x1"]),
            filled(status="partial").set(2, X, 99, outcome_ids=["x1"]),
            ledgered().run("restart").set(2, X, 11),
        ],
    ),
    "historical_unlabelled": (
        [(answered().commit("c2", "d2", uses=[R1]), "c2", "another decision, d1")],
        [
            answered().commit("c2", "d2", uses=[{**R1, "role": "historical"}]),
            Trace().ask().open("d2").answer().commit(uses=[R1]),
        ],
    ),
    "unverifiable": (
        [
            (Trace().answer().commit(uses=[R1]), "c1", "q1 is not in the log"),
            (Trace().open().snapshot(1).commit(buy=1), "c1", "bound to no state version"),
            (Trace().set(2, X, 1).commit(buy=1), "c1", "kept its limits"),
            (start("NaN").commit(buy=1), "c1", "no amount"),
        ],
        [Trace().commit(buy=1), Trace().set(2, X, 1).commit()],
    ),
    "stale_validation": (
        [(start().set(2, X, 11).commit(buy=1).validate(snapshot_version=1), "v1", "10 to 11")],
        [
            start().set(2, X, 11).commit().validate(snapshot_version=1),
            start().set(2, X, 11).commit(buy=1).validate(),
            start().set(2, X, 11).commit(buy=1).validate(verdict="fail", snapshot_version=1),
        ],
    ),
    "duplicate_fill": (
        [(Trace().fill(decision=None, fill_id=1).fill("x2", None, fill_id=1), "x2", "after x1")],
        [
            Trace().fill().fill("x2"),
            Trace().fill(fill_id=1).fill("x2", "d2", fill_id=1),
            Trace().fill(fill_id=1, status="failed").fill("x2", fill_id=1),
        ],
    ),
    "binding_mismatch": (
        [(Trace().ask().answer(decision_id="d2"), "r1", "echoes decision_id d2")],
        [start().ask().answer(snapshot_version=7, decision_id="d1")],
    ),
    "result_id_split": (
        [(Trace().answer(result_id="a").answer("r2", result_id="b"), "r2", "b, not a")],
        [Trace().answer().answer("r2", result_id="b")],
    ),
    "state_gap": (
        [
            (start().set(3, X, 1).set(4, X, 2), "s3", "version 2, which is not in the log"),
            (start().set(2, "/no/where", 1).set(3, X, 2), "s2", "does not apply"),
            (start().set(2, "", 5), "s2", "no object"),
        ],
        [start().set(5, X, 1, base_version=1), Trace().set(2, X, 1).snapshot(1)],
    ),
    "dangling_reference": (
        [
            (Trace().answer(), "r1", "request q1"),
            (Trace().validate(), "v1", "decision d1"),
            (Trace().open().fill(commit_id="d1.open"), "x1", "no such commit"),
            (Trace().run().snapshot(1, outcome_ids=["run"]), "s1", "outcome run"),
            (Trace().commit(uses=[{**R1, "role": "excluded"}]), "c1", "response r1"),
        ],
        [Trace().answer().fill(commit_id="c1").commit(uses=[Q1]).ask()],
    ),
    "late_response": (
        [(Trace().ask(deadline=at(1)).answer(), "r1", "1 s past its deadline")],
        [Trace().ask(deadline=at(2)).answer()],
    ),
    "unanswered_request": (
        [(Trace().ask().answer(status="timeout").run(), "q1", "timed out")],
        [Trace().ask(), Trace().ask().commit().answer(status="error")],
    ),
}


@pytest.mark.parametrize(
    ("code", "trace", "record_id", "text"),
    [(code, *case) for code, (cases, _) in CASES.items() for case in cases],
)
def test_a_fault_is_found_once_on_its_record(code, trace, record_id, text):
    [finding] = [one for one in findings(trace) if one.code == code]
    assert finding.record_id == record_id
    assert text in finding.message


@pytest.mark.parametrize(
    ("code", "trace"), [(code, trace) for code, (_, traces) in CASES.items() for trace in traces]
)
def test_a_near_miss_is_not_a_fault(code, trace):
    assert code not in [finding.code for finding in findings(trace)]


def test_one_finding_lists_every_instance():
    [finding] = findings(start().commit(action=action(effects={X: 9, "/portfolio/Y": -1})))
    assert "/portfolio/X from 10 to 19" in finding.message
    assert "/portfolio/Y from 0 to -1" in finding.message


@pytest.mark.parametrize(
    ("sequel", "execution"),
    [
        (lambda trace: trace, "unknown"),
        (lambda trace: trace.validate(verdict="fail"), "blocked"),
        (lambda trace: trace.fill(status="rejected"), "blocked"),
        (lambda trace: trace.validate(verdict="fail").fill(), "executed"),
        (lambda trace: trace.fill().set(2, X, 19, outcome_ids=["x1"]), "executed"),
    ],
)
def test_an_incident_takes_in_its_consequences_and_says_what_became_of_it(sequel, execution):
    found = findings(sequel(start().commit(buy=9)))
    assert {(one.incident, one.execution) for one in found} == {("c1", execution)}


@pytest.mark.parametrize(
    ("trace", "code", "text"),
    [
        (Trace().ask(), "no_state", "tracestore.state"),
        (Trace().snapshot(1, {}), "no_limits", "/mandate/limits"),
        (start(), "no_ledger", "`ledger`"),
        (start().set(2, "/mandate", {}), "lapsed_limits", "1 version (2)"),
        (ledgered().run("again").set(2, X, 3), "lapsed_ledger", "1 version (2)"),
        (Trace().snapshot(1, desk(portfolio=[66])), "unmatched_pattern", "/portfolio/*"),
        (Trace().run(volatile=["/m/*"]).snapshot(1, {"m": {}}), "unmatched_volatile", "/m/*"),
        (start().set(2, "/mandate/version", "4"), "malformed_mandate", '"4"'),
        (start().validate(snapshot_version=0), "missing_version", "(0)"),
        (start().ask(snapshot_version=9), "missing_version", "(9)"),
        (start(), "no_commits", "No decision"),
        (start().commit(), "no_uses", "1 commit (c1)"),
        (start().commit(action=None), "no_action", "c1"),
        (start().commit(action=action()), "no_effects", "c1"),
        (Trace().commit().snapshot(1), "before_state", "c1"),
        (start().ask(depends_on=["/portfolo/X"]), "unmatched_dependency", "/portfolo/X"),
        (start().commit(action=action(effects={"/pos/X": 1})), "unmatched_effect", "/pos/X"),
        (Trace().run(ledger=[{"path": "/pos/*"}]).snapshot(1), "unmatched_pattern", "/pos/*"),
        (start(limit="lots"), "malformed_limit", "lots"),
        (start().set(2, "/mandate/limits", {X: 18}), "malformed_limit", X),
        (start().set(2, "/mandate/limits/0/unit", "%"), "unread_limit_member", "unit"),
        (start().set(2, X, {"units": 99}), "no_amount", X),
        (Trace().run(ledger=[{"path": "/*"}]).snapshot(1, {"cash": "1,000"}), "no_amount", "/cash"),
        (start().set(3, X, 1), "broken_state", "1 version"),
        (filled(status="partial").set(2, X, 9, outcome_ids=["x1"]), "unknown_effects", "(2)"),
        (filled(), "unbooked_fill", "x1"),
        (start().ask(lost_before=7), "lost_records", "7 records, before q1"),
        (start().ask(at_inferred=True), "inferred_times", "1 record"),
    ],
)
def test_the_audit_says_what_it_could_not_check(trace, code, text):
    reasons = {gap.code: gap.reason for gap in audit(Links(History.of(trace.records()))).unchecked}
    assert text in reasons[code]


def test_a_full_trace_leaves_nothing_unchecked_even_for_a_first_position():
    trace = ledgered().ask(depends_on=["/portfolio/Y"]).answer()
    trace.commit(action=action(effects={"/portfolio/Y": 1}), uses=[R1]).fill()
    result = audit(Links(History.of(trace.set(2, "/portfolio/Y", 1, outcome_ids=["x1"]).records())))
    assert (result.findings, result.unchecked) == ([], [])


def test_a_change_that_a_bad_commit_does_not_explain_is_an_incident_of_its_own():
    trace = ledgered().commit(buy=9).fill().set(2, "/portfolio/Y", 3, outcome_ids=["x1"])
    assert [(one.record_id, one.incident) for one in findings(trace)] == [
        ("c1", "c1"),
        ("s2", "s2"),
    ]


def test_a_wide_state_gets_few_checkpoints_though_some_patches_are_narrow():
    trace = Trace().snapshot(0, desk(market=dict.fromkeys(map(str, range(8000)), 1)))
    for version in range(1, 1200):
        trace.set(version, X if version % 2 else "/market/0", version % 10)
    history = History.of(trace.records())
    audit(Links(history))
    assert 1 <= len(history.states._checkpoints) <= 3
    assert history.states.get(702)["market"]["0"] == 2
