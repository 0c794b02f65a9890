"""Holding the spooled rows against the log and against one another, before any is appended."""

from collections.abc import Sequence

from tracestore.importers.batches import Place, keys_of
from tracestore.importers.rejects import MOST_SHOWN, Rejects, where
from tracestore.importers.spool import Spool
from tracestore.log.log import Log, clash
from tracestore.log.rows import Entry, Row
from tracestore.replay.records.parsing import difference


class Sieve:
    """Leaves only new rows in the spool. Of two rows with one key, the earlier holds."""

    def __init__(self, spool: Spool, names: Sequence[str], rejects: Rejects, converted: bool):
        self.new = self.present = self.differing = 0
        self.differences: list[str] = []
        self._spool, self._names, self._rejects, self._converted = spool, names, rejects, converted

    def sift(self, log: Log | None) -> None:
        for number, (size, repeats) in enumerate(self._spool.repeats()):
            if log is None and not repeats:
                self.new += size
                continue
            rows = self._spool.rows(number)
            stored = log.stored(rows) if log else {}
            if stored or repeats:
                source, places = self._spool.places(number)
                rows = [
                    row
                    for index, row in enumerate(rows)
                    if self._is_new(row, source, places[index], stored.get(index), repeats)
                ]
                self._spool.keep_only(number, rows)
            self.new += len(rows)

    def _is_new(
        self, row: Row, source: int, place: Place, stored: Entry | None, repeats: set[int]
    ) -> bool:
        keys = [key for key in keys_of(row) if hash(key) in repeats] if repeats else []
        if stored is not None:
            self._meet(stored, None, row, source, place)
            return False
        for key in keys:
            if first := self._spool.first_with(key):
                self._meet(first[0], where(self._names[first[1]], *first[2]), row, source, place)
                return False
        for key in keys:
            self._spool.remember(key, row, source, place)
        return True

    def _meet(
        self, holder: Row | Entry, held_at: str | None, row: Row, source: int, place: Place
    ) -> None:
        """`row` has the id or the state version of `holder`."""
        if holder.body == row.body:
            self.present += 1
        elif self._converted and holder.id == row.id:
            self.present += 1
            if change := difference(holder.body, row.body):
                self.differs(row, change, f"{where(self._names[source], *place)}: ")
        elif message := clash(holder, row):
            if held_at:
                message = message.replace("earlier in this input", f"at {held_at}")
            self._rejects.add(self._names[source], *place, message, row.body)
        else:
            self.present += 1

    def differs(self, row: Row, change: str, place: str = "") -> None:
        self.differing += 1
        if self.differing <= MOST_SHOWN:
            self.differences.append(f"{place}record {row.id!r} of agent {row.agent!r}: {change}.")
