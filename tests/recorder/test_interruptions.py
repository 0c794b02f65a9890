"""An exception or a signal handler may land on any line, and the books stay whole."""

import asyncio
import gc
import linecache
import signal
import sys
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import tracestore
from tests.recorder.test_safety import run_script
from tests.recorder.tools import (
    BUY,
    X,
    audited,
    locked,
    order,
    position,
    records,
    state,
    trader,
)
from tracestore import CommitRefused, Store
from tracestore.recorder import bookmarks, current_state, tally

OURS = str(Path(tracestore.__file__).parent)
WATCHED = (f"{OURS}/recorder/", f"{OURS}/replay/history/")


class Interrupt(BaseException):
    """What Ctrl-C would be, without stopping the tests."""


def interrupt():
    raise Interrupt


def is_leaving_a_lock(frame):
    """Python runs no signal handler between the end of a `with` block and the lock's release."""
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    return line.strip().startswith("with ") and line.rstrip().endswith("lock:")


def at_line(number, handler, work):
    """Run `work`, and `handler` before the line with this number. False if it has fewer lines."""
    lines = count()

    def on_line(frame, event, arg):
        if event == "line" and not is_leaving_a_lock(frame) and next(lines) == number:
            handler()
        return on_line

    before = sys.gettrace()
    gc.disable()
    sys.settrace(
        lambda frame, *_: on_line if frame.f_code.co_filename.startswith(WATCHED) else None
    )
    try:
        with suppress(Interrupt):
            work()
    finally:
        sys.settrace(before)
        gc.enable()
    return next(lines) > number


@pytest.fixture(autouse=True)
def frequent_upkeep(monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 8)
    monkeypatch.setattr(bookmarks, "SPACING", 50)
    monkeypatch.setattr(current_state, "SNAPSHOT_EVERY", 7)


def assert_whole(rec, path):
    """The log, the audit and a restart all agree with what the recorder holds."""
    held, orders = rec.current, rec.orders()
    rec.close(timeout=60)
    versions = [record.version for record in records(path, "state")]
    assert versions == list(range(1, len(versions) + 1))
    assert state(path) == held and audited(path, "error") == []
    assert not any(record.lost_before for record in records(path))
    with trader(path) as again:
        assert (again.current, again.orders()) == (held, orders)


def test_a_fill_is_booked_wholly_or_not_at_all(path):
    rec = trader(path, limit=10**6, held=0)
    order(rec, 10**6, order_id="O")
    for number in count():

        def fill(number=number):
            return rec.fill(order_id="O", effects={X: 1}, fill_id=number, status="partial")

        reached = at_line(number, interrupt, fill)
        booked = position(rec) - number
        assert booked in (0, 1) and (fill() is None) == booked
        assert position(rec) == number + 1 == 10**6 - rec.orders()[0].remaining[X]
        if not reached:
            break
    assert number > 200
    assert_whole(rec, path)
    assert len(records(path, "outcome")) == number + 1


def test_a_value_is_set_wholly_or_not_at_all(path):
    rec = trader(path)
    for number in count():
        before = rec.current
        reached = at_line(number, interrupt, lambda n=number: rec.set(f"/market/S{n % 5}", n))
        market = {**before.get("market", {}), f"S{number % 5}": number}
        assert rec.current in (before, {**before, "market": market})
        rec.set("/turn", number)
        if not reached:
            break
    assert number > 50
    assert_whole(rec, path)


def test_a_commit_that_is_cut_short_leaves_no_order_open(path):
    rec = trader(path, limit=10**6, enforce=False)
    unreturned = 0
    for number in count():
        made = []
        with rec.decision() as d:
            work = lambda d=d, made=made: made.append(d.commit_sync("buy", effects=BUY, timeout=0))  # noqa: E731
            reached = at_line(number, interrupt, work)
        open_ids = [one.id for one in rec.orders()]
        assert open_ids == [one.id for one in made] or not made
        unreturned += len(open_ids) - len(made)
        for id in open_ids:
            rec.fill(id, status="cancelled")
        if not reached:
            break
    assert number > 200 and unreturned == 0
    assert_whole(rec, path)
    assert audited(path) == []


@pytest.mark.parametrize("outer", ["fill", "set", "commit"])
def test_a_signal_handler_may_book_a_fill_in_the_midst_of_anything(path, outer):
    rec = trader(path, limit=10**6, held=0, enforce=False)
    order(rec, 10**5, order_id="O")
    fills = count()

    def fill():
        assert rec.fill(order_id="O", effects={X: 1}, fill_id=next(fills), status="partial")

    def commit():
        rec.fill(order(rec, 1, timeout=0, depends_on=[]), status="rejected")

    work = {"fill": fill, "set": lambda: rec.set("/turn", rec.version), "commit": commit}[outer]
    for number in count(0, {"fill": 3, "set": 1, "commit": 11}[outer]):
        if not at_line(number, fill, work):
            break
    assert position(rec) == next(fills) == 10**5 - rec.orders()[0].remaining[X]
    assert_whole(rec, path)


def test_a_signal_handler_may_finish_the_commit_that_is_settling_its_decision(path, monkeypatch):
    monkeypatch.setitem(globals(), "WATCHED", f"{OURS}/recorder/open_decisions.py")
    rec = trader(path, limit=10**6, held=0)
    for number in count():
        work = partial(order, rec, timeout=60, depends_on=[])
        if not at_line(number, partial(rec.fill, effects={X: 1}), work):
            break
    assert position(rec) == number > 5 and len(rec.orders()) == number + 1
    assert_whole(rec, path)


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize("stalled", [False, True])
def test_a_commit_whose_task_is_cancelled_is_withdrawn(path, stalled, earlier):
    async def cancel(d):
        task = asyncio.create_task(d.commit("buy", effects=BUY, timeout=60))
        await asyncio.sleep(0)
        assert stalled or rec.flush(60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with trader(path) as rec:
        with rec.decision() as d:
            if earlier:
                d.commit_sync("buy", effects={X: 1}, timeout=60)
            assert rec.flush(60)
            with locked(path) if stalled else nullcontext():
                asyncio.run(cancel(d))
        left = rec.orders()
        assert len(left) == earlier
    [verdict] = records(path, "validation")
    assert "withdrawn: CancelledError" in verdict.checks[0].detail["message"]
    assert audited(path) == []
    with trader(path) as rec:
        assert rec.orders() == left
        order(rec, 7)
        with pytest.raises(CommitRefused):
            order(rec, 2)


@pytest.mark.parametrize(
    ("handler", "durable", "closed"),
    [("signal.SIG_DFL", True, False), ("lambda *_: sys.exit()", False, True)],
)
def test_a_fill_just_before_sigterm_survives(path, handler, durable, closed):
    body = f"""
        import signal
        rec.close()
        signal.signal(signal.SIGTERM, {handler})
        with tracestore.Recorder(sys.argv[1], "desk-1", orders=True) as rec:
            rec.fill(effects={{"/X": 5}}, fill_id="F1", durable={durable}, timeout=60)
            signal.raise_signal(signal.SIGTERM)
    """
    assert run_script(path, body).returncode == (0 if closed else -signal.SIGTERM)
    assert state(path) == {"X": 5} and records(path, "run")[-1].closed == closed
    with Store(path) as store:
        assert ("unclosed_run" in {one.code for one in store.audit().unchecked}) != closed
