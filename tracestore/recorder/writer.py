"""The thread that appends the records of all a process's recorders to one store."""

import threading
import time
from contextlib import suppress
from math import inf
from queue import Empty, SimpleQueue

from tracestore.log.errors import Conflict, StoreUnavailable
from tracestore.log.log import Log
from tracestore.recorder.batch import Batch
from tracestore.recorder.outbox import Outbox
from tracestore.replay.errors import TracestoreError

FLUSH_DELAY_S = 0.1
NAME_CHECK_S = 1.0
STALL_S = 1.0
_GATHER_GAP_S, _LONGEST_GATHER_S = 0.002, 0.02


class _Outdated(Exception):
    """While a batch waited for its turn, a parcel was withdrawn or an agent's name was dropped."""


class Writer:
    """Writes what has gathered in one transaction, so that recorders share each sync to disk.

    It starts with one user. It ends, and closes `log`, when the last has left.
    """

    def __init__(self, log: Log) -> None:
        self.log = log
        self._users, self._users_lock = 1, threading.RLock()
        self._outboxes: dict[Outbox, None] = {}
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self._expected = 0
        """The wakes that had come by the last write's end, and one for each caller it released."""
        self._names_due = time.monotonic() + NAME_CHECK_S
        self._busy_since = inf
        self._vain_closes = -inf, -inf
        """When the latest series of closes that got nothing written began, and when it ended."""
        threading.Thread(target=self._run, name="tracestore writer", daemon=True).start()

    def join(self) -> bool:
        """Count one more user, who must later `leave` or close an outbox. False if it has ended."""
        with self._users_lock:
            self._users += bool(self._users)
            return bool(self._users)

    def leave(self) -> None:
        with self._users_lock:
            self._users -= 1
            if self._users:
                return
        self.wake()
        with suppress(TracestoreError):
            self.log.close()

    def serve(self, outbox: Outbox) -> None:
        """Write for `outbox` from now until it is closing."""
        self._outboxes[outbox] = None

    def wake(self) -> None:
        """Write now, and not after the usual delay. It is safe in a signal handler."""
        self._wakes.put(None)

    @property
    def stalled(self) -> bool:
        """Whether the store has kept this thread waiting for longer than a write should take."""
        return time.monotonic() - self._busy_since > STALL_S

    def closes_waiting_since(self, now: float) -> float:
        """When the wait began that a close which starts `now` goes on with."""
        began, ended = self._vain_closes
        return began if now - ended < STALL_S else now

    def note_vain_close(self, since: float) -> None:
        self._vain_closes = since, time.monotonic()

    def _run(self) -> None:
        while self._users:
            self._gather()
            self._busy_since = time.monotonic()
            self._turn()
            self._busy_since = inf

    def _gather(self) -> None:
        """Wait for a wake, and briefly for the next commits of those whom the last write released.

        Busy callers otherwise fall into two groups, of which each just misses the other's sync.
        """
        heard, expected, self._expected = 0, self._expected, 0
        end = time.monotonic() + _LONGEST_GATHER_S
        with suppress(Empty):
            while heard < expected and time.monotonic() < end:
                self._wakes.get(timeout=_GATHER_GAP_S)
                heard += 1
        with suppress(Empty):
            if not heard:
                self._wakes.get(timeout=FLUSH_DELAY_S)
            while not self._wakes.empty():
                self._wakes.get_nowait()

    def _turn(self) -> None:
        live = []
        for outbox in self._outboxes.copy():
            if outbox.closing:
                self._let_go(outbox)
            elif outbox.fault:
                outbox.give_up()
            else:
                live.append(outbox)
        try:
            if time.monotonic() >= self._names_due:
                self._keep_names(live)
            self._write([outbox for outbox in live if not outbox.alone])
            for outbox in live:
                if outbox.alone and outbox.ready:
                    self._write([outbox])
        except Exception as error:  # The store as a whole is down.
            for outbox in live:
                if outbox.backlog:
                    outbox.failed(error)

    def _let_go(self, outbox: Outbox) -> None:
        """The name is held for as long as a write may be under way, so this thread releases it."""
        del self._outboxes[outbox]
        with suppress(TracestoreError):
            outbox.name.lock.release()
        self.leave()
        outbox.closed.settled = True
        outbox.backlog.settle(outbox.backlog.oldest())

    def _keep_names(self, outboxes: list[Outbox]) -> None:
        """Take back the names that were dropped. The probe also keeps their session from idling."""
        self._names_due = time.monotonic() + NAME_CHECK_S
        for outbox in outboxes[:1]:
            outbox.name.lock.probe()
        for outbox in outboxes:
            if not outbox.name.held:
                try:
                    outbox.regain_name()
                except StoreUnavailable:
                    raise
                except TracestoreError as error:
                    outbox.failed(error)

    def _write(self, outboxes: list[Outbox]) -> None:
        """One transaction. It raises only if the fault cannot lie with the records.

        What comes while it waits for the append lock is written with it, and shares its sync.
        """
        batch, begun = Batch(), False
        first = batch.take(outboxes)

        def check() -> None:
            nonlocal begun
            next(iter(batch.shares)).name.lock.probe()
            if not all(outbox.may_write() for outbox in batch.shares):
                self._names_due = 0
                raise _Outdated
            begun = True
            if not batch.mark_sent():
                raise _Outdated

        try:
            if first:
                self.log.append(first, late=lambda: batch.take(outboxes), check=check)
                self._vain_closes = -inf, -inf
        except _Outdated:
            pass
        except Conflict as conflict:
            taken = batch.rows[conflict.index]
            next(one for one in outboxes if one.agent == taken.agent).displaced(taken, conflict)
        except Exception as error:
            if not begun:
                raise
            batch.refused(error)
        else:
            woken = self._wakes.qsize()
            released = batch.settle()
            if not batch.is_short:
                self._expected = woken + released
                return
        self.wake()
