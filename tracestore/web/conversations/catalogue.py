"""Which of an agent's records make up each of its conversations.

A conversation is a chat of an imported transcript, a trace of spans, the runs whose prompts go on
from one another, or else one decision. The server holds the catalogue in memory, with no payload
in it, and reads only the records that were appended since it last looked.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from threading import Lock

from tracestore.log.log import Log
from tracestore.log.rows import Entry
from tracestore.reading.agent_history import record_in
from tracestore.reading.span_runs import SpanRuns
from tracestore.replay.records.models import Record
from tracestore.replay.records.outlines import read_outline
from tracestore.web.conversations.tally import Tally
from tracestore.web.marker import Marker
from tracestore.web.search import Search

_OF_SPAN = re.compile(r"([0-9a-f]{32}):[0-9a-f]{16}:(?:request|opened)").fullmatch
_SESSION = re.compile(rb'"(?:gen_ai\.conversation\.id|session\.id)":("[^"\\]{1,200}")').search
_IS_CHAT = re.compile(r"chat-[0-9a-f]{16}").fullmatch
_POSITIONS = 2**63
_MOST_RECORDS_HELD = 1_000_000
_MOST_SEARCHES_HELD = 8


class Conversation(Tally):
    __slots__ = ("id", "is_chat", "is_trace", "merged", "places")

    def __init__(self, id: str) -> None:
        super().__init__()
        self.id = id
        """That of its first record in the log."""
        self.places: list[int] = []
        """Each record's time and log position, as one number that sorts by both."""
        self.is_chat = self.is_trace = False
        self.merged: Conversation | None = None
        """The conversation of which it turned out to be a part."""

    def positions(self, most: int | None = None) -> list[int]:
        """Its records in reading order. A transcript's times may be made up, but not its order."""
        self.places.sort(key=(lambda place: place % _POSITIONS) if self.is_chat else None)
        return [place % _POSITIONS for place in self.places[:most]]


class Catalogue:
    """One agent's conversations, as the log stood at `marker`."""

    def __init__(self, log: Log, agent: str) -> None:
        self._log, self._agent, self.lock = log, agent, Lock()
        self._clear()

    def _clear(self) -> None:
        self.marker: Marker | None = None
        self.conversations: list[Conversation] = []
        """Oldest first. Those with no real time come before all others, in the log's order."""
        self.records = self.calls = self.failures = self.orders = 0
        self.tools: set[str] = set()
        self._by_id: dict[str, Conversation] = {}
        self._by_name: dict[str, Conversation] = {}
        self._by_order: dict[str, Conversation] = {}
        self._searches: dict[str, tuple[int, dict[Conversation, int]]] = {}
        self._touched: dict[Conversation, bool] = {}
        """What the present update has added to, and whether each must be counted afresh."""

    def find(self, id: str) -> Conversation | None:
        """The conversation of a record, or else of a decision."""
        return _whole(self._by_id.get(id) or self._by_name.get(f"decision {id}"))

    def record(self, id: str) -> Record | None:
        entry = self._log.find(self._agent, id)
        return record_in(entry) if entry else None

    def entries(self, positions: Sequence[int]) -> list[Entry]:
        found = {entry.seq: entry for entry in self._log.listed(positions)}
        return [found[seq] for seq in positions]

    def update(self) -> Marker:
        if self.marker is None or not self.marker.holds(self._log):
            self._clear()
        # If reading fails half way, the next update starts again.
        after, self.marker = self.marker.seq if self.marker else 0, None
        marker = Marker.at_head(self._log)
        for entry in self._log.scan(self._agent, after=after, upto=marker.seq):
            self.records += 1
            self._add(entry, record_in(entry, read_outline))
        if self._touched:
            self._settle()
        self.marker = marker
        return marker

    def search(self, search: Search) -> dict[Conversation, int]:
        """The conversations that hold a phrase, each with the log position of a record that does.

        The first search for a phrase reads all of the agent's records.
        """
        assert self.marker is not None
        after, earlier = self._searches.pop(search.phrase, (0, {}))
        found = {_whole(one) or one: seq for one, seq in earlier.items()}
        for entry in self._log.scan(self._agent, after=after, upto=self.marker.seq):
            conversation = _whole(self._by_id.get(entry.id))
            if conversation and conversation not in found and search.text_in(entry.body):
                found[conversation] = entry.seq
        self._searches[search.phrase] = self.marker.seq, found
        if len(self._searches) > _MOST_SEARCHES_HELD:
            del self._searches[next(iter(self._searches))]
        return found

    def _add(self, entry: Entry, record: Record) -> None:
        ids, names = _ties(entry, record)
        held = [*map(self._by_id.get, ids), *map(self._by_name.get, names)]
        order_id = getattr(getattr(record, "action", record), "order_id", None) or ""
        if record.kind == "state":
            held = [next(filter(None, map(self._by_id.get, record.outcome_ids or ())), None)]
        elif record.kind == "outcome" and not any(held):
            # A broker may use an order's id again, so it stands for the latest order alone.
            held = [self._by_order.get(order_id) or self._by_order.get(record.replaces or "")]
        elif (early := _whole(self._by_order.get(order_id))) and not (early.calls or early.orders):
            held.append(early)  # A fill came before the word that told whose order it was.
        known = list(dict.fromkeys(filter(None, map(_whole, held))))
        if not known and record.kind in ("state", "run"):
            return
        conversation = self._joined(known or [self._new(entry.id)])
        if record.kind == "response" and record.request_id not in self._by_id:
            conversation.asked(record.request_id)
        elif record.kind == "request" and record.id in self._by_id:
            self._touched[conversation] = True
        for id in ids:
            self._by_id[id] = conversation
        for name in names:
            self._by_name[name] = conversation
            conversation.is_chat |= name.startswith("chat ")
            conversation.is_trace |= name.startswith("trace ")
        if order_id:
            self._by_order[order_id] = conversation
        conversation.places.append(entry.ts * _POSITIONS + entry.seq)
        conversation.add(entry, record)

    def _new(self, id: str) -> Conversation:
        self.conversations.append(Conversation(id))
        return self.conversations[-1]

    def _joined(self, parts: list[Conversation]) -> Conversation:
        """One conversation of `parts`. Until `_settle`, the agent's totals leave it out."""
        for part in parts:
            if part not in self._touched:
                self._touched[part] = False
                self._total(part, -1)
        whole = parts[0] if len(parts) == 1 else max(parts, key=lambda part: len(part.places))
        for part in parts:
            if part is not whole:
                whole.places += part.places
                whole.is_chat |= part.is_chat
                whole.is_trace |= part.is_trace
                part.merged, part.places, self._touched[whole] = whole, [], True
        return whole

    def _settle(self) -> None:
        touched, self._touched = self._touched, {}
        if any(one.merged for one in touched):
            self.conversations = [one for one in self.conversations if not one.merged]
        for conversation, afresh in touched.items():
            if not conversation.merged:
                if afresh or conversation.is_trace:
                    self._count(conversation)
                self._total(conversation, 1)
                self.tools.update(conversation.tools)
        self.conversations.sort(key=attrgetter("start"))

    def _count(self, conversation: Conversation) -> None:
        """Count from the records. Only a whole trace shows which spans tell of the same call."""
        entries: dict[int, Entry] = {}

        def stored() -> Iterator[tuple[int, Record, bytes]]:
            for entry in self._log.listed(conversation.positions()):
                entries[entry.seq] = entry._replace(body=b"")
                yield entry.seq, record_in(entry, read_outline), entry.body

        records = sorted(SpanRuns().read(stored()), key=lambda one: one[1].kind != "request")
        Tally.__init__(conversation)
        asked = {record.id for _, record in records}
        for seq, record in records:
            if record.kind == "response" and record.request_id not in asked:
                asked.add(record.request_id)
                conversation.asked(record.request_id)
            conversation.add(entries[seq], record)

    def _total(self, tally: Tally, sign: int) -> None:
        self.calls += sign * tally.calls
        self.failures += sign * len(tally.failures)
        self.orders += sign * tally.orders


def _ties(entry: Entry, record: Record) -> tuple[list[str], list[str]]:
    """The ids of the records that belong with this one, and the names of what it is a part of."""
    ids, names = [entry.id], []
    if record.kind == "response":
        return [entry.id, record.request_id], []
    if decision_id := getattr(record, "decision_id", None):
        names.append(f"decision {decision_id}")
    if commit_id := getattr(record, "commit_id", None):
        ids.append(commit_id)
    if record.kind == "request" and record.shares:
        ids.append(record.shares.request_id)
    if record.kind == "request" or record.kind == "decision":
        if _IS_CHAT(record.thread):
            names.append(f"chat {record.thread}")
        elif span := _OF_SPAN(entry.id):
            names.append(f"trace {span[1]}")
            if session := _SESSION(entry.body):
                names.append(f"session {session[1]!r}")
    return ids, names


def _whole(conversation: Conversation | None) -> Conversation | None:
    while conversation and conversation.merged:
        conversation = conversation.merged
    return conversation


class Catalogues:
    """The catalogues of the agents that were opened last. Threads may share it."""

    def __init__(self, log: Log) -> None:
        self._log, self._lock = log, Lock()
        self._held: dict[str, Catalogue] = {}

    @contextmanager
    def of(self, agent: str) -> Iterator[tuple[Catalogue, int]]:
        """The agent's catalogue, for this thread alone, and the log position that it is up to."""
        self._log.require_agent(agent)
        with self._lock:
            catalogue = self._held.pop(agent, None) or Catalogue(self._log, agent)
            while sum(one.records for one in self._held.values()) > _MOST_RECORDS_HELD:
                del self._held[next(iter(self._held))]
            self._held[agent] = catalogue
        with catalogue.lock:
            yield catalogue, catalogue.update().seq
