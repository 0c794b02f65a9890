"""The writer's side of one recorder: what to write next for it, and what to do when that fails."""

import logging
import time
from typing import cast

from tracestore.log.errors import Conflict
from tracestore.log.log import Log
from tracestore.log.rows import Row
from tracestore.recorder.agent_name import AgentName
from tracestore.recorder.backlog import Backlog, Queued
from tracestore.recorder.sink import Parcel
from tracestore.replay.records.models import Outcome, State
from tracestore.replay.records.parsing import read_body
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import dumps

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.05, 1.0
_MOST_NAMED = 100

logger = logging.getLogger("tracestore")


class Outbox:
    """Only the writer's thread calls its methods. The agent's side may read any attribute."""

    def __init__(self, log: Log, agent: str, name: AgentName, backlog: Backlog) -> None:
        self._log, self.agent, self.name, self.backlog = log, agent, name, backlog
        self.fault: str | None = None
        """Set for good once another recorder has taken the agent over."""
        self.discards = (0, 0)
        """How many records another writer's have displaced, and the lowest free state version."""
        self.closing = False
        """The agent's side sets this, and then waits for `closed` to be settled."""
        self.closed = Parcel([])
        self.alone = False
        """Whether it is written on its own, as its records may be why a shared write failed."""
        self._delay = self._retry_at = 0.0
        self._needs_snapshot = False

    @property
    def ready(self) -> bool:
        """Whether it has records that may be written now."""
        waits = bool(self.backlog) and not self.closing
        return waits and self.name.held and time.monotonic() >= self._retry_at

    @property
    def failing(self) -> bool:
        """Whether its last write failed, or it has no name to write under."""
        return bool(self._delay) or not self.name.held

    def next_parcels(
        self, skip: int, most_rows: int, most_bytes: int
    ) -> tuple[list[Queued], int, int]:
        """The oldest parcels after `skip`, with their rows and bytes. The last may pass a limit."""
        oldest, rows, size = self.backlog.oldest(skip + max(most_rows, 1))[skip:], 0, 0
        for count, queued in enumerate(oldest, 1):
            if self._needs_snapshot:
                self._discard_patches(queued)
            rows += len(queued.rows)
            for row in queued.rows:
                size += len(row.body)
            if rows >= most_rows or size >= most_bytes:
                return oldest[:count], rows, size
        return oldest, rows, size

    def written(self, oldest: list[Queued], stored: list[Queued]) -> int:
        """Settle `oldest`, of which `stored` are now in the log. Returns how many that woke."""
        for queued in stored:
            queued.parcel.durable = True
        if stored:
            self.name.last_written = stored[-1].rows[-1].id
        if self._delay:
            logger.warning("Agent %s is writing to %s again.", self.agent, self._log.name)
        self._delay, self.alone = 0.0, False
        return self.backlog.settle(oldest)

    def failed(self, error: Exception) -> None:
        """Wait a little longer than the last time before the next write."""
        if not self._delay:
            logger.warning(
                "Agent %s keeps its records in memory, and will try again: %s", self.agent, error
            )
        self._delay = min(self._delay * 2 or _FIRST_RETRY_S, _LONGEST_RETRY_S)
        self._retry_at = time.monotonic() + self._delay

    def displaced(self, taken: Row, conflict: Conflict) -> None:
        """Another writer has the id or version of `taken`. No patch may land on its state."""
        span = self._log.version_range(self.agent)
        lost = 0
        for _, rows, _, _ in self.backlog.oldest():
            kept = [row for row in rows if row is not taken and row.kind != "state"]
            lost, rows[:] = lost + len(rows) - len(kept), kept
        self.discards = self.discards[0] + lost, span[1] + 1 if span else 0
        self._needs_snapshot = True
        logger.error("Agent %s shares its name with another writer: %s", self.agent, conflict)

    def _discard_patches(self, queued: Queued) -> None:
        """The agent may have made more patches before it heard of the last discard."""
        for row in [row for row in queued.rows if row.kind == "state"]:
            if cast(State, read_body(row.body)).snapshot is not None:
                self._needs_snapshot = False
                return
            queued.rows.remove(row)
            self.discards = self.discards[0] + 1, self.discards[1]

    def regain_name(self) -> None:
        """Take back a name that was dropped, or give up if another recorder has used it.

        This raises while the name is held by somebody who has written nothing. That may be our
        own old session, which the server has not yet found dead.
        """
        if self.name.rival_wrote():
            self._lose_name()
        else:
            self.name.lock.renew()

    def may_write(self) -> bool:
        """Call it under the append lock, after a probe of the names."""
        if self.name.held and not self.name.verify():
            self._lose_name()
        return self.name.held

    def _lose_name(self) -> None:
        self.fault = (
            f"Another recorder took over agent {self.agent!r} in {self._log.name} while this one "
            "was cut off, so this one's state may be wrong and it stores nothing more. Stop one of "
            "the two. To go on here, close this recorder and open a new one."
        )
        logger.error("%s", self.fault)
        self.name.lock.release()

    def give_up(self) -> None:
        """Drop all that waits, as the agent is another recorder's now."""
        oldest = self.backlog.oldest()
        if rows := [row for one in oldest if not one.parcel.withdrawn for row in one.rows]:
            logger.error("Agent %s did not store %s.", self.agent, counted(len(rows), "record"))
            log_lost_outcomes(rows)
        self.backlog.settle(oldest)


def log_lost_outcomes(rows: list[Row]) -> None:
    """Name the outcomes among lost records, as the user may have to report those again."""
    outcomes = [row for row in rows if row.kind == "outcome"]
    for row in outcomes[:_MOST_NAMED]:
        outcome = cast(Outcome, read_body(row.body))
        logger.error(
            "Agent %s did not store the outcome %s: %s, with fill_id %r and effects %s.",
            *(row.agent, row.id, outcome.status, outcome.fill_id, dumps(outcome.effects)),
        )
    if unnamed := outcomes[_MOST_NAMED:]:
        logger.error("Agent %s did not store %d later outcomes.", rows[0].agent, len(unnamed))
