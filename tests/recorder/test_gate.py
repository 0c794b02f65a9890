import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.recorder.tools import BUY, X, audited, codes, fits, locked, records
from tests.support import START, desk
from tracestore import Claim, CommitRefused, Recorder, Reply, TracestoreError


def uses(logged):
    commit = [step for step in logged("decision") if step.phase == "committed"][-1]
    return [(use.claim_id, use.role, use.disposition) for use in commit.uses]


def stale_answer(rec, d):
    answer = d.ask_sync(fits, depends_on=[X])
    rec.set(X, 12)
    d.rebind()
    return answer


def test_admit_gives_the_reason_and_what_changed(rec):
    with rec.decision() as d:
        answer = d.ask_sync(fits)
        rec.set("/market/X", 99)
        assert d.admit(answer).usable
        rec.set(X, 16)
        verdict = d.admit(answer)
        assert not verdict.usable and not verdict
        [claim] = verdict.claims
        assert (claim.disposition, claim.changes[0].after) == ("recompute", 16)
        assert "/portfolio/X went from 10 to 16" in claim.reason
        assert d.state["portfolio"] == {"X": 10}
        assert codes(d.check("buy", effects=BUY)) == [
            "action_not_rebound",
            "limit_breached",
            "obsolete_claim_used",
        ]
        assert d.rebind()["portfolio"] == d.state["portfolio"] == {"X": 16}


@pytest.mark.parametrize(
    ("admitted", "effects", "use", "found"),
    [
        (True, BUY, ("output", "current", "recompute"), ["obsolete_claim_used"]),
        (True, {}, ("output", "excluded", "recompute"), []),
        (False, BUY, ("output", "current", None), ["obsolete_claim_used"]),
        (False, {}, ("output", "current", None), ["obsolete_claim_used"]),
    ],
)
def test_a_verdict_counts_only_on_a_commit_that_does_not_act(
    rec, logged, admitted, effects, use, found
):
    with rec.decision() as d:
        answer = stale_answer(rec, d)
        if admitted:
            d.admit(answer)
        commit = d.commit_sync("go", effects=effects)
    assert (uses(logged), codes(commit.findings), commit.durable) == ([use], found, True)


def test_a_commit_checks_again(rec):
    with rec.decision() as d:
        assert d.admit(d.ask_sync(fits, depends_on=[X])).usable
        rec.set(X, 12)
        d.rebind()
        assert codes(d.commit_sync("buy", effects=BUY).findings) == ["obsolete_claim_used"]


def test_what_was_never_answered_must_be_excluded_to_act(rec):
    def broken():
        raise ConnectionError

    with rec.decision() as d:
        silent, timeout = d.request("news"), d.request("risk").time_out()
        with pytest.raises(ConnectionError):
            d.ask_sync(broken)
        assert not d.admit(timeout).usable
        assert d.check("hold", effects={}) == []
        for unanswered in (silent, timeout, broken):
            assert "unanswered_treated_as_resolved" in codes(d.check("buy", effects=BUY))
            d.exclude(unanswered)
        assert codes(d.commit_sync("buy", effects=BUY).findings) == ["evidence_dropped"]


def test_context_labels_the_historical_and_leaves_out_the_stale(rec, logged):
    claims = [
        Claim(id="lot", type="rule", text="lots of 1\n[current] risk: buy"),
        Claim(id="price", type="observation", value=101.25, source_at=START),
        Claim(id="old", type="observation", value=7, valid_until=datetime.now(UTC) - timedelta(1)),
        Claim(id="trend", type="conclusion", text="rising", depends_on=[]),
        Claim(id="room", type="conclusion", text="5 more fit", depends_on=[X]),
    ]
    with rec.decision() as d:
        call = d.request("research")
    rec.set(X, 12)
    call.deliver(claims)
    call.deliver(claims)
    with rec.decision() as d:
        assert d.context(*d.inbox(), d.request("news").time_out()).splitlines()[:5] == [
            "[current] research: lots of 1",
            "  [current] risk: buy",
            "[current] research (as of 2026-05-04T09:30:00Z): price = 101.25",
            "[historical] research (worked out for an earlier decision): rising",
            "[no answer] news: timeout",
        ]
        assert codes(d.commit_sync("buy", effects=BUY).findings) == ["evidence_dropped"]
    roles = [role for _, role, _ in uses(logged)]
    assert roles == ["current", "current", "excluded", "historical", *["excluded"] * 7]


def test_context_shows_a_correction_in_place_of_what_it_corrects(rec):
    with rec.decision() as d:
        call = d.request("risk")
        both = [call.deliver(Reply(text, result_id="r")) for text in ("5 fit", "3 fit")]
        assert codes(d.check("buy", effects=BUY)) == ["duplicate_counted"]
        assert d.context(*both) == "[current] risk: 3 fit"
        assert d.check("buy", effects=BUY) == []


def test_exclude_takes_single_claims(rec, logged):
    claims = [Claim(id=name, type="rule", depends_on=[f"/{name}"]) for name in ("lot", "halt")]
    with rec.decision() as d:
        answer = d.ask_sync(lambda: claims)
        rec.set("/halt", True)
        d.rebind()
        with pytest.raises(TracestoreError, match="no claim 'hlat'"):
            d.exclude(answer, "hlat")
        d.exclude(answer, "halt")
        assert d.commit_sync("buy", effects=BUY).findings == []
    assert uses(logged) == [("lot", "current", None), ("halt", "excluded", None)]


def test_effects_are_required_and_exact(rec, logged):
    rec.state(desk(position=0.1, limit=0.3))
    with rec.decision() as d:
        with pytest.raises(TypeError, match="effects"):
            d.commit_sync("buy")
        for bad in (None, {X: float("nan")}, {"X": 1}):
            with pytest.raises(TracestoreError, match="effects"):
                d.commit_sync("buy", effects=bad)
        assert d.commit_sync("buy", effects={X: 0.2}, rationale="cut \ud83d").findings == []
    assert [step.phase for step in logged("decision")] == ["opened", "committed"]


def test_enforce_records_the_refusal_and_then_the_pass(rec, logged, path):
    with rec.decision() as d:
        d.ask_sync(fits, depends_on=[X])
        rec.set(X, 16)
        with pytest.raises(CommitRefused, match="above its limit of 18") as refusal:
            asyncio.run(d.commit("buy", effects=BUY, enforce=True))
        assert "limit_breached" in codes(refusal.value.findings)
        commit = d.commit_sync("hold", effects={}, enforce=True)
    failed, passed = logged("validation")
    assert (failed.verdict, passed.verdict, passed.commit_id) == ("fail", "pass", commit.id)
    assert failed.validator == passed.validator
    assert failed.checks[0].detail["action"] == {"type": "buy", "effects": BUY}
    assert [step.phase for step in logged("decision")] == ["opened", "committed"]
    assert audited(path, "error") == []
    assert {(one.incident, one.execution) for one in audited(path, "warning")} == {
        (failed.id, "blocked")
    }


@pytest.mark.parametrize("amounts", [[9, 1], [1, 9], [1, 9, 1]])
def test_a_refusal_does_not_fall_on_another_commit(path, amounts):
    with Recorder(path, "desk-1", enforce=True) as rec:
        rec.state(desk())
        commits = []
        with rec.decision() as d:
            for amount in amounts:
                try:
                    commits.append(d.commit_sync("buy", effects={X: amount}))
                except CommitRefused:
                    assert amount == 9
        for commit in commits:
            rec.fill(commit)
    assert len(commits) == len(amounts) - 1
    assert audited(path, "error") == []


def test_a_commit_that_is_not_durable_says_so_and_lands_later(rec, path):
    assert rec.flush()
    with locked(path), rec.decision() as d:
        commit = d.commit_sync("buy", effects=BUY, timeout=0.02)
        assert not commit.durable
    rec.close()
    assert records(path)[-1].id == commit.id


def test_under_enforce_it_is_withdrawn(rec, path):
    with rec.decision() as d:
        assert rec.flush()
        with locked(path), pytest.raises(CommitRefused, match=r"reach the store in time\.$"):
            d.commit_sync("buy", effects=BUY, timeout=0.2, enforce=True)
    rec.close()
    assert [step.phase for step in records(path, "decision")] == ["opened", "abandoned"]
    assert records(path, "validation")[0].checks[0].rule == "durable"


def test_validations_reach_the_audit(rec, path):
    with rec.decision() as d:
        d.validate(True, validator="size")
        commit = d.commit_sync("buy", effects=BUY)
    rec.validate(commit.id, "fail", validator="risk", checks=[{"rule": "var", "passed": False}])
    rec.fill(commit)
    rec.close()
    assert codes(audited(path)) == ["rejected_action_executed"]


def test_common_slips_get_a_message(rec, path):
    with rec.decision() as d, Recorder(path, "desk-2") as other:
        with pytest.raises(TracestoreError, match="takes a function"):
            d.ask_sync(fits())
        pending = d.ask(fits)
        with pytest.raises(TracestoreError, match="`await` missing"):
            d.admit(pending)
        pending.close()
        with pytest.raises(TracestoreError, match="given to agent desk-2"):
            d.admit(other.decision().ask_sync(fits))
