"""The entries that an erasure appends to the chain, and holding erased records against them.

The chain vouches for an erased record's original, which is gone. Only an entry vouches for what
remains, and the latest entry that lists a position is the one that counts.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Annotated, Literal

import msgspec

from tracestore.log import chain
from tracestore.log.rows import NO_AGENT, Row
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.times import to_micros

KIND = "erasure"
MOST_PER_ENTRY = 4096
OPENING_OF_REMAINS = b'{"erased":"'
"""So that nothing can pass for an original with no salt to prove it."""

_OPENING_OF_ENTRY = b'{"kind":"erasure","agent":"",'
_Count = Annotated[int, msgspec.Meta(ge=1, le=MOST_PER_ENTRY)]
_Position = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


@dataclass(frozen=True)
class Erasure:
    """One run of `erase`, as the chain records it."""

    seq: int
    """The position of its first entry."""
    at: datetime
    reason: str
    records: int
    first_erased: int
    """The lowest position that it erased."""
    last_seq: int
    """The position of its last entry. Only a head from there on vouches for the remains."""


class _Entry(msgspec.Struct):
    kind: Literal["erasure"]
    agent: str
    id: str
    at: datetime
    format: int
    reason: str
    after: _Position
    """The head of the old store. The entries of one erasure share it."""
    positions: Annotated[list[tuple[_Position, _Count]], msgspec.Meta(min_length=1)]
    """Runs of positions, each as its first and their number."""
    remains: bytes
    """For each of them in turn, the digest of what remains."""


def entry_row(
    seq: int, after: int, at: datetime, reason: str, listed: list[tuple[int, bytes]]
) -> Row:
    """The entry at `seq` for some erased records: their positions, rising, and their digests."""
    runs = (list(run) for _, run in groupby(enumerate(listed), lambda pair: pair[1][0] - pair[0]))
    positions = [(run[0][1][0], len(run)) for run in runs]
    id, digests = f"erasure-{seq}", b"".join(digest for _, digest in listed)
    entry = _Entry("erasure", NO_AGENT, id, at, 2, reason, after, positions, digests)
    return Row(NO_AGENT, id, KIND, to_micros(at), None, msgspec.json.encode(entry))


class CheckingWalk(chain.Walk):
    """A walk of the whole chain that also checks what remains of erased records.

    Their entries come after them, so they wait in a temporary database, which keeps memory flat.
    """

    def __init__(self) -> None:
        super().__init__()
        self.erased = 0
        self.erasures: list[Erasure] = []
        self._next_part: tuple[object, ...] = ()
        self._waiting: list[tuple[int, bytes]] = []

    def step(self, seq: int, recorded_at: int, salt: bytes, body: bytes, hash: bytes) -> str | None:
        if fault := chain.Walk.step(self, seq, recorded_at, salt, body, hash):
            return fault
        if len(salt) != chain.SALT_BYTES:
            return self._see_remains(seq, salt, body)
        return self._see_entry(seq, body) if body.startswith(_OPENING_OF_ENTRY) else None

    def end(self) -> tuple[int, str] | None:
        """After the last record: the first position that no erasure vouches for, and why."""
        if not self.erased:
            return None
        query = "SELECT seq, listed FROM remains WHERE listed IS NOT digest ORDER BY seq LIMIT 1"
        self._save()
        for seq, listed in self._table.execute(query):
            if listed is None:
                return seq, "has lost its body, and no erasure in the chain accounts for that"
            return seq, "was erased, and what remains of it was altered since"
        return None

    def _see_remains(self, seq: int, salt: bytes, body: bytes) -> str | None:
        if type(body) is not bytes or not body.startswith(OPENING_OF_REMAINS):
            return "has lost its body, and what stands in its place is not marked as erased"
        self.erased += 1
        self._waiting.append((seq, chain.digest(salt[: chain.SALT_BYTES], body)))
        if len(self._waiting) == MOST_PER_ENTRY:
            self._save()
        return None

    def _see_entry(self, seq: int, body: bytes) -> str | None:
        try:
            entry = msgspec.json.decode(body, type=_Entry)
        except ValueError as error:
            return f"is an erasure that cannot be read ({error})"
        count = sum(count for _, count in entry.positions)
        if count * chain.DIGEST_BYTES != len(entry.remains):
            return "is an erasure whose positions and digests differ in number"
        pairs = zip(_digests(entry.remains), _positions(entry.positions), strict=True)
        self._save(pairs)
        first = min(entry.positions)[0]
        if self._next_part != (seq, entry.after, entry.at, entry.reason):
            self.erasures.append(Erasure(seq, entry.at, entry.reason, 0, first, seq))
        known = self.erasures[-1]
        first, count = min(known.first_erased, first), known.records + count
        self.erasures[-1] = replace(known, records=count, first_erased=first, last_seq=seq)
        self._next_part = seq + 1, entry.after, entry.at, entry.reason
        return None

    @cached_property
    def _table(self) -> sqlite3.Connection:
        table = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, table.close)
        table.execute("PRAGMA cache_size = -32000")
        table.execute("CREATE TABLE remains (seq INTEGER PRIMARY KEY, digest, listed)")
        return table

    def _save(self, listed: Iterable[tuple[bytes, int]] = ()) -> None:
        try:
            self._table.executemany("INSERT INTO remains VALUES (?, ?, NULL)", self._waiting)
            self._table.executemany("UPDATE remains SET listed = ? WHERE seq = ?", listed)
        except sqlite3.Error as error:
            raise TracestoreError(
                f"Cannot check the erased records ({error}). Set TMPDIR to a folder with room."
            ) from None
        self._waiting.clear()


def _positions(runs: Iterable[tuple[int, int]]) -> Iterator[int]:
    return (seq for first, count in runs for seq in range(first, first + count))


def _digests(joined: bytes) -> Iterator[bytes]:
    size = chain.DIGEST_BYTES
    return (joined[start : start + size] for start in range(0, len(joined), size))
