"""The sink of a live recorder: a backlog that the store's writer empties."""

import logging
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain
from math import inf
from operator import attrgetter
from typing import cast

from tracestore.log.errors import StoreUnavailable
from tracestore.log.rows import Row, row_of
from tracestore.recorder import resume
from tracestore.recorder.agent_name import AgentName
from tracestore.recorder.backlog import Backlog
from tracestore.recorder.batch import BATCH_ROWS
from tracestore.recorder.outbox import Outbox, log_lost_outcomes
from tracestore.recorder.sink import Parcel, Sink
from tracestore.recorder.waiting import Wait
from tracestore.recorder.writer import Writer
from tracestore.replay.errors import InvalidRecord, TracestoreError
from tracestore.replay.records.models import Outcome, Record, State
from tracestore.replay.records.parsing import read_body
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import Json
from tracestore.replay.values.patches import apply_patch
from tracestore.replay.values.times import to_micros

_LOOK_AGAIN_S = 0.05

logger = logging.getLogger("tracestore")


class StoreSink(Sink):
    """Takes over `name`, and one use of `writer`. Closing it gives up both."""

    def __init__(self, writer: Writer, agent: str, name: AgentName, max_queued: int) -> None:
        self._writer, self._log, self._agent = writer, writer.log, agent
        self._backlog = Backlog(max_queued)
        self._outbox = Outbox(writer.log, agent, name, self._backlog)
        self._hurry_at = max(min(max_queued, BATCH_ROWS) // 4, 1)
        self._discards_told = 0
        self._lost_last: str | None = None
        writer.serve(self._outbox)

    @property
    def fault(self) -> str | None:
        return self._outbox.fault or self._lost_last

    def put(self, parcel: Parcel) -> bool:
        if self._outbox.fault or self._outbox.closing or not self._backlog.has_room(parcel):
            return False
        try:
            rows = [
                one if type(one) is Row else row_of(cast(Record, one)) for one in parcel.records
            ]
        except InvalidRecord as error:
            logger.error("Agent %s cannot store %s: %s", self._agent, parcel.records[0].id, error)
            return False
        parcel.records = rows
        self._backlog.add(parcel, rows)
        if len(self._backlog) % self._hurry_at == 0:
            self._writer.wake()
        return True

    def took(self, parcel: Parcel) -> bool:
        return self._backlog.took(parcel)

    def waiting(self) -> int:
        return len(self._backlog.rows())

    def watch(self, parcel: Parcel | None, wake: Callable[[], object]) -> None:
        self._backlog.watch(parcel, wake)
        self._writer.wake()

    def unwatch(self, wake: Callable[[], object]) -> None:
        self._backlog.unwatch(wake)

    def withdraw(self, parcel: Parcel) -> bool:
        parcel.withdrawn = True
        return not parcel.durable

    def discarded(self) -> tuple[int, int]:
        total, free_version = self._outbox.discards
        new, self._discards_told = total - self._discards_told, total
        return new, free_version

    def find(self, id: str) -> Record | None:
        # The queue first: a row leaves it only once it is in the log.
        queued = next((row for row in self._backlog.rows() if row.id == id), None)
        found = queued or self._log.find(self._agent, id)
        return read_body(found.body) if found else None

    def starting_with(self, prefix: str) -> list[Record]:
        queued = {row.id: row.body for row in self._backlog.rows() if row.id.startswith(prefix)}
        ids = self._log.ids_with_prefix(self._agent, prefix)
        entries = filter(None, (self._log.find(self._agent, id) for id in ids))
        bodies = {entry.id: entry.body for entry in sorted(entries)} | queued
        return sorted(map(read_body, bodies.values()), key=attrgetter("at"))

    def outcomes_after(self, id: str) -> Iterator[Outcome]:
        queued = {row.id: row.body for row in self._backlog.rows() if row.kind == "outcome"}
        first = self._log.find(self._agent, id)
        for entry in self._log.scan(self._agent, after=first.seq) if first else ():
            if entry.kind == "outcome":
                queued.pop(entry.id, None)
                yield cast(Outcome, read_body(entry.body))
        for body in queued.values():
            yield cast(Outcome, read_body(body))

    def version(self, number: int) -> Json:
        queued = {
            row.state_version: row.body for row in self._backlog.rows() if row.kind == "state"
        }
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
            except StoreUnavailable:
                raise
            except TracestoreError:
                return None
        return apply_patch(state, chain.from_iterable(reversed(patches)))

    def version_at(self, at: datetime) -> int | None:
        ts = to_micros(at)
        queued = [
            row.state_version or 0
            for row in self._backlog.rows()
            if row.kind == "state" and row.ts <= ts
        ]
        return max(queued) if queued else self._log.version_at(self._agent, ts)

    def drain(self, reads_done: Wait, timeout: float | None) -> bool:
        patiently = self._patience(timeout)
        patiently(reads_done)
        return patiently(self._settling(self._backlog.newest())) and self.fault is None

    def close(self, timeout: float | None) -> None:
        patiently = self._patience(timeout)
        patiently(self._settling(self._backlog.newest()))
        if left := self._backlog.rows():
            self._lost_last = f"The recorder of agent {self._agent!r} closed during an outage."
        self._outbox.closing = True
        self._writer.wake()
        if left:
            logger.error(
                "Agent %s lost its last %s: %s did not take them before the recorder closed.",
                *(self._agent, counted(len(left), "record"), self._log.name),
            )
            log_lost_outcomes(left)
        else:
            patiently(self._settling(self._outbox.closed))

    def _settling(self, parcel: Parcel | None) -> Wait:
        return lambda timeout: parcel is None or self.wait(parcel, timeout) or parcel.settled

    def _patience(self, timeout: float | None) -> Callable[[Wait], bool]:
        """Gives a function that sees waits through, until `timeout` has passed over all of them.

        What other recorders have just waited for in vain counts toward `timeout`, but only once
        the store has failed this one too: their trouble may have been their own.
        """
        writer, outbox, start = self._writer, self._outbox, time.monotonic()
        since, limit = writer.closes_waiting_since(start), inf if timeout is None else timeout

        def patiently(wait: Wait) -> bool:
            left = 0.0
            while not wait(min(left, _LOOK_AGAIN_S)):
                hopeless = writer.stalled or (outbox.failing and not outbox.closing)
                left = (since if hopeless else start) + limit - time.monotonic()
                if left <= 0:
                    writer.note_vain_close(since)
                    return False
            return True

        return patiently
