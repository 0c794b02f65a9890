"""One agent at one log position: the stretches that still stand, and a replay of the rest."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from typing import Self

from tracestore.cache.stretches import StretchCache
from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import read_entries
from tracestore.reading.stretches import Found, Replay, Start, Summary, decoded, places_in
from tracestore.replay.history.links import Links
from tracestore.replay.history.ties import ABSENT, DECISION
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.records.models import Record
from tracestore.replay.values.codec import encode
from tracestore.replay.values.times import from_micros, to_micros

WORTH_CUTTING = 4096
"""An agent with fewer records is cut only once it is seen to go on writing."""


def uncached(log: Log, agent: str, upto: int) -> tuple[Summary, Found]:
    """The audit of all of an agent's records, from the log alone."""
    return Replay(log, agent, upto, Start(), log.ordered(agent, upto=upto)).judged(cut=False)


def found_in(
    cache: StretchCache, agent: str, stretches: int, since: datetime | None, until: datetime | None
) -> Found:
    """What was found in those of the first so many stretches that hold these times."""
    first, last = _between(cache, agent, since, until)
    whole = Found()
    for blob in cache.parts(agent, "found", first, min(last, stretches - 1)):
        _extend(whole, decoded(blob, Found))
    return whole


class ResumedAgent:
    summary: Summary

    def __init__(self, log: Log, cache: StretchCache, agent: str, upto: int) -> None:
        self._log, self._cache, self._agent, self._upto = log, cache, agent, upto
        self._mark = mark = cache.mark(agent)
        self._replay: Replay | None = None
        self._found = Found()
        self._new: list[tuple[int, int]] = []
        self._kept = self._standing = 0
        """How many stretches the cache has, and how many of those still stand."""
        if mark is None:
            self._replay_from(0)
            return
        self.summary = decoded(mark.summary, Summary)
        self._kept = self._standing = self.summary.stretches
        self._new = [(one.ts, one.seq) for one in log.scan(agent, after=mark.upto, upto=upto)]
        if self._new:
            self._replay_from(cache.holding(agent, *min(self._new)))
        elif self.summary.last_seq > upto:
            self._replay_from(cache.last_before(agent, self._kept, upto=upto)[0])

    @classmethod
    @contextmanager
    def at(cls, log: Log, cache: StretchCache, agent: str, upto: int) -> Iterator[Self]:
        """It can be asked until the block ends, and is then kept. Raises CacheFault."""
        with cache.snapshot():
            yield (resumed := cls(log, cache, agent, upto))
        resumed._keep()

    def found(self, since: datetime | None, until: datetime | None) -> Found:
        """What was found in these times, and perhaps in more."""
        whole = found_in(self._cache, self._agent, self._standing, since, until)
        return _extend(whole, self._found)

    def unsettled_since(self, seq: int) -> datetime | None:
        """The time before which no record past the log position `seq` has changed any finding."""
        number = self._untouched_since(seq)
        return from_micros(self._cache.last_before(self._agent, number)[1]) if number else None

    def unsettled(
        self, seq: int, see: Callable[[int, Record], object]
    ) -> tuple[Links, tuple[datetime, int] | None]:
        """The end of the history, which holds all that records past the position `seq` bear on.

        With it come the time and the position at which it starts, unless it is the whole.
        """
        entries = self._entries(number := self._untouched_since(seq))
        first = next(entries)
        opening = self._start(number).opening
        links = read_entries(
            self._log, self._agent, self._upto, chain([first], entries), opening, see
        )
        return links, (from_micros(first.ts), first.seq) if number else None

    def part(
        self, ids: Collection[str], since: datetime | None, until: datetime | None, last: int
    ) -> Links | None:
        """See `read_part`. None if an id is unknown."""
        replay, end = self._replay, self._standing if self._replay else self._standing - 1
        if replay and not self._standing:
            return replay.links
        numbers = [*_between(self._cache, self._agent, since, until)] if since or until else []
        for id in ids:
            numbers += [(number := self._holding(id, end)) - 1, number + 1]
        if last:
            numbers += [self._first_of_last(last, end), end]
        first, final = (max(0, min(pick(numbers), end)) for pick in (min, max))
        if replay and first == end:
            links = replay.links
        else:
            entries = self._entries(first, None if final == end else final)
            opening = self._start(first).opening
            links = read_entries(self._log, self._agent, self._upto, entries, opening)
        history = links.history
        return links if all(id in history.facts or id in history.decisions for id in ids) else None

    def _untouched_since(self, seq: int) -> int:
        """How many stretches are now just as they were at the log position `seq`.

        A later record can undo a tie, so a point that is settled now need not have been then.
        """
        log, cache, agent = self._log, self._cache, self._agent
        number = self._standing and cache.last_before(agent, self._standing, upto=seq)[0]
        return number and min(number, ResumedAgent(log, cache, agent, seq)._standing)

    def _holding(self, id: str, end: int) -> int:
        if entry := self._log.find(self._agent, id, upto=self._upto):
            return min(self._cache.holding(self._agent, entry.ts, entry.seq), end)
        number = self._cache.first_with(self._agent, [DECISION + id])
        return end if number is None else min(number, end)

    def _first_of_last(self, records: int, number: int) -> int:
        while number and self.summary.records - self._start(number).records < records:
            number -= 1
        return number

    def _start(self, number: int) -> Start:
        if not number:
            return Start()
        return decoded(self._cache.parts(self._agent, "start", number, number)[0], Start)

    def _entries(self, first: int, last: int | None = None) -> Iterator[Entry]:
        """The records of these stretches. With no `last`, also all that follow."""
        if last is None and not first:
            return self._log.ordered(self._agent, upto=self._upto)
        blobs = self._cache.parts(
            self._agent, "places", first, self._kept - 1 if last is None else last
        )
        places = sorted(chain(*map(places_in, blobs), self._new if last is None else ()))
        return self._log.listed([seq for _, seq in places if seq <= self._upto])

    def _replay_from(self, number: int) -> None:
        """Going back at least twice as far each time keeps the work within twice the last try."""
        while True:
            replay = Replay(
                self._log, self._agent, self._upto, self._start(number), self._entries(number)
            )
            if not number or (needed := self._needed(replay)) == number:
                cut = self._mark is not None or len(replay.history.facts) >= WORTH_CUTTING
                self.summary, self._found = replay.judged(cut=cut and self._is_newer())
                if not replay.history.fell_short:
                    break
                needed = number
            number = max(0, min(needed, 2 * number - self._kept))
            del replay
        self._replay, self._standing = replay, number

    def _needed(self, replay: Replay) -> int:
        """The number of the earliest stretch to which the replayed records are tied."""
        cache, agent, number = self._cache, self._agent, replay.start.number
        if not replay.history.facts:
            return number - 1
        ties = replay.ties
        needed, _ = cache.last_before(
            agent,
            number,
            version=ties.lowest_version,
            ts=to_micros(ties.earliest_time) if ties.earliest_time else None,
            nameless=not ties.needs_nameless_orders,
        )
        arrived = (ABSENT + id for id in replay.history.facts)
        if (named := cache.first_with(agent, chain(ties.names, arrived))) is not None:
            needed = min(needed, named)
        for name in ties.names:
            if name[0] == ABSENT and (entry := self._log.find(agent, name[1:], upto=self._upto)):
                needed = min(needed, cache.holding(agent, entry.ts, entry.seq))
        return needed

    def _is_newer(self) -> bool:
        return self._mark is None or self._mark.upto < self._upto

    def _keep(self) -> None:
        if self._replay and self._is_newer():
            stretches, names = self._replay.stretches(self._found), self._replay.names()
            summary = encode(self.summary)
            self._cache.keep(self._agent, self._mark, self._upto, summary, stretches, names)
        elif self._mark and self._is_newer():
            self._cache.advance([(self._agent, self._mark)], self._upto)


def _between(
    cache: StretchCache, agent: str, since: datetime | None, until: datetime | None
) -> tuple[int, int]:
    first = cache.holding(agent, to_micros(since), 0) if since else 0
    return first, cache.holding(agent, to_micros(until), MAX_INTEGER) if until else MAX_INTEGER


def _extend(whole: Found, more: Found) -> Found:
    whole.findings += more.findings
    whole.sources += more.sources
    whole.incidents += more.incidents
    return whole
