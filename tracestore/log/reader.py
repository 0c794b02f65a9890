"""Reading the log. `upto` hides every record past that position."""

import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from tracestore.log import queries
from tracestore.log.chain import GENESIS, Sealed
from tracestore.log.database import Database
from tracestore.log.errors import StoreDamaged, StoreUnavailable, damaged_record
from tracestore.log.queries import PAGE_ROWS, Query
from tracestore.log.rows import NO_AGENT, Entry, Head, Row
from tracestore.log.timetables import Timetables
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.records.fields import MAX_ID_LENGTH, MAX_INTEGER
from tracestore.replay.text.wording import listed
from tracestore.replay.values.codec import dumps

_KEYS_PER_LOOKUP = 5_000
_POLL_S, _RETRY_S = 0.1, 1.0

_entry: Callable[[tuple[Any, ...]], Entry] = partial(tuple.__new__, Entry)


def _bound(number: int | None) -> int:
    """`number` as one that both databases can hold. None is no bound at all."""
    return MAX_INTEGER if number is None or number > MAX_INTEGER else max(number, -1)


def _storable(name: str) -> bool:
    """A name with a NUL or half a character is in no log, and a driver would choke on it."""
    return "\0" not in name and (name.isascii() or name.encode(errors="replace").decode() == name)


class Reader:
    """The reads of a `Log`. An iterator sees the log as it was when it was asked for."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._timetables = Timetables(database)

    def _of(self, agent: str, query: Query, upto: int | None, **values: Any) -> list[Any]:
        if not _storable(agent):
            return []
        return self.database.read(query, agent=agent, upto=_bound(upto), **values)

    def head(self) -> Head:
        """The last position and its hash. An empty log is at position 0."""
        [(seq, last)] = self.database.read(queries.head) or [(0, GENESIS)]
        return Head(seq, _hex(last))

    def hash_at(self, seq: int) -> str | None:
        """The hash at a position, or None if the log does not reach it."""
        if seq == 0:
            return GENESIS.hex()
        found = self.database.read(queries.hash_at, seq=_bound(seq))
        return _hex(found[0][0]) if found else None

    def count(self, upto: int) -> int:
        """The rows that are really there. It is slow, and in a sound log equals `upto`."""
        rows: int = self.database.read(queries.count, upto=upto)[0][0]
        return rows

    def agents(self, upto: int | None = None) -> list[str]:
        """The agents' names, sorted."""
        names = self.database.read(queries.agents, upto=_bound(upto))
        return sorted(_agents(names))

    def has_agent(self, agent: str, upto: int | None = None) -> bool:
        return agent != NO_AGENT and bool(self._of(agent, queries.has_agent, upto))

    def last_erasure(self, upto: int | None = None) -> int:
        """The position of the last entry of an erasure, or 0 if nothing was ever erased."""
        found = self._positions(NO_AGENT, queries.positions_by_index, after=0, upto=_bound(upto))
        return found[-1] if found else 0

    def require_agent(self, agent: str, upto: int | None = None) -> None:
        """Raise, naming the agents that there are, unless `agent` is one of them."""
        if self.has_agent(agent, upto):
            return
        first = self._positions(agent, queries.positions_by_index, after=0, upto=MAX_INTEGER)
        if first and agent != NO_AGENT:
            raise TracestoreError(
                f"Agent {agent!r} has no record up to position {upto}. Its first is at {first[0]}."
            )
        known = self.agents()
        there = f"Its agents include {listed(nearest(agent, known))}." if known else "It is empty."
        raise TracestoreError(f"{self.database.name} has no agent {agent!r}. {there}")

    def last_time(self, agent: str) -> int | None:
        """The agent's latest `ts`. It walks the agent's index."""
        [(ts,)] = self._of(agent, queries.last_time, None) or [(None,)]
        return None if ts is None else int(ts)

    def first_time(self, agent: str) -> int | None:
        """The agent's earliest `ts`. It walks the agent's index."""
        [(ts,)] = self._of(agent, queries.first_time, None) or [(None,)]
        return None if ts is None else int(ts)

    def touched(self, after: int, upto: int | None) -> set[str]:
        """The agents with a record past `after`."""
        if after <= 0:
            return set(self.agents(upto))
        names = self.database.read(queries.touched, after=_bound(after), upto=_bound(upto))
        return set(_agents(names))

    def scan(
        self, agent: str | None = None, *, after: int = 0, upto: int | None = None
    ) -> Iterator[Entry]:
        """The records past `after`, in log order."""
        after, upto = _bound(after), min(_bound(upto), self.head().seq)
        if agent is None:
            return self._pages(after, upto)
        short = upto - after < queries.SHORT_RANGE
        query = queries.positions_by_range if short else queries.positions_by_index
        return self._at(self._positions(agent, query, after=after, upto=upto), itemgetter(0))

    def records(self, agent: str | None = None, *, upto: int | None = None) -> Iterator[Entry]:
        """`scan`, without the log's own entries."""
        return (entry for entry in self.scan(agent, upto=upto) if entry.agent != NO_AGENT)

    def ordered(self, agent: str, *, upto: int | None = None) -> Iterator[Entry]:
        """One agent's records by time, and then by position."""
        positions = self._positions(agent, queries.positions_by_time, upto=_bound(upto))
        return self._at(positions, itemgetter(4, 0))

    def listed(self, positions: Sequence[int]) -> Iterator[Entry]:
        """The records at `positions`, which must be in the order that `ordered` gives."""
        return self._at(positions, itemgetter(4, 0))

    def before_last(self, records: int, agent: str | None = None) -> int:
        """The `after` from which `scan` and `follow` give the last so many records."""
        upto = self.head().seq
        if agent is None or records == 0:
            return max(upto - records, 0)
        last = self._positions(agent, queries.positions_by_index, after=0, upto=upto)[-records:]
        return last[0] - 1 if last else upto

    def follow(
        self,
        agent: str | None = None,
        *,
        after: int = 0,
        on_outage: Callable[[StoreUnavailable], object] | None = None,
    ) -> Iterator[Entry]:
        """`scan`, and then each new record as it is appended.

        It waits out an outage, and tells `on_outage` once as each begins.
        """
        down = False
        while True:
            try:
                upto = self.head().seq
                for entry in self.scan(agent, after=after, upto=upto):
                    after = entry.seq
                    yield entry
                after, down = max(after, upto), False
            except StoreUnavailable as error:
                if on_outage and not down:
                    on_outage(error)
                down = True
            time.sleep(_RETRY_S if down else _POLL_S)

    def sealed(self, upto: int) -> Iterator[Sealed]:
        """Whole rows in log order, just as they are stored: in a damaged log, of any type."""
        start = -MAX_INTEGER - 1
        while start <= upto:
            try:
                page = self.database.read(queries.sealed_page, start=start, upto=upto)
            except StoreDamaged:
                # One row at a time gets as near to the damage as can be.
                page = self.database.read_damaged(queries.sealed_row, start=start, upto=upto)
            if not page:
                return
            for row in page:
                yield self._with_body(row) if row[6] is None else row
            start = page[-1][0] + 1

    def _pages(self, after: int, upto: int) -> Iterator[Entry]:
        while after < upto and (page := self.database.read(queries.page, after=after, upto=upto)):
            for row in page:
                yield _entry(self._with_body(row) if row[6] is None else row)
            after = page[-1][0]

    def _positions(self, agent: str, query: Query, **values: int) -> Sequence[int]:
        """Eight bytes for each record, so that no cursor need stay open while they are read."""
        if not _storable(agent):
            return []
        run, bound = self.database.run, {"agent": agent, **values}
        positions: Sequence[int] = self.database.reading(
            lambda connection: array("q", chain.from_iterable(run(connection, query, bound)))
        )
        return positions

    def _at(self, positions: Sequence[int], order: Callable[[Any], Any]) -> Iterator[Entry]:
        for start in range(0, len(positions), PAGE_ROWS):
            wanted = dumps(list(positions[start : start + PAGE_ROWS]))
            page = self.database.read(queries.at_positions, positions=wanted)
            try:
                page.sort(key=order)
            except TypeError:  # SQLite lets an edit put text in place of a time.
                seq = min(row[0] for row in page if type(row[4]) is not int)
                raise damaged_record(seq) from None
            for row in page:
                yield _entry(self._with_body(row) if row[6] is None else row)

    def _with_body(self, row: tuple[Any, ...]) -> Any:
        [(body,)] = self.database.read(queries.body_at, seq=row[0])
        return (*row[:6], body, *row[7:])

    def stored(self, rows: Sequence[Row]) -> dict[int, Entry]:
        """By place in `rows`, the entry that has the row's id, or else its state version."""
        places: dict[int, int] = {}
        for start in range(0, len(rows), _KEYS_PER_LOOKUP):
            keys = [(row[0], row[1], row[4]) for row in rows[start : start + _KEYS_PER_LOOKUP]]
            for place, seq in self.database.read(queries.positions_of_keys, keys=dumps(keys)):
                places[start + place] = seq
        entries = self._at(sorted(set(places.values())), itemgetter(0))
        by_position = {entry.seq: entry for entry in entries}
        return {place: by_position[seq] for place, seq in places.items()}

    def find(self, agent: str, id: str, *, upto: int | None = None) -> Entry | None:
        found = _storable(id) and self._of(agent, queries.find, upto, id=id)
        return _entry(found[0]) if found else None

    def ids_with_prefix(self, agent: str, prefix: str) -> list[str]:
        """The agent's ids that start with `prefix`, sorted."""
        if not _storable(prefix):
            return []
        high = prefix + "\U0010ffff" * MAX_ID_LENGTH
        return [id for (id,) in self._of(agent, queries.ids_between, None, low=prefix, high=high)]

    def foreign_outcomes(self, agent: str) -> Iterator[Entry]:
        """The agent's outcomes whose ids are of no form that a recorder gives today."""
        return self._at(self._positions(agent, queries.foreign_outcomes), itemgetter(0))

    def states_down(
        self,
        agent: str,
        version: int | None,
        *,
        limit: int,
        above: int = -1,
        upto: int | None = None,
    ) -> list[Entry]:
        """State records from `version` (None: the highest) down to, but not with, `above`."""
        span = {"version": _bound(version), "above": _bound(above), "most": limit}
        return list(map(_entry, self._of(agent, queries.states_down, upto, **span)))

    def version_at(self, agent: str, ts: int, *, upto: int | None = None) -> int | None:
        """The highest state version whose time is not after `ts`."""
        if not _storable(agent):
            return None
        upto = self.head().seq if upto is None else min(upto, self.head().seq)
        ceiling = self._timetables.ceiling(agent, ts, upto)
        found = self._of(agent, queries.version_at, upto, ts=ts, above=-1, version=ceiling)
        return found[0][0] if found else None

    def version_range(self, agent: str, *, upto: int | None = None) -> tuple[int, int] | None:
        """The lowest and the highest state version."""
        [(low, high)] = self._of(agent, queries.version_range, upto) or [(None, None)]
        return None if low is None else (low, high)


def _agents(names: list[Any]) -> Iterator[str]:
    return (name for (name,) in names if isinstance(name, str) and name != NO_AGENT)


def _hex(stored: object) -> str:
    """An edited row may hold anything, and `verify` must get far enough to say so."""
    return stored.hex() if isinstance(stored, bytes) else str(stored)
