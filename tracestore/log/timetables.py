"""Finding the state version at a time without walking an agent's whole history.

Times need not rise with versions, so no index can answer that. A timetable holds the earliest time
in each block of versions, which names the one block that has to be searched.
"""

from bisect import bisect_right
from itertools import accumulate

from tracestore.log import queries
from tracestore.log.database import Database
from tracestore.replay.records.fields import MAX_INTEGER

_MOST_AGENTS = 256


class _Timetable:
    def __init__(self, upto: int, earliest: dict[int, int]) -> None:
        self.upto, self.earliest = upto, earliest
        self.blocks = sorted(earliest)
        self.floors = list(accumulate((earliest[block] for block in self.blocks[::-1]), min))[::-1]
        """The earliest time in each block or in any above it. These never fall."""


class Timetables:
    """The timetables of the agents that were lately asked about."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._tables: dict[str, _Timetable | None] = {}

    def clear(self) -> None:
        self._tables.clear()

    def ceiling(self, agent: str, ts: int, upto: int) -> int:
        """A version above which every state up to position `upto` is later than `ts`."""
        if agent not in self._tables:
            # A command asks only once, and one walk costs less than making the timetable.
            if len(self._tables) >= _MOST_AGENTS:
                self.clear()
            self._tables[agent] = None
            return MAX_INTEGER
        table = self._tables.get(agent)
        if table is None or table.upto < upto:
            table = self._tables[agent] = self._extended(table, agent, upto)
        place = bisect_right(table.floors, ts)
        return table.blocks[place - 1] if place else -1

    def _extended(self, table: _Timetable | None, agent: str, upto: int) -> _Timetable:
        read = self._database.read
        if table is None or upto - table.upto >= queries.SHORT_RANGE:
            return _Timetable(upto, dict(read(queries.blocks_by_index, agent=agent, upto=upto)))
        found = read(queries.blocks_by_range, agent=agent, after=table.upto, upto=upto)
        earlier = {block: ts for block, ts in found if ts < table.earliest.get(block, MAX_INTEGER)}
        if earlier:
            return _Timetable(upto, table.earliest | earlier)
        table.upto = max(table.upto, upto)
        return table
