"""A bounded queue, and the thread that appends it to the log in batches."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from operator import attrgetter
from typing import cast

from tracestore.log.errors import Conflict
from tracestore.log.locks import AgentLock
from tracestore.log.log import Log
from tracestore.log.rows import Row, row_of
from tracestore.recorder import resume
from tracestore.recorder.sink import Sink
from tracestore.replay.errors import InvalidRecord, TracestoreError
from tracestore.replay.records.models import Record, State
from tracestore.replay.records.parsing import read_body
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import Json
from tracestore.replay.values.patches import apply_patch
from tracestore.replay.values.times import to_micros

FLUSH_DELAY_S = 0.1
MAX_QUEUED_BYTES = 256 * 2**20
_BATCH_ROWS, _BATCH_BYTES = 4000, 8 * 2**20
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.05, 1.0

logger = logging.getLogger("tracestore")


class Writer(Sink):
    """Rows stay queued until they are durable, so an outage costs nothing while there is room."""

    def __init__(self, log: Log, agent: str, claim: AgentLock, max_queued: int) -> None:
        self._log, self._agent, self._claim, self._max_queued = log, agent, claim, max_queued
        self._hurry_at = min(max_queued, _BATCH_ROWS) // 2
        self._lock = threading.RLock()
        self._queue: OrderedDict[int, list[Row]] = OrderedDict()
        self._watchers: dict[Callable[[], object], int] = {}
        self._ticket = self._rows = self._bytes = self._discarded = self._free_version = 0
        self._waiting, self._urgent, self._stop = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._run, name=f"tracestore {agent}", daemon=True)
        self._thread.start()

    def put(self, records: Sequence[Record]) -> int | None:
        try:
            return self._enqueue([row_of(record) for record in records])
        except InvalidRecord as error:
            logger.error("Agent %s cannot store %s: %s", self._agent, records[0].id, error)
            return None

    def put_row(self, row: Row) -> int | None:
        return self._enqueue([row])

    def _enqueue(self, rows: list[Row]) -> int | None:
        with self._lock:
            if self._rows >= self._max_queued or self._bytes >= MAX_QUEUED_BYTES:
                return None
            if not self._queue:
                self._waiting.set()
            self._ticket += 1
            self._queue[self._ticket] = rows
            self._count(rows, 1)
            if self._rows >= self._hurry_at and not self._urgent.is_set():
                self._urgent.set()
            return self._ticket

    def discarded(self) -> tuple[int, int]:
        if not self._discarded:
            return 0, 0
        with self._lock:
            lost, self._discarded = self._discarded, 0
            return lost, self._free_version

    def watch(self, ticket: int | None, written: Callable[[], object]) -> None:
        with self._lock:
            self._watchers[written] = ticket or self._ticket
            self._urgent.set()
            self._tell_watchers()

    def unwatch(self, written: Callable[[], object]) -> None:
        with self._lock:
            self._watchers.pop(written, None)

    def withdraw(self, ticket: int) -> bool:
        with self._lock:
            rows = self._queue.pop(ticket, [])
            self._count(rows, -1)
            return bool(rows)

    def find(self, id: str) -> Record | None:
        # The queue first: a row leaves it only once it is in the log.
        queued = next((row for row in self._queued() if row.id == id), None)
        found = queued or self._log.find(self._agent, id)
        return read_body(found.body) if found else None

    def starting_with(self, prefix: str) -> list[Record]:
        queued = {row.id: row.body for row in self._queued() if row.id.startswith(prefix)}
        ids = self._log.ids_with_prefix(self._agent, prefix)
        entries = filter(None, (self._log.find(self._agent, id) for id in ids))
        bodies = {entry.id: entry.body for entry in sorted(entries)} | queued
        return sorted(map(read_body, bodies.values()), key=attrgetter("at"))

    def version(self, number: int) -> Json:
        queued = {row.state_version: row.body for row in self._queued() if row.kind == "state"}
        patches = []
        while number in queued:
            body = cast(State, read_body(queued[number]))
            if body.snapshot is not None:
                state = body.snapshot
                break
            patches.append(body.patch or [])
            number -= 1
        else:
            try:
                state = resume.state_at(self._log, self._agent, number)
            except TracestoreError:
                return None
        return apply_patch(state, chain.from_iterable(reversed(patches)))

    def version_at(self, at: datetime) -> int | None:
        return self._log.version_at(self._agent, to_micros(at))

    def close(self, timeout: float) -> None:
        self.wait(None, timeout)
        with self._lock:
            left = self._rows
            for event in (self._stop, self._urgent, self._waiting):
                event.set()
        if left:
            logger.error(
                "Agent %s lost its last %s: %s did not take them before the recorder closed.",
                *(self._agent, counted(left, "record"), self._log.name),
            )
        else:
            self._thread.join(timeout)

    def _queued(self) -> list[Row]:
        with self._lock:
            return [row for rows in self._queue.values() for row in rows]

    def _count(self, rows: list[Row], sign: int) -> None:
        for row in rows:
            self._rows += sign
            self._bytes += sign * len(row.body)

    def _tell_watchers(self) -> None:
        oldest = next(iter(self._queue), self._ticket + 1)
        for written, ticket in list(self._watchers.items()):
            if ticket < oldest:
                del self._watchers[written]
                written()

    def _run(self) -> None:
        delay = 0.0
        while self._waiting.wait():
            self._urgent.wait(FLUSH_DELAY_S)
            if self._stop.is_set():
                break
            try:
                self._write()
            except Exception as error:
                if not delay:
                    logger.warning(
                        "Agent %s keeps its records in memory, and will try again: %s",
                        *(self._agent, error),
                    )
                delay = min(delay * 2 or _FIRST_RETRY_S, _LONGEST_RETRY_S)
                self._stop.wait(delay)
            else:
                if delay:
                    logger.warning("Agent %s is writing to %s again.", self._agent, self._log.name)
                delay = 0.0
        # The name is held for as long as a write may be under way.
        with suppress(TracestoreError):
            self._claim.release()
            self._log.close()

    def _batch(self) -> tuple[list[int], list[Row]]:
        tickets, batch, size = [], [], 0
        with self._lock:
            for ticket, rows in self._queue.items():
                tickets.append(ticket)
                for row in rows:
                    batch.append(row)
                    size += len(row.body)
                if len(batch) >= _BATCH_ROWS or size >= _BATCH_BYTES:
                    break
        return tickets, batch

    def _write(self) -> None:
        if self.withdrawing:
            # Wait for a locked store here, while every commit can still be withdrawn.
            with self._log.database.writing():
                pass
        tickets, batch = self._batch()
        try:
            self._log.append(batch)
        except Conflict as conflict:
            self._discard(batch[conflict.index], conflict)
            tickets.clear()
        with self._lock:
            for ticket in tickets:
                self._count(self._queue.pop(ticket, []), -1)
            self._tell_watchers()
            if not self._queue and not self._stop.is_set():
                self._waiting.clear()
                self._urgent.clear()

    def _discard(self, taken: Row, conflict: Conflict) -> None:
        """Another writer has used this agent's name. No queued patch may land on its state."""
        span = self._log.version_range(self._agent)
        with self._lock:
            self._free_version = span[1] + 1 if span else 0
            before = self._rows
            for rows in self._queue.values():
                self._count(rows, -1)
                rows[:] = [row for row in rows if row is not taken and row.kind != "state"]
                self._count(rows, 1)
            for ticket in [ticket for ticket, rows in self._queue.items() if not rows]:
                del self._queue[ticket]
            self._discarded += before - self._rows
        logger.error("Agent %s shares its name with another writer: %s", self._agent, conflict)
