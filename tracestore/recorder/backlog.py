"""One agent's records that are on their way to the store."""

from collections.abc import Callable
from typing import NamedTuple

from tracestore.log.rows import Row
from tracestore.recorder.sink import Parcel

MAX_QUEUED_BYTES = 256 * 2**20
MIN_ESSENTIAL_ROOM = 100_000
"""However low `max_queued` is, this many essential records may wait."""


class _Room:
    """A limit on waiting records. What waits is what has entered, less what has left.

    Each parcel carries the totals that had entered with it, and these have left once it has. So a
    parcel that was counted, and that an exception then kept out, leaves no lasting error.
    """

    __slots__ = ("bytes_in", "bytes_out", "most_rows", "rows_in", "rows_out")

    def __init__(self, most_rows: int) -> None:
        self.most_rows = most_rows
        self.rows_in = self.bytes_in = self.rows_out = self.bytes_out = 0


class Queued(NamedTuple):
    parcel: Parcel
    rows: list[Row]
    rows_in: int
    bytes_in: int


class Backlog:
    """A queue with no lock. The agent only appends to it, and only the writer's thread removes.

    Each change is one operation on a list or a dict, which no thread, signal handler or exception
    can cut in two. A parcel stays until it is settled, so an outage costs nothing while there is
    room.
    """

    def __init__(self, max_queued: int) -> None:
        self._queue: list[Queued] = []
        self._rooms = _Room(max_queued), _Room(max(max_queued, MIN_ESSENTIAL_ROOM))
        self._watchers: dict[Callable[[], object], Parcel] = {}

    def __len__(self) -> int:
        """The number of parcels."""
        return len(self._queue)

    def has_room(self, parcel: Parcel) -> bool:
        """Essential parcels have a room of their own, which no flood of others can fill."""
        room = self._rooms[parcel.essential]
        return not self._queue or (
            room.rows_in - room.rows_out < room.most_rows
            and room.bytes_in - room.bytes_out < MAX_QUEUED_BYTES
        )

    def add(self, parcel: Parcel, rows: list[Row]) -> None:
        """Queue a parcel, which is encoded as `rows`."""
        room = self._rooms[parcel.essential]
        room.rows_in += len(rows)
        for row in rows:
            room.bytes_in += len(row.body)
        self._queue.append(tuple.__new__(Queued, (parcel, rows, room.rows_in, room.bytes_in)))

    def took(self, parcel: Parcel) -> bool:
        # The queue first: a parcel leaves it only once it is settled.
        return any(queued.parcel is parcel for queued in self._queue[::-1]) or parcel.settled

    def oldest(self, count: int | None = None) -> list[Queued]:
        return self._queue[:count]

    def newest(self) -> Parcel | None:
        return next((queued.parcel for queued in self._queue[-1:]), None)

    def rows(self) -> list[Row]:
        """The records that are still to be written, oldest first."""
        waiting = (one for one in self.oldest() if not (one.parcel.withdrawn or one.parcel.durable))
        return [row for one in waiting for row in one.rows]

    def watch(self, parcel: Parcel | None, wake: Callable[[], object]) -> None:
        """Call `wake` once `parcel` (None: the newest) is settled."""
        parcel = parcel or self.newest()
        if parcel is None:
            wake()
            return
        self._watchers[wake] = parcel
        if parcel.settled and self._watchers.pop(wake, None) is not None:
            wake()

    def unwatch(self, wake: Callable[[], object]) -> None:
        self._watchers.pop(wake, None)

    def settle(self, oldest: list[Queued]) -> int:
        """Remove what `oldest` gave, wake those who wait for it, and return how many they are."""
        for parcel, _, rows_in, bytes_in in oldest:
            parcel.settled, room = True, self._rooms[parcel.essential]
            room.rows_out, room.bytes_out = rows_in, bytes_in
        del self._queue[: len(oldest)]
        woken = 0
        for wake, parcel in self._watchers.copy().items():
            if parcel.settled and self._watchers.pop(wake, None) is not None:
                wake()
                woken += 1
        return woken
