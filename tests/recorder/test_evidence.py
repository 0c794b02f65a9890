"""Asking again, and what an answer says of its own source."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.recorder.tools import BUY, X, audited, codes, fits, records
from tests.support import desk
from tracestore import Claim, Recorder, Reply, TracestoreError
from tracestore.recorder import past_states


def cited(path):
    commit = [step for step in records(path, "decision") if step.phase == "committed"][-1]
    return [use.response_id for use in commit.uses]


def assert_found(rec, path, commit, expected):
    rec.close()
    later = [finding for finding in audited(path) if finding.record_id == commit.id]
    assert codes(commit.findings) == expected
    assert [f.message for f in commit.findings] == [f.message for f in later]


@pytest.mark.parametrize("way", ["ask", "refresh", "refresh_sync"])
def test_only_the_later_answer_to_a_question_is_cited(rec, logged, path, way):
    with rec.decision() as d:
        first = d.ask_sync(fits, {"a": 1, "b": 2}, depends_on=[X], timeout=25, cost=2)
        rec.fill(effects={X: 1})
        if way == "ask":
            d.rebind()
            later = d.ask_sync(fits, {"b": 2, "a": 1}, depends_on=[X], timeout=25, cost=2)
        else:
            later = asyncio.run(d.refresh(first)) if way == "refresh" else d.refresh_sync(first)
        assert (d.version, later.output) == (2, {"fits": True})
        assert d.context(first, later) == '[current] fits: {"fits":true}'
        commit = d.commit_sync("buy", effects=BUY, needs=fits)
    asked = [(r.input, r.depends_on, r.deadline - r.at, r.cost) for r in logged("request")]
    assert asked[0] == asked[1] and cited(path) == [later.id]
    assert_found(rec, path, commit, [])


def test_an_answer_supersedes_an_error_or_silence_but_not_the_other_way(rec):
    with rec.decision() as d:
        d.request("risk", "X").fail(ConnectionError())
        d.request("risk", "X")
        d.request("risk", "X").deliver(True)
        assert d.check("buy", effects=BUY) == []
        d.request("risk", "X").time_out()
        assert codes(d.check("buy", effects=BUY)) == ["unanswered_treated_as_resolved"]


def test_an_answer_that_is_excluded_supersedes_nothing(rec):
    with rec.decision() as d:
        first = d.ask_sync(fits, "X", depends_on=[X])
        rec.fill(effects={X: 1})
        d.exclude(d.refresh_sync(first))
        assert codes(d.check("buy", effects=BUY)) == ["obsolete_claim_used"]


@pytest.mark.parametrize(
    "tools",
    [(lambda: 1, lambda: 2), (partial(fits, "X"), partial(fits, "Y"))],
)
def test_calls_that_only_look_alike_are_both_cited(rec, path, tools):
    with rec.decision() as d:
        answers = [d.ask_sync(tool) for tool in tools]
        d.commit_sync("buy", effects=BUY, timeout=60)
    assert cited(path) == [answer.id for answer in answers]


def test_a_late_answer_can_be_refreshed_and_a_callbacks_cannot(rec):
    with rec.decision() as d:
        earlier, delivered = d.ask_sync(fits, depends_on=[X]), d.request("risk").deliver(True)
    rec.fill(effects={X: 1})
    with rec.decision() as d:
        assert not d.admit(earlier) and d.admit(d.refresh_sync(earlier))
        assert d.check("buy", effects=BUY) == []
        with pytest.raises(TracestoreError, match="did not come from `ask`"):
            d.refresh_sync(delivered)


def test_an_order_needs_the_tools_that_it_names(rec, path):
    with rec.decision() as d:
        assert codes(d.check("buy", effects=BUY, needs="fits")) == ["needed_answer_missing"]
        d.context(d.ask_sync(fits, depends_on=[X]))
        assert d.check("buy", effects=BUY, needs=[fits]) == []
        answer = d.ask_sync(fits, depends_on=[X])
        rec.fill(effects={X: 1})
        d.rebind()
        d.context(answer)
        commit = d.commit_sync("buy", effects=BUY, needs=["fits"])
    assert_found(rec, path, commit, ["needed_answer_missing"])


@pytest.mark.parametrize("where", ["memory", "queue or log", "earlier run"])
@pytest.mark.parametrize("says", ["source_at", "snapshot_version"])
@pytest.mark.parametrize("stale", [False, True])
def test_an_answer_from_a_cache_is_caught(path, monkeypatch, where, says, stale):
    monkeypatch.setattr(past_states, "_MOST_RECENT", 1000 if where == "memory" else 2)
    rec, moments = Recorder(path, "desk-1"), []
    for held in (10, 11):
        version = rec.state(desk(held))
        moments.append({"source_at": datetime.now(UTC), "snapshot_version": version})
        for tick in range(3):
            rec.set("/tick", tick)
    if where == "earlier run":
        rec.close()
        rec = Recorder(path, "desk-1")
    said = {says: moments[0 if stale else 1][says]}
    claim = Claim(id="room", type="conclusion", depends_on=[X], source_at=said.get("source_at"))
    with rec.decision() as d:
        reply = Reply(claims=[claim], snapshot_version=said.get("snapshot_version"))
        assert d.admit(d.ask_sync(lambda: reply, depends_on=[X])).usable != stale
        commit = d.commit_sync("buy", effects=BUY)
    assert_found(rec, path, commit, ["obsolete_claim_used"] * stale)


def test_an_answer_that_echoes_another_decision_is_caught(rec, path):
    with rec.decision() as d, rec.decision() as other:
        d.request("risk").deliver(Reply(True, decision_id=other.id, mandate_version=1))
        commit = d.commit_sync("buy", effects=BUY)
    assert_found(rec, path, commit, ["crossed_answer_used"])


def test_a_claim_holds_while_the_state_is_in_its_range(rec):
    claim = Claim(id="room", type="conclusion", holds_while=[{"path": X, "max": 13}])
    with rec.decision() as d:
        answer = d.ask_sync(lambda: claim, depends_on=[X])
        for held, usable in [(13, True), (14, False)]:
            rec.set(X, held)
            assert d.admit(answer).usable == usable


def test_each_type_of_claim_has_its_greatest_age(path):
    then = datetime.now(UTC) - timedelta(hours=1)
    claims = [Claim(id=kind, type=kind, source_at=then) for kind in ("rule", "observation")]
    with Recorder(path, "desk-1", max_age={"observation": 30, "rule": timedelta(1)}) as rec:
        d = rec.decision()
        verdict = d.admit(d.ask_sync(lambda: claims))
    assert [claim.disposition for claim in verdict.claims] == ["admit", "refresh"]
