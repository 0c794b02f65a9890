"""Where a recorder's records go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import dropwhile

from tracestore.log.rows import Row
from tracestore.recorder.waiting import Wait, Waiter
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import Outcome, Record
from tracestore.replay.records.parsing import read_body
from tracestore.replay.values.codec import Json


class Parcel:
    """Records that are stored together or not at all. Each is a model, or is already encoded.

    The caller makes it before `Sink.put`, and so can ask what became of it even if an exception
    cut that call short. An `essential` parcel is never refused for the sake of one that is not.
    """

    __slots__ = ("durable", "essential", "records", "sent", "settled", "withdrawn")

    def __init__(self, records: Sequence[Record | Row], essential: bool | None = None) -> None:
        self.records = records
        """`put` may replace these with their encoded form, which takes less memory."""
        self.essential = any(map(_is_essential, records)) if essential is None else essential
        self.sent = False
        """Whether a write of it has begun, so that it may be in the log."""
        self.durable = False
        self.settled = False
        """Whether it is durable, or else has been given up."""
        self.withdrawn = False


def _is_essential(record: Record | Row) -> bool:
    """Whether the books or the gate's verdicts would be wrong without this record."""
    if not isinstance(record, Row):
        if record.kind == "state":
            return bool(record.outcome_ids)
        if record.kind == "decision":
            return record.phase == "committed"
    return record.kind in ("outcome", "validation", "run")


class Sink(ABC):
    """Takes one agent's records in order.

    `put`, `took`, `watch`, `unwatch` and `withdraw` never wait and take no lock. So an exception
    at any line leaves the sink whole, and a signal handler may call them in the midst of another.
    """

    @property
    def fault(self) -> str | None:
        """Why nothing more will ever be stored, in whole sentences. None while all is well."""
        return None

    @abstractmethod
    def put(self, parcel: Parcel) -> bool:
        """Take all of the parcel, or else none of it and return False."""

    @abstractmethod
    def took(self, parcel: Parcel) -> bool:
        """Whether `put` took the parcel, even if that call ended in an exception."""

    @abstractmethod
    def waiting(self) -> int:
        """How many records are taken and not yet settled."""

    @abstractmethod
    def watch(self, parcel: Parcel | None, wake: Callable[[], object]) -> None:
        """Call `wake`, on any thread, once a taken parcel (None: all so far) is settled."""

    @abstractmethod
    def unwatch(self, wake: Callable[[], object]) -> None:
        """Forget a call of `watch`."""

    def wait(self, parcel: Parcel | None, timeout: float | None) -> bool:
        """Block until a parcel (None: all so far) is durable. False if it is not in time."""
        waiter = Waiter(threaded=True)
        try:
            self.watch(parcel, waiter.wake)
            waiter.wait_sync(timeout)
            return parcel.durable if parcel else waiter.woken and self.fault is None
        finally:
            self.unwatch(waiter.wake)

    def drain(self, reads_done: Wait, timeout: float | None) -> bool:
        """Before closing, wait for the reads and then for all that is taken so far.

        Recorders that close in one outage share their wait.
        """
        return reads_done(timeout) and self.wait(None, timeout)

    @abstractmethod
    def withdraw(self, parcel: Parcel) -> bool:
        """Begin no write of a parcel from now on. False if it is already durable."""

    @abstractmethod
    def discarded(self) -> tuple[int, int]:
        """How many records another writer's have displaced since the last call, and the lowest
        state version that is still free."""

    @abstractmethod
    def find(self, id: str) -> Record | None:
        """An earlier record. This and the next four may read the store, so may wait or raise."""

    @abstractmethod
    def starting_with(self, prefix: str) -> list[Record]:
        """The earlier records whose ids start with `prefix`, oldest first."""

    @abstractmethod
    def outcomes_after(self, id: str) -> Iterator[Outcome]:
        """The outcomes that come after the record with this id, oldest first."""

    @abstractmethod
    def version(self, number: int) -> Json:
        """The state at an earlier version, or None if it cannot be had."""

    @abstractmethod
    def version_at(self, at: datetime) -> int | None:
        """The version that was current at a time."""

    @abstractmethod
    def close(self, timeout: float | None) -> None:
        """Write what is left and let go of the store, waiting no longer than `timeout` seconds."""


class MemorySink(Sink):
    """A sink with no store, in which a record is durable at once."""

    def __init__(self) -> None:
        self._parcels: dict[Parcel, list[Record]] = {}

    @property
    def records(self) -> list[Record]:
        return [record for records in list(self._parcels.values()) for record in records]

    def put(self, parcel: Parcel) -> bool:
        records = [read_body(one.body) if isinstance(one, Row) else one for one in parcel.records]
        self._parcels[parcel] = records
        return self.took(parcel)

    def took(self, parcel: Parcel) -> bool:
        parcel.sent = parcel.durable = parcel.settled = parcel in self._parcels
        return parcel.durable

    def waiting(self) -> int:
        return 0

    def watch(self, parcel: Parcel | None, wake: Callable[[], object]) -> None:
        wake()

    def unwatch(self, wake: Callable[[], object]) -> None:
        """Nobody is kept waiting."""

    def withdraw(self, parcel: Parcel) -> bool:
        return not self.took(parcel)

    def discarded(self) -> tuple[int, int]:
        return 0, 0

    def find(self, id: str) -> Record | None:
        return next((record for record in self.records if record.id == id), None)

    def starting_with(self, prefix: str) -> list[Record]:
        return [record for record in self.records if record.id.startswith(prefix)]

    def outcomes_after(self, id: str) -> Iterator[Outcome]:
        later = dropwhile(lambda record: record.id != id, self.records)
        return (record for record in later if record.kind == "outcome")

    def version(self, number: int) -> Json:
        return History.of(self.records).states.get(number)

    def version_at(self, at: datetime) -> int | None:
        states = (one for one in self.records if one.kind == "state" and one.at <= at)
        return max((one.version for one in states), default=None)

    def close(self, timeout: float | None) -> None:
        """Nothing is left to write."""
