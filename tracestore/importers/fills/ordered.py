"""The fills of several exports in the order of their times, with what overlaps counted once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import groupby
from operator import itemgetter

from tracestore.importers.fills.export import Fill
from tracestore.importers.fills.twins import MINUTE_S, Listing, share_ids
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
_INDEX = "CREATE INDEX IF NOT EXISTS alike ON read (id, order_id, lower(effects), at)"
_ALIKE = """other.id = one.id AND other.order_id = one.order_id
AND lower(other.effects) = one.lowered"""
_SOME_LACK_IDS = f"""
SELECT json_group_array(json_array(rowid, source, at, step, id, order_id)) FROM read
GROUP BY at / {MINUTE_S * 10**6}, lower(effects) HAVING min(source) < max(source)
AND ((min(id) = '' AND max(id) != '') OR (min(order_id) = '' AND max(order_id) != ''))
"""
_CUT_COPIES = f"""
DELETE FROM read WHERE rowid IN (
    SELECT place FROM (
        SELECT *, rowid AS place, lower(effects) AS lowered,
            row_number() OVER (PARTITION BY source, at, id, order_id, lower(effects)) AS copy
        FROM read WHERE at % 1000000 = 0 AND step <= {MINUTE_S}
    ) AS one WHERE copy <= (
        SELECT count(*) FROM read AS other WHERE {_ALIKE} AND other.source != one.source
        AND other.at > one.at AND other.at < one.at + one.step * 1000000
    ) AND source != {_STORED}
)
"""
_STORED_ROWS = f"(SELECT *, lower(effects) AS lowered FROM read WHERE source = {_STORED}) AS one"
_QUARTER_HOUR, _DAY = 900_000_000, 86_400_000_000
_MOVED_ID = f"""
SELECT other.at - one.at FROM {_STORED_ROWS} JOIN read AS other ON {_ALIKE}
WHERE one.id != '' AND other.source != {_STORED} AND other.at > one.at
AND (other.at - one.at) % {_QUARTER_HOUR} = 0 AND other.at - one.at < {_DAY} LIMIT 1
"""
_FIRST_TIMES = f"SELECT min(at) FROM read GROUP BY source = {_STORED} ORDER BY source = {_STORED}"
_NOT_MOVED = f"""
SELECT 1 FROM {_STORED_ROWS} WHERE NOT EXISTS (
    SELECT 1 FROM read AS other
    WHERE {_ALIKE} AND other.at = one.at + ? AND other.source != {_STORED}
) LIMIT 1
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

    def moved(self) -> timedelta | None:
        """How much later the exports have the stored fills, if it is as by another time zone.

        One id is proof enough. Fills with none must all have moved alike.
        """
        firsts = [at for (at,) in self._db.execute(_FIRST_TIMES)]
        if len(firsts) < 2:
            return None
        self._db.execute(_INDEX)
        if found := self._db.execute(_MOVED_ID).fetchone():
            return timedelta(microseconds=found[0])
        gap = firsts[0] - firsts[1]
        if gap % _QUARTER_HOUR or not gap or self._db.execute(_NOT_MOVED, [gap]).fetchone():
            return None
        # The same trades a day later may well be new ones, as some brokers count ids by the day.
        return timedelta(microseconds=gap) if gap < _DAY else None

    def sort(self) -> None:
        if self._db.execute("SELECT min(source) < max(source) FROM read").fetchone()[0]:
            self._share_ids()
            self._db.execute(_INDEX)
            self.overlapping += self._db.execute(_CUT_COPIES).rowcount
        self._db.executemany("INSERT INTO fills VALUES (?, ?, ?, ?, ?)", self._distinct())
        self._db.executescript(_REPEATED)

    def _share_ids(self) -> None:
        self._db.execute(f"CREATE TABLE mixed AS {_SOME_LACK_IDS}")
        changes = (
            (row.id, row.order_id, row.place)
            for (rows,) in self._db.execute("SELECT * FROM mixed")
            for row in share_ids(Listing(*one) for one in sorted(loads(rows)))
        )
        self._db.executemany("UPDATE read SET id = ?, order_id = ? WHERE rowid = ?", changes)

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
