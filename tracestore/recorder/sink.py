"""Where a recorder's records go."""

import threading
from collections.abc import Callable, Sequence
from datetime import datetime

from tracestore.log.rows import Row
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import read_body
from tracestore.replay.values.codec import Json


class Sink:
    """A list in memory, in which a record is durable at once. `Writer` is the one for a store."""

    withdrawing = False
    """Set once a caller may want to `withdraw`, which costs a little on each write."""

    def __init__(self) -> None:
        self.records: list[Record] = []

    def put(self, records: Sequence[Record]) -> int | None:
        """Take all of `records` and give a ticket for them, or take none. Never waits."""
        self.records += records
        return len(self.records)

    def put_row(self, row: Row) -> int | None:
        """`put`, for one record that is already encoded."""
        return self.put([read_body(row.body)])

    def discarded(self) -> tuple[int, int]:
        """How many records were taken and then lost since the last call, and the lowest state
        version that is still free."""
        return 0, 0

    def watch(self, ticket: int | None, written: Callable[[], object]) -> None:
        """Call `written`, on any thread, once all up to `ticket` (None: all so far) is durable."""
        written()

    def unwatch(self, written: Callable[[], object]) -> None:
        """Forget a call of `watch`."""

    def wait(self, ticket: int | None, timeout: float | None) -> bool:
        """Block until all up to `ticket` is durable. False if it is not within `timeout`."""
        written = threading.Event()
        self.watch(ticket, written.set)
        try:
            return written.wait(timeout)
        finally:
            self.unwatch(written.set)

    def withdraw(self, ticket: int) -> bool:
        """Do not write these records after all. False if they are already durable."""
        return False

    def find(self, id: str) -> Record | None:
        """An earlier record. This and `starting_with` may read the store, and so may raise."""
        return next((record for record in self.records if record.id == id), None)

    def starting_with(self, prefix: str) -> list[Record]:
        """The earlier records whose ids start with `prefix`, oldest first."""
        return [record for record in self.records if record.id.startswith(prefix)]

    def version(self, number: int) -> Json:
        """The state at an earlier version, or None if it cannot be had."""
        return History.of(self.records).states.get(number)

    def version_at(self, at: datetime) -> int | None:
        """The version that was current at a time, for an imported request that names none."""
        return None

    def close(self, timeout: float) -> None:
        """Write what is left, waiting no longer than `timeout` seconds."""
