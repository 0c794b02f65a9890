"""The order book of an agent that starts again, read from the log."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import cast

from tracestore.log.log import Log
from tracestore.log.rows import Entry as Stored
from tracestore.log.rows import Row
from tracestore.reading.agent_history import record_in
from tracestore.reading.state_reader import StateReader
from tracestore.recorder import bookmarks, tally
from tracestore.recorder.order_entries import (
    Asked,
    Entry,
    Polled,
    Replied,
    Withdrawn,
    placed,
    polled,
    reported,
)
from tracestore.recorder.tally import Tally
from tracestore.replay.errors import CannotRebuild
from tracestore.replay.history.extracts import settings_of
from tracestore.replay.history.facts import Settings
from tracestore.replay.records.models import ANSWERS, Record, State
from tracestore.replay.records.outlines import read_outline
from tracestore.replay.records.refusals import GATE


def read_orders(
    log: Log, states: StateReader, agent: str, *, orders: bool
) -> tuple[list[Entry], int]:
    """The book's entries, and how many records the log has after its last bookmark.

    With `orders`, this reads on from the last bookmark but one, which also gives the orders that
    have just closed. Without, nothing counts as pending, and the latest records are enough.
    """
    reader, after = _Reader(states, agent), 0
    if not orders:
        after = log.before_last(tally.RECENT, agent)
    elif found := _bookmark(log, agent):
        after, ids, gaps = found
        listed = log.stored([Row(agent, id, "", 0, None, b"") for id in ids])
        reader.read(sorted(listed.values()))
        for gap in gaps:
            reader.tally.add(gap)
    reader.read(log.scan(agent, after=after))
    return reader.tally.kept(tally.RECENT), reader.behind


def _bookmark(log: Log, agent: str) -> tuple[int, list[str], list[Polled]] | None:
    for id in reversed(log.ids_with_prefix(agent, bookmarks.PREFIX)[:-1]):
        entry = log.find(agent, id)
        if entry and entry.kind == "state":
            with suppress(ValueError):
                return entry.seq, *bookmarks.read_bookmark(cast(State, record_in(entry)))
    return None


class _Reader:
    """Turns stored records into entries. Most records are passed over without being parsed."""

    def __init__(self, states: StateReader, agent: str) -> None:
        self._states, self._agent = states, agent
        self.tally, self.behind = Tally(), 0
        self._settings = Settings()
        self._version: int | None = None
        self._unsent: set[str] = set()
        """The decisions that have made an order, and no request since."""
        self._sending: set[str] = set()

    def read(self, stored: Iterable[Stored]) -> None:
        tidy_at = 10 * tally.RECENT
        for record in self._parsed(stored):
            if entry := self._entry(record):
                self.tally.add(entry)
            if len(self.tally.entries) >= tidy_at:
                self.tally = Tally(self.tally.kept(tally.RECENT))
                self._unsent &= {one.decision_id for one in self.tally.placed.values()}
                self._sending &= {one.id for one in self.tally.entries}
                tidy_at = max(tidy_at, 2 * len(self.tally.entries))

    def _parsed(self, stored: Iterable[Stored]) -> Iterator[Record]:
        for one in stored:
            self.behind = 0 if one.id.startswith(bookmarks.PREFIX) else self.behind + 1
            if one.kind == "state":
                wanted, self._version = b'"polled"' in one.body, one.state_version
            elif one.kind in ("request", "response"):
                wanted = bool(self._unsent if one.kind == "request" else self._sending)
            else:
                wanted = True
            if wanted:
                yield record_in(one, read_outline)

    def _entry(self, record: Record) -> Entry | None:
        if record.kind == "outcome":
            return reported(record, self._settings, current=self._version)
        if record.kind == "decision" and record.phase == "committed":
            order = placed(record, self._settings)
            if order and self._settings.orders and record.prompt is None:
                self._unsent.add(record.decision_id)
            return order
        if record.kind == "request" and record.decision_id in self._unsent:
            self._unsent.remove(record.decision_id)
            self._sending.add(record.id)
            return Asked(record.id, record.decision_id, record.tool)
        if record.kind == "response" and record.request_id in self._sending:
            return Replied(record.id, record.request_id, record.status in ANSWERS)
        if record.kind == "validation" and (record.validator, record.verdict) == (GATE, "fail"):
            return Withdrawn(record.id, record.commit_id) if record.commit_id else None
        if record.kind == "state" and record.polled:
            with suppress(CannotRebuild):
                state = self._states.state(self._agent, record.version).state
                return polled(record, state, self._settings)
        if record.kind == "run" and not record.closed:
            self._settings = settings_of(record)
        return None
