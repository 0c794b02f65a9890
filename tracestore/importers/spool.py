"""Checked rows, waiting on disk until the whole input is known to be good."""

import os
from collections.abc import Iterator

from tracestore.importers.batches import Batch, Place, pack, unpack_places, unpack_rows
from tracestore.importers.scratch import Scratch
from tracestore.log.conflicts import Holder, keys_of
from tracestore.log.rows import Row
from tracestore.replay.values.codec import dumps

_SCHEMA = """
PRAGMA page_size = 65536;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -4000;
CREATE TABLE batches (
    number INTEGER PRIMARY KEY, source INTEGER, size INTEGER, places BLOB, packed BLOB
);
CREATE TABLE hashes (hash INTEGER, batch INTEGER);
CREATE TABLE firsts (name BLOB PRIMARY KEY, place BLOB, packed BLOB);
CREATE TABLE no_calls (hash INTEGER PRIMARY KEY, source INTEGER, packed BLOB);
"""

_REPEATS = """
CREATE TABLE repeats (batch INTEGER, hash INTEGER, PRIMARY KEY (batch, hash)) WITHOUT ROWID;
INSERT OR IGNORE INTO repeats SELECT batch, hash FROM hashes
WHERE hash IN (SELECT hash FROM hashes GROUP BY hash HAVING count(*) > 1);
"""


class Spool(Scratch):
    """The rows lie in a temporary database, so memory stays flat.

    Keys that occur twice are found by sorting their hashes once, which costs far less than keeping
    an index of them. Only the rows behind those hashes are then compared.
    """

    def __init__(self) -> None:
        self.size = 0
        """The number of batches."""
        super().__init__(_SCHEMA)

    def add(self, source: int, batch: Batch) -> None:
        values: tuple[object, ...] = self.size, source, batch.size, batch.places, batch.rows
        self._db.execute("INSERT INTO batches VALUES (?, ?, ?, ?, ?)", values)
        self._db.execute(
            "INSERT INTO hashes SELECT value, ? FROM json_each(?)",
            (self.size, dumps(list(map(hash, batch.keys)))),
        )
        for agent, id in batch.no_calls:
            row = Row(agent, id, "request", 0, None, b"")
            if (agent + id).isprintable():
                values = hash(keys_of(row)[0]), source, pack([row])
                self._db.execute("INSERT OR IGNORE INTO no_calls VALUES (?, ?, ?)", values)
        self.size += 1

    def no_calls(self) -> Iterator[list[tuple[int, Row]]]:
        """Some at a time, with their sources: rows with no body, for ids that no row has."""
        found = self._db.execute(
            "SELECT source, packed FROM no_calls WHERE hash NOT IN (SELECT hash FROM hashes)"
        )
        while some := found.fetchmany(1000):
            yield [(source, unpack_rows(packed)[0]) for source, packed in some]

    def repeats(self) -> Iterator[tuple[int, set[int]]]:
        """Each batch's size, and the hashes of its keys that may occur twice in the input."""
        self._db.executescript(_REPEATS)
        for number in range(self.size):
            found = self._db.execute("SELECT hash FROM repeats WHERE batch = ?", (number,))
            hashes = {one for (one,) in found}
            query = "SELECT size FROM batches WHERE number = ?"
            yield self._db.execute(query, (number,)).fetchone()[0], hashes

    def rows(self, number: int) -> list[Row]:
        query = "SELECT packed FROM batches WHERE number = ?"
        return unpack_rows(self._db.execute(query, (number,)).fetchone()[0])

    def places(self, number: int) -> tuple[int, list[Place]]:
        """The batch's source, and where in it each row was."""
        query = "SELECT source, places FROM batches WHERE number = ?"
        source, places = self._db.execute(query, (number,)).fetchone()
        return source, unpack_places(places)

    def keep_only(self, number: int, rows: list[Row]) -> None:
        self._db.execute("UPDATE batches SET packed = ? WHERE number = ?", (pack(rows), number))

    def first_with(self, key: str) -> Holder | None:
        """What `remember` was given for this key."""
        query = "SELECT packed, place FROM firsts WHERE name = ?"
        found = self._db.execute(query, (key.encode(),)).fetchone()
        return found and Holder(unpack_rows(found[0])[0], os.fsdecode(found[1]))

    def remember(self, key: str, holder: Holder) -> None:
        values = key.encode(), os.fsencode(holder.where), pack([holder.row])
        self._db.execute("INSERT INTO firsts VALUES (?, ?, ?)", values)
