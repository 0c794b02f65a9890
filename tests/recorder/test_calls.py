import asyncio
import contextvars
import gc
import threading
from datetime import timedelta
from decimal import Decimal
from functools import partial

import pytest

from tests.recorder.tools import BUY, X, audited, codes, eventually, fits, records
from tests.support import desk
from tracestore import Claim, Recorder, Reply, TracestoreError

LOT = Claim(id="lot", type="rule", text="X trades in lots of 1")
ROOM = Claim(id="room", type="conclusion", text="5 more fit", value=True, depends_on=[X])


async def async_fits(question):
    await asyncio.sleep(0)
    return {"fits": True}


class Desk:
    async def __call__(self, question):
        return {"fits": True}


def asking(d, *args, **options):
    return asyncio.run(d.ask(*args, **options))


def asking_sync(d, *args, **options):
    return d.ask_sync(*args, **options)


def asking_sync_in_a_loop(d, *args, **options):
    async def main():
        return d.ask_sync(*args, **options)

    return asyncio.run(main())


every_way = pytest.mark.parametrize("ask", [asking, asking_sync, asking_sync_in_a_loop])


@every_way
@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("tool", [fits, async_fits, Desk(), lambda text: async_fits(text)])
def test_any_function_can_be_asked(rec, ask, tool, timeout):
    with rec.decision() as d:
        answer = ask(d, tool, "room?", timeout=timeout)
    assert (answer.status, answer.output) == ("complete", {"fits": True})


def test_the_request_is_bound_to_the_decision_and_its_state(rec, logged):
    plan = {"requests": [{"tool": "fits", "wait_s": 25}], "branches": {"complete": "buy"}}
    with rec.decision(expires_in=timedelta(seconds=30), plan=plan) as d:
        rec.set("/mandate/version", 2)
        answer = d.ask_sync(partial(fits), "room?", depends_on=[X], timeout=25)
    [request], [response], [opened, abandoned] = map(logged, ["request", "response", "decision"])
    assert (request.decision_id, request.tool, request.input) == (d.id, "fits", "room?")
    assert (request.snapshot_version, request.mandate_version) == (1, 1)
    assert request.deadline - request.at == timedelta(seconds=25)
    assert (opened.plan, opened.expires_at - opened.at) == (plan, timedelta(seconds=30))
    assert abandoned.phase == "abandoned"
    assert (response.id, response.request_id) == (answer.id, request.id)
    conclusion = Claim(id="output", type="conclusion", depends_on=[X])
    assert response.claims == answer.claims == [conclusion]


def test_a_model_call_with_keywords_and_a_cost(rec, logged):
    with rec.decision() as d:
        options = {"tool": "gpt", "type": "model", "cost": 0.002, "upstream": "vendor"}
        assert d.ask_sync(int, "11", kwargs={"base": 2}, **options).output == 3
    [request] = logged("request")
    assert (request.type, request.cost, request.upstream) == ("model", Decimal("0.002"), "vendor")
    assert request.input == {"args": ["11"], "kwargs": {"base": 2}}


def test_the_quick_and_the_checked_way_store_the_same_fields(path):
    for agent, redact in [("quick", None), ("checked", dict)]:
        with Recorder(path, agent, redact=redact) as rec, rec.decision(thread=7) as d:
            rec.state(desk())
            d.request("é", None).deliver(None)
            d.request("llm", {"a": 0.1}, type="model", depends_on=[], upstream="u").deliver([None])
    own = {"agent", "id", "at", "decision_id", "request_id"}
    calls = [r for r in records(path) if r.kind in ("request", "response")]
    fields = [record.model_dump(exclude=own, warnings=False) for record in calls]
    assert len(fields) == 8 and fields[:4] == fields[4:]


@pytest.mark.parametrize(
    ("result", "output"),
    [
        ([LOT, ROOM], None),
        ({"fits": True, "claims": [LOT, ROOM]}, {"fits": True}),
        (Reply("yes", [LOT, {**ROOM.model_dump(warnings=False)}]), "yes"),
    ],
)
def test_a_tool_may_return_typed_claims(rec, logged, result, output):
    with rec.decision() as d:
        assert d.ask_sync(lambda: result).claims == [LOT, ROOM]
    [response] = logged("response")
    assert (response.claims, response.output) == ([LOT, ROOM], output)


@every_way
@pytest.mark.parametrize("error", [KeyError("X"), TimeoutError("its own"), SystemExit(3)])
def test_an_exception_is_recorded_and_raised_again(rec, logged, ask, error):
    def broken():
        raise error

    with pytest.raises(type(error)) as raised, rec.decision() as d:
        ask(d, broken, timeout=60)
    assert raised.value is error
    [response] = logged("response")
    assert (response.status, response.output["error"]) == ("error", type(error).__name__)
    assert logged("decision")[-1].rationale == f"raised {type(error).__name__}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depends_on": ["portfolio"]}, "depends_on"),
        ({"depends_on": [3]}, "depends_on"),
        ({"type": "llm"}, "`type` must be"),
        ({"timeout": "soon"}, "`timeout` must be"),
    ],
)
def test_a_bad_question_is_not_asked(rec, logged, options, message):
    with rec.decision() as d, pytest.raises(TracestoreError, match=message):
        d.ask_sync(pytest.fail, **options)
    assert logged("request") == []


def test_a_plain_function_blocks_no_loop_and_keeps_its_context(rec):
    name, released = contextvars.ContextVar("name"), threading.Event()

    async def main():
        name.set("desk")
        asyncio.get_running_loop().call_soon(released.set)
        async with rec.decision() as d:
            return await d.ask(lambda: released.wait(60) and name.get())

    assert asyncio.run(main()).output == "desk"


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_late_reply_is_recorded_and_offered_once(rec, logged, cancelled):
    async def main():
        released = asyncio.Event()
        with rec.decision() as first:
            if cancelled:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(first.ask(released.wait), 0.01)
            else:
                assert (await first.ask(released.wait, timeout=0.01)).status == "timeout"
        with rec.decision() as second:
            released.set()
            assert (await second.ask(async_fits, "next")).output == {"fits": True}
            [late] = second.inbox()
            assert second.inbox() == []
            assert [claim.disposition for claim in second.admit(late).claims] == ["historical"]
        with rec.decision() as third:
            assert third.inbox() == []
        return late

    late = asyncio.run(main())
    replies = [r.status for r in logged("response") if r.request_id == logged("request")[0].id]
    assert (late.output, replies) == (True, ["timeout", "complete"])


def test_a_thread_that_outlives_its_timeout_is_still_heard(rec, logged):
    released = threading.Event()
    with rec.decision() as d:
        assert d.ask_sync(released.wait, timeout=0.01).status == "timeout"
        released.set()
        eventually(lambda: len(logged("response")) == 2)
        assert d.inbox() == []
        # The late answer came before the commit, but the decision never saw it.
        assert codes(d.check("buy", effects=BUY)) == ["unanswered_treated_as_resolved"]
    with rec.decision() as d:
        assert [answer.output for answer in d.inbox()] == [True]


def test_a_loop_that_ends_takes_its_tools_with_it(rec, logged):
    with rec.decision() as d:
        assert asking(d, asyncio.sleep, 3600, timeout=0.01).status == "timeout"
    assert [response.status for response in logged("response")] == ["timeout"]


def test_callback_code_delivers_apart(rec, path):
    async def main():
        with rec.decision() as d:
            call = d.request("risk", "room?", depends_on=[X], timeout=60)
            threading.Thread(target=rec.deliver, args=[call.id, True]).start()
            answer = await call.wait()
            again = call.deliver(True)
            assert d.admit(answer).usable
            assert d.check("buy", effects=BUY) == []
            assert d.admit(again).claims[0].disposition == "duplicate"
            return await d.commit("buy", effects=BUY)

    assert codes(asyncio.run(main()).findings) == codes(audited(path)) == ["duplicate_counted"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_request_that_has_left_memory_is_looked_up(target, restart):
    rec = Recorder(target, "desk-1")
    rec.state(desk())
    with rec.decision() as d:
        first = d.ask_sync(lambda: [LOT, ROOM])
    del d
    gc.collect()
    rec.set(X, 11)
    if restart:
        rec.close()
        rec = Recorder(target, "desk-1")
    with rec, rec.decision() as d:
        rec.deliver(first.request_id, [LOT, ROOM])
        rec.deliver("unknown", True)
        again, stray = d.inbox()
        assert [claim.disposition for claim in d.admit(again).claims] == ["admit", "recompute"]
        assert d.admit(stray).claims[0].disposition == "unverifiable"
        d.admit(first)
        commit = d.commit_sync("buy", effects=BUY)
    assert codes(commit.findings) == ["duplicate_counted", "obsolete_claim_used", "unverifiable"]
    later = [finding.message for finding in audited(target) if finding.record_id == commit.id]
    assert [finding.message for finding in commit.findings] == later


def test_concurrent_decisions_do_not_end_each_other(rec, logged, path):
    async def step():
        with rec.decision() as d:
            await d.ask(async_fits, "room?")
            await d.commit("hold", effects={})
        return d.thread

    async def main():
        return [*await asyncio.gather(step(), step(), step()), await step()]

    threads = asyncio.run(main())
    assert len(set(threads)) == 3 and threads[0] == threads[3] == ""
    assert audited(path) == []


def test_a_decision_in_a_named_thread_replaces_the_last(rec, path):
    call = rec.decision(thread="X").request("risk")
    with rec.decision(thread="X") as d:
        answer = call.deliver(True)
        assert d.inbox() == [answer]
    rec.close()
    assert codes(audited(path)) == ["late_response"]
    assert [step.phase for step in records(path, "decision")].count("abandoned") == 2
