import pytest

from tests.support import Trace, at, desk
from tracestore import Change
from tracestore.replay.history.fold import History
from tracestore.replay.rules.admission import admissions

X = ["/portfolio/X"]


def admitted(trace, response="r1"):
    [admission] = admissions(History.of(trace.records()), response)
    return admission


def dispositions(trace, response="r1"):
    return [claim.disposition for claim in admitted(trace, response).claims]


def claim(type="conclusion", **fields):
    return [{"id": "c", "type": type, **fields}]


@pytest.mark.parametrize(
    ("asked", "claims", "changed", "expected"),
    [
        (X, claim(), "/portfolio/X", "recompute"),
        (X, claim(), "/portfolio/Y", "admit"),
        (X, claim(depends_on=["/portfolio/Y"]), "/portfolio/X", "recompute"),
        (None, claim(depends_on=X), "/portfolio/Y", "admit"),
        (None, claim(), "/portfolio/Y", "recompute"),
        (None, claim(), "/market", "admit"),
        (["/market"], claim(), "/market", "recompute"),
        ([], claim(), "/portfolio/X", "admit"),
        ([], claim(), "/mandate/note", "recompute"),
        (X, claim("rule"), "/portfolio/X", "admit"),
        (X, claim("rule"), "/mandate/note", "admit"),
        (None, claim("observation", depends_on=X), "/portfolio/X", "refresh"),
        (X, None, "/portfolio/Y", "recompute"),
        (X, [], "/portfolio/Y", "recompute"),
    ],
)
def test_a_claim_goes_stale_with_what_it_depends_on(asked, claims, changed, expected):
    trace = Trace().run(volatile=["/market"]).snapshot(1).ask(depends_on=asked).set(2, changed, 16)
    assert dispositions(trace.answer(claims=claims)) == [expected]


def test_a_disposition_comes_with_its_reason_and_what_changed():
    trace = Trace().snapshot(1).ask(depends_on=X).set(2, "/portfolio/X", 16)
    [stale] = admitted(trace.answer(claims=claim(source_at=at(2)))).claims
    assert stale.reason == "/portfolio/X went from 10 to 16 (version 1 to 2)"
    assert stale.changes == [Change("/portfolio/X", 10, 16)]
    assert stale.depends_on == ["/portfolio/X", "/mandate"]
    assert stale.source_at.second == 2


def test_what_changed_is_capped_in_number_and_in_size():
    wide = {f"k{number:02}": "x" * 5000 for number in range(50)}
    [stale] = admitted(Trace().snapshot(1, {}).ask().snapshot(2, wide).answer()).claims
    assert len(stale.changes) == 10
    assert stale.changes[0].after.endswith("... (5,002 characters)")


def test_a_value_that_changed_back_has_not_changed():
    trace = Trace().snapshot(1).ask().set(2, "/portfolio/X", 16).set(3, "/portfolio/X", 10.0)
    assert dispositions(trace.answer()) == ["admit"]


def test_a_claim_is_valid_up_to_and_at_its_expiry():
    def arriving(second):
        return Trace().ask().answer(t=second, claims=claim("observation", valid_until=at(9)))

    assert dispositions(arriving(9)) == ["admit"]
    assert dispositions(arriving(9.000001)) == ["refresh"]


def test_a_superseded_mandate_voids_conclusions_alone():
    state = {"mandate": {"version": 4}}
    claims = [{"id": "a", "type": "conclusion"}, {"id": "b", "type": "rule"}]
    trace = Trace().snapshot(1, state).ask(mandate_version=3).answer(claims=claims)
    assert dispositions(trace) == ["recompute", "admit"]
    assert admitted(trace).claims[0].reason == "the mandate went from version 3 to 4"
    assert admitted(trace).late == ["state_changed"]


@pytest.mark.parametrize(
    ("trace", "reason"),
    [
        (Trace().answer(), "its request q1 is not in the log"),
        (Trace().ask().answer(status="error", claims=claim()), "its status is error"),
        (Trace().ask().snapshot(1).answer(), "bound to no state version"),
        (Trace().snapshot(1).ask().set(3, "/a", 1).answer(), "patch to version 2, which is not"),
        (Trace().snapshot(5).ask(snapshot_version=2).answer(), "version 2 is not in the log"),
    ],
)
def test_what_cannot_be_told_is_unverifiable(trace, reason):
    [found] = admitted(trace).claims
    assert found.disposition == "unverifiable"
    assert reason in found.reason
    assert admitted(trace).late == []


@pytest.mark.parametrize(
    ("ending", "ended"),
    [
        (lambda trace: trace.commit(), True),
        (lambda trace: trace.add("decision", "end", decision_id="d1", phase="abandoned"), True),
        (lambda trace: trace.open("d2"), True),
        (lambda trace: trace.ask("q2", "d2"), True),
        (lambda trace: trace.run(), True),
        (lambda trace: trace.open("d2", thread="other"), False),
        (lambda trace: trace.ask("q2", "d1"), False),
        (lambda trace: trace.commit("c0", "d0"), False),
    ],
)
def test_a_conclusion_is_historical_once_its_decision_has_ended(ending, ended):
    trace = ending(Trace().open("d0").ask()).answer()
    assert dispositions(trace) == ["historical" if ended else "admit"]
    assert admitted(trace).late == ["decision_ended"] * ended


def test_a_repeat_is_equal_as_data_and_a_correction_is_no_repeat():
    trace = Trace().ask().answer(output={"a": 1, "b": 2}).answer("r2", output={"b": 2.0, "a": 1})
    trace.answer("r3", output={"a": True, "b": 2}).answer("r4", output={"a": True, "b": 2})
    found = [dispositions(trace, id) for id in ("r1", "r2", "r3", "r4")]
    assert found == [["admit"], ["duplicate"], ["admit"], ["duplicate"]]


def test_a_timeout_is_never_late_and_an_error_can_be():
    trace = Trace().ask(deadline=at(1)).answer(status="timeout").answer("r2", status="error")
    assert (admitted(trace).late, admitted(trace).claims) == ([], [])
    assert admitted(trace, "r2").late == ["past_deadline"]


def test_a_response_may_come_before_its_request_and_a_patch_before_its_base():
    trace = Trace().set(2, "/portfolio/X", 16).answer().snapshot(1, desk()).ask(snapshot_version=1)
    assert dispositions(trace) == ["recompute"]


def test_log_order_breaks_a_tie_in_time():
    def tied(*steps):
        trace = Trace().snapshot(1).ask()
        for step in steps:
            step(trace)
        return dispositions(trace)

    change, answer = (lambda t: t.set(2, "/portfolio/X", 1, t=5)), (lambda t: t.answer(t=5))
    assert (tied(change, answer), tied(answer, change)) == (["recompute"], ["admit"])


def test_an_admitted_claim_says_when_there_was_nothing_to_compare():
    ahead = admitted(Trace().snapshot(1).ask(snapshot_version=9).answer())
    assert ahead.claims[0].reason == "it is about version 9, which the state had not reached"
    misspelt = admitted(Trace().snapshot(1).ask(depends_on=["/x"]).answer(claims=claim()))
    assert misspelt.claims[0].reason.endswith("but the state has nothing at /x")
