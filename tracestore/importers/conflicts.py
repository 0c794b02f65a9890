"""Holding the spooled rows against the log and against one another, before any is appended."""

from collections.abc import Sequence
from typing import NamedTuple

from tracestore.importers.rejects import MOST_SHOWN, Rejects, where
from tracestore.importers.spool import Spool
from tracestore.log.conflicts import Clash, Holder, take_keys
from tracestore.log.log import Log
from tracestore.log.rows import Row


class _Repeats:
    """The earlier rows of the input, kept on disk, and only for keys that may occur twice."""

    def __init__(self, spool: Spool, hashes: set[int]) -> None:
        self._spool, self._hashes = spool, hashes

    def get(self, key: str) -> Holder | None:
        return self._spool.first_with(key) if hash(key) in self._hashes else None

    def __setitem__(self, key: str, holder: Holder) -> None:
        if hash(key) in self._hashes:
            self._spool.remember(key, holder)


class InputFile(NamedTuple):
    name: str
    converted: bool
    """Its ids are ours, so a known id is already present even where its content differs."""


class Sieve:
    """Leaves only new rows in the spool, and counts the others."""

    def __init__(self, spool: Spool, files: Sequence[InputFile], rejects: Rejects) -> None:
        self.new = self.present = self.differing = 0
        self.differences: list[str] = []
        self._spool, self._files, self._rejects = spool, files, rejects

    def sift(self, log: Log | None) -> None:
        for number, (size, repeats) in enumerate(self._spool.repeats()):
            if log is None and not repeats:
                self.new += size
                continue
            rows = self._spool.rows(number)
            stored = log.stored(rows) if log else {}
            if stored or repeats:
                source, places = self._spool.places(number)
                name, converted = self._files[source]
                earlier, fresh = _Repeats(self._spool, repeats), []
                for index, (row, place) in enumerate(zip(rows, places, strict=True)):
                    here = where(name, *place)
                    clash = take_keys(row, stored.get(index), earlier, f"at {here}")
                    if clash is None:
                        fresh.append(row)
                    elif clash.repeats or (converted and not clash.takes_version):
                        self.present += 1
                        if clash.change:
                            self.differs(clash, f"{here}: ")
                    else:
                        self._rejects.add_conflict(name, *place, clash.error(), row.body)
                self._spool.keep_only(number, rows := fresh)
            self.new += len(rows)
        if log is not None:
            self._find_wrong_calls(log)

    def _find_wrong_calls(self, log: Log) -> None:
        """Note what an earlier release stored as a call, and is now known to be none."""
        for some in self._spool.no_calls():
            for index in sorted(log.stored([row for _, row in some])):
                source, row = some[index]
                self._note(f"{self._files[source].name}: ", row, "it is in the log, but is no call")

    def differs(self, clash: Clash, place: str = "") -> None:
        """Note a converted record whose id is taken by other content."""
        self._note(place, clash.row, clash.change)

    def _note(self, place: str, row: Row, change: str | None) -> None:
        self.differing += 1
        if self.differing <= MOST_SHOWN:
            self.differences.append(f"{place}record {row.id!r} of agent {row.agent!r}: {change}.")
