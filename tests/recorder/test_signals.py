"""SIGTERM is the program's own affair. If its handler calls `sys.exit`, nothing is lost."""

import pytest

from tests.recorder.tools import records, script, state

PROGRAM = """
import signal, threading, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

def terminate():
    os.kill(os.getpid(), signal.SIGTERM)

def trade(rec):
    rec.set("/X", 0)
    for number in range(300):
        rec.fill(effects={"/X": 1}, fill_id=number)
"""

STALLED = """
import sqlite3
from tracestore.recorder.sink import Sink

rec = tracestore.Recorder(sys.argv[1], "desk-1")
assert rec.flush(60)
other_program = sqlite3.connect(sys.argv[1], isolation_level=None, check_same_thread=False)
other_program.execute("BEGIN IMMEDIATE")
trade(rec)
wait = Sink.wait

def interrupted_wait(*args):
    Sink.wait = wait
    try:
        terminate()
        time.sleep(60)
    finally:
        other_program.rollback()

Sink.wait = interrupted_wait
"""


def assert_all_is_there(target):
    assert len(records(target, "outcome")) == 300 and state(target) == {"X": 300}


def test_no_handler_is_installed(path):
    body = """
        import signal
        def handlers():
            return {one: signal.getsignal(one) for one in signal.valid_signals()}
        before = handlers()
        with tracestore.Recorder(sys.argv[1], "desk-1") as rec:
            rec.decision().commit_sync("hold", effects={}, timeout=60)
            print(handlers() == before, signal.set_wakeup_fd(-1))
    """
    assert script(path, body).stdout == "True -1\n"


def test_an_exit_from_a_handler_inside_with_loses_nothing(target):
    body = """
with tracestore.Recorder(sys.argv[1], "desk-1") as rec:
    trade(rec)
    terminate()
    time.sleep(60)
"""
    done = script(target, PROGRAM + body)
    assert (done.returncode, done.stderr) == (143, "")
    assert_all_is_there(target)


def test_an_exit_from_a_handler_on_an_event_loop_loses_nothing(path):
    body = """
import asyncio

async def main():
    async with tracestore.Recorder(sys.argv[1], "desk-1") as rec:
        trade(rec)
        threading.Timer(0.01, terminate).start()
        await asyncio.sleep(60)

asyncio.run(main())
"""
    done = script(path, PROGRAM + body)
    assert (done.returncode, done.stderr) == (143, "")
    assert_all_is_there(path)


@pytest.mark.parametrize("during", ["rec.flush()", "rec.close()", "pass  # The exit itself."])
def test_an_exit_from_a_handler_during_the_last_wait_loses_nothing(path, during):
    done = script(path, PROGRAM + STALLED + during)
    assert (done.returncode, done.stderr) == (0 if "pass" in during else 143, "")
    assert_all_is_there(path)
