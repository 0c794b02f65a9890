"""Kill writers at random, and check that the log keeps its word.

    python -m tests.log.faults [--seed N] [--kills 200] [--writers 8] [--db EMPTY_STORE]

Without --db it runs on a temporary SQLite file, and then on a PostgreSQL server of its own. The
seed fixes the batches and the order of the kills; where each kill lands is up to the scheduler.
"""

import ctypes
import multiprocessing
import random
import tempfile
import threading
import time
from collections import Counter
from itertools import count

import click

from tests.databases import running_server
from tests.log.tools import row
from tracestore.log.log import Log
from tracestore.log.verify import verify

FORK = multiprocessing.get_context("fork")
PATIENCE_S = 120


def batch(seed, agent, number):
    rng = random.Random(f"{seed} {agent} {number}")
    size = rng.choice([1, 1, 2, 5, 20, 60])
    return [row(f"{number}.{n}", agent, build="x" * rng.randrange(900)) for n in range(size)]


class Writer:
    """One agent's batches, appended by one process after another, each until it is killed."""

    def __init__(self, log, seed, agent):
        self.log, self.seed, self.agent = log, seed, agent
        self.acknowledged = FORK.RawValue(ctypes.c_int64)
        """How many batches `append` has returned from. It outlives the process."""
        self.inserting = FORK.RawValue(ctypes.c_bool)
        self.checked = self.checked_upto = 0

    def start(self):
        self.inserting.value = False
        self.process = FORK.Process(target=self._write, daemon=True)
        self.process.start()

    def _write(self):
        insert = self.log.database.insert

        def watched(connection, rows):
            self.inserting.value = True
            insert(connection, rows)

        self.log.database.insert = watched
        # As a real writer would, it starts with the batch whose outcome it never learnt.
        for number in count(self.acknowledged.value):
            self.log.append(batch(self.seed, self.agent, number))
            self.acknowledged.value, self.inserting.value = number + 1, False

    def kill(self):
        """Check the agent's new records, and return whether the open batch got in."""
        assert self.process.is_alive(), f"{self.agent} failed by itself"
        self.process.kill()
        self.process.join()
        done = self.acknowledged.value
        batches = [batch(self.seed, self.agent, n) for n in range(self.checked, done + 1)]
        promised = [each for rows in batches[:-1] for each in rows]
        entries = list(self.log.scan(self.agent, after=self.checked_upto))
        found = [entry[1:] for entry in entries]
        assert found[: len(promised)] == promised, f"{self.agent} lost an acknowledged record"
        assert found[len(promised) :] in ([], batches[-1]), f"{self.agent} has half a batch"
        if promised:
            self.checked, self.checked_upto = done, entries[len(promised) - 1].seq
        return len(found) > len(promised)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.0002)
    return result


def _follow(log, seen):
    for entry in log.follow():
        seen.append(entry.seq)
        if entry.id == "end":
            return


def _victim(rng, writers):
    """Half are chosen blindly, and half between their insert and its acknowledgement."""
    aimed, blind, pause = rng.random() < 0.5, rng.choice(writers), rng.random()
    time.sleep(pause * 0.1)
    if not aimed:
        return blind
    return wait_for(lambda: next((w for w in writers if w.inserting.value), None), "an append")


def run(target, seed, kills, writers):
    rng, tally, seen, began = random.Random(seed), Counter(), [], time.monotonic()
    with Log(target) as log:
        assert log.head().seq == 0, "the fault test needs an empty store"
        fleet = [Writer(log, seed, f"writer-{number}") for number in range(writers)]
        follower = threading.Thread(target=_follow, args=(log, seen), daemon=True)
        follower.start()
        for writer in fleet:
            writer.start()
        for _ in range(kills):
            victim = _victim(rng, fleet)
            tally["committed but not acknowledged"] += victim.kill()
            tally["between insert and acknowledgement"] += victim.inserting.value
            victim.start()
        marks = [(writer, writer.acknowledged.value) for writer in fleet]
        wait_for(lambda: all(w.acknowledged.value > mark for w, mark in marks), "every writer")
        for writer in fleet:
            writer.kill()
        log.close()  # With no connection left, SQLite has to recover from the WAL.
        acknowledged = 0
        for writer in fleet:
            done = writer.acknowledged.value
            promised = [each for n in range(done) for each in batch(seed, writer.agent, n)]
            assert [entry[1:] for entry in log.scan(writer.agent)][: len(promised)] == promised
            acknowledged += len(promised)
        log.append([row("end")])
        follower.join(PATIENCE_S)
        result = verify(log, deep=True)
    assert result.ok, result.problems
    assert seen == list(range(1, len(seen) + 1)), "the follower missed or repeated a record"
    assert len(seen) > acknowledged, "the follower did not reach the end"
    moments = ", ".join(f"{number} {moment}" for moment, number in sorted(tally.items()))
    print(
        f"{type(log.database).__name__}: {kills} kills among {writers} writers ({moments}); "
        f"{acknowledged:,} records acknowledged, none lost, in {time.monotonic() - began:.0f} s"
    )


@click.command(help=__doc__)
@click.option("--seed", default=lambda: random.randrange(10**6), type=int)
@click.option("--kills", default=200)
@click.option("--writers", default=8)
@click.option("--db")
def main(seed, kills, writers, db):
    print(f"seed {seed}", flush=True)
    if db:
        run(db, seed, kills, writers)
        return
    with tempfile.TemporaryDirectory() as folder:
        run(f"{folder}/faults.db", seed, kills, writers)
    with running_server() as server:
        run(server.new_database(), seed, kills, writers)


if __name__ == "__main__":
    main()
