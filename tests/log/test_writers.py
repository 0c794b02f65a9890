"""Many threads and processes on one log."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.log.faults import wait_for
from tests.log.tools import filled, python, row, state
from tracestore.log import locks
from tracestore.log.errors import Conflict, StoreUnavailable
from tracestore.log.log import Log
from tracestore.log.verify import verify
from tracestore.replay.errors import TracestoreError

RACE = """
import multiprocessing, sys
from tests.log.tools import filled, row
from tracestore.log.log import Log
from tracestore.log.targets import database_at

filled(":memory:"), database_at(sys.argv[1])  # So that no child lags behind, importing.

def write(number):
    start.wait()
    with Log(sys.argv[1]) as log:
        return sum(log.append([row(f"{number}.{n}"), row(f"both.{n}")]).appended for n in range(10))

fork = multiprocessing.get_context("fork")
start = fork.Barrier(6)
with fork.Pool(6) as pool:
    print(sum(pool.map(write, range(6), chunksize=1)))
"""


def test_processes_race_to_create_the_store_and_to_append(target):
    assert python(RACE, target).communicate()[0] == "70\n"
    with Log(target) as log:
        result = verify(log)
    assert (result.ok, result.records) == (True, 70)


@pytest.mark.parametrize("shared", [True, False], ids=["one log", "a log each"])
def test_threads_append_while_a_reader_follows(target, shared):
    start, first = threading.Barrier(6), Log(target) if shared else None

    def write(number):
        start.wait()
        with first or Log(target) as log:
            for n in range(15):
                log.append([row(f"{number}.{n}.{part}") for part in range(2)])
            try:
                return log.append([state(1, id=f"s{number}")]).appended
            except Conflict:
                return 0

    with ThreadPoolExecutor(6) as pool:
        winners = pool.map(write, range(6))
        with Log(target) as log:
            seen = [entry for _, entry in zip(range(181), log.follow(), strict=False)]
            assert sum(winners) == 1
            assert seen == list(log.scan())
            assert verify(log).ok
    places = {entry.id: entry.seq for entry in seen}
    assert all(places[id[:-1] + "0"] == seq - 1 for id, seq in places.items() if id.endswith(".1"))


def test_a_writer_that_waits_goes_before_one_that_comes_back(tmp_path):
    store, order = str(tmp_path / "store.db"), []

    def wait_in_line():
        with locks.AppendLock(store, 60):
            order.append("waiter")

    def someone_is_next():
        with open(f"{store}-queue") as queue:
            return not locks._lock(queue.fileno(), wait=False)

    with locks.AppendLock(store, 60):
        (waiter := threading.Thread(target=wait_in_line)).start()
        # Its first try holds the queue for an instant, so see it there twice.
        wait_for(lambda: someone_is_next() and not time.sleep(0.2) and someone_is_next(), "it")
    with locks.AppendLock(store, 60):
        order.append("holder")
    waiter.join()
    locks.close_idle(store)
    assert order == ["waiter", "holder"]


def test_a_stuck_writer_stalls_no_reader_and_times_other_writers_out(target):
    with filled(target) as stuck:
        with stuck.database.writing():
            other = Log(target, lock_timeout=0.2)
            assert len(list(other.scan())) == 7
            with pytest.raises(StoreUnavailable, match=r"Waited 0\.2 s"):
                other.append([row("x")])
        other.close()
        assert stuck.append([row("x")]).appended == 1, "the writer that gave up holds nothing"


FORKED = """
import os, sys
from tests.log.tools import row
from tracestore.log.log import Log

log = Log(sys.argv[1])
log.append([row("parent")])
log.head()
(opened, tell_opened), (closed, tell_closed) = os.pipe(), os.pipe()
if os.fork() == 0:
    log.append([row("child")])
    os.write(tell_opened, b".")
    os.read(closed, 1)
    log.append([row("orphan")])
    os._exit(0)
os.close(tell_opened)
os.read(opened, 1)
log.append([row("parent again")])
log.close()
os.write(tell_closed, b".")
os.wait()
"""


def test_a_forked_child_keeps_its_records_when_the_parent_closes(target):
    with python(FORKED, target) as script:
        assert script.wait() == 0
    with Log(target) as log:
        assert [entry.id for entry in log.scan()] == ["parent", "child", "parent again", "orphan"]


def test_a_batch_takes_few_statements(tmp_path):
    """Each statement gives up the GIL, and may wait long for it behind a busy agent."""
    with filled(tmp_path / "store.db") as log:
        statements = set()
        with log.database.writing() as connection:
            connection.set_trace_callback(statements.add)
        log.append([row(f"r{n}") for n in range(300)])
        assert 0 < sum(text.startswith("INSERT") for text in statements) <= 4


def test_a_claim_is_exclusive_within_a_process(target):
    with Log(target) as log, Log(target) as other:
        with log.lock_agent("a") as claim, other.lock_agent("b"):
            log.close()
            claim.renew()
            for either in (log, other):
                with pytest.raises(TracestoreError, match="Agent 'a' is already being recorded"):
                    either.lock_agent("a")
        claim.release()
        other.lock_agent("a").release()


HOLDER = """
import os, sys
from tracestore.log.log import Log

log = Log(sys.argv[1])
claim = log.lock_agent("a")
log.lock_agent("b").release()
if os.fork() == 0:
    claim.release()
    print("held", flush=True)
sys.stdin.read()
"""


def test_a_claim_dies_with_its_process_and_not_with_its_child(target):
    with Log(target) as log, python(HOLDER, target) as holder:
        assert holder.stdout.readline() == "held\n"
        log.lock_agent("b").release()
        with pytest.raises(TracestoreError, match="'a'"):
            log.lock_agent("a")
        holder.kill()
        holder.wait()
        log.lock_agent("a").release()


def test_a_closed_log_holds_no_file_open(tmp_path):
    filled(tmp_path / "first.db")
    before = len(os.listdir("/dev/fd"))
    for number in range(3):
        with filled(tmp_path / f"{number}.db") as log, log.lock_agent("a"):
            log.head()
    assert len(os.listdir("/dev/fd")) <= before
