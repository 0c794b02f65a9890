"""The fills of several exports in the order of their times, with what overlaps counted once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from tracestore.importers.fills.export import Fill
from tracestore.importers.scratch import Scratch
from tracestore.replay.values.codec import dumps, loads

_STORED = 0
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE read (at INTEGER, id TEXT, order_id TEXT, effects TEXT, step INTEGER, source INTEGER);
CREATE TABLE fills (at INTEGER, id TEXT, order_id TEXT, effects TEXT, step INTEGER);
"""
# Ties go by id, and ids that are numbers by their value, so the order of rows never matters.
_SORTED = """
SELECT at, id, order_id, lower(effects), effects, step, source FROM read
ORDER BY at, length(id), id, order_id, lower(effects), effects, step
"""
_WITH_REPEATS = """
SELECT fills.*, coalesce(last > fills.rowid, -1) FROM fills LEFT JOIN repeated USING (id)
ORDER BY fills.rowid
"""
_REPEATED = """
CREATE TABLE repeated (id TEXT PRIMARY KEY, last INTEGER);
INSERT INTO repeated SELECT id, max(rowid) FROM fills
WHERE id != '' GROUP BY id HAVING count(*) > 1;
"""


class OrderedFills(Scratch):
    """A temporary database, so that memory stays flat. `add` every source, and then `sort`."""

    def __init__(self) -> None:
        self.size = self.overlapping = self._sources = 0
        """How many fills there are, and how many rows only repeated those of another source."""
        super().__init__(_SCHEMA)

    def add(self, fills: Iterable[Fill], *, stored: bool = False) -> None:
        """`stored` says that they come from the log, and so are no rows of an export."""
        self._sources += 1
        source = _STORED if stored else self._sources
        rows = ((*one[:3], dumps(one.effects), one.step, source) for one in fills)
        self._db.executemany("INSERT INTO read VALUES (?, ?, ?, ?, ?, ?)", rows)

    def first_time(self) -> int | None:
        """The earliest time that has been added so far."""
        first: int | None = self._db.execute("SELECT min(at) FROM read").fetchone()[0]
        return first

    def sort(self) -> None:
        self._db.executemany("INSERT INTO fills VALUES (?, ?, ?, ?, ?)", self._distinct())
        self._db.executescript(_REPEATED)

    def _distinct(self) -> Iterator[tuple[int, str, str, str, int]]:
        """Equal rows of one source all stay. Of equal rows in several, as many as any one has."""
        for _, rows in groupby(self._db.execute(_SORTED), itemgetter(0, 1, 2, 3)):
            (at, id, order_id, _, effects, step, source), *others = rows
            times = 1
            if others:
                counts = Counter([source, *(row[-1] for row in others)])
                times = max(counts.values())
                counts[_STORED] = 0
                self.overlapping += counts.total() - max(counts.values())
            self.size += times
            yield from [(at, id, order_id, effects, step)] * times

    def __iter__(self) -> Iterator[Fill]:
        return (fill for fill, _ in self.with_repeats())

    def with_repeats(self) -> Iterator[tuple[Fill, bool | None]]:
        """Each fill, and whether a later one has its id. That is None if no other has it."""
        for at, id, order_id, effects, step, more in self._db.execute(_WITH_REPEATS):
            yield Fill(at, id, order_id, loads(effects), step), None if more < 0 else bool(more)
