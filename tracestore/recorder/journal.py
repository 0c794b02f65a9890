"""Makes one agent's records: their ids and times, their redaction, and the marks of a loss."""

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import Any, Generic, TypeAlias, TypeVar, cast

from tracestore.log.rows import Row
from tracestore.recorder.clock import Clock
from tracestore.recorder.marking import marked
from tracestore.recorder.sink import Parcel, Sink
from tracestore.recorder.values import stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import (
    DECODED,
    MAX_RECORD_BYTES,
    data_of,
    parse_record,
    read_body,
)
from tracestore.replay.text.wording import counted
from tracestore.replay.values.codec import encode, loads
from tracestore.replay.values.times import to_micros

Redact: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any] | None]
_Kind = TypeVar("_Kind", bound=Record)

_LINKS = (
    *("kind", "agent", "id", "at", "clock_at"),
    *("decision_id", "request_id", "commit_id", "phase", "thread"),
    *("version", "snapshot_version", "deadline", "expires_at", "uses", "outcome_ids", "prompt"),
    *("order_id", "replaces"),
)
"""The recorder's own fields, which a hook that scrubs every long number must not break."""

logger = logging.getLogger("tracestore")


def _same(at: datetime) -> datetime:
    return at


class Noted(Generic[_Kind]):
    """A record as the agent gave it and as it is stored. A body is parsed when first needed."""

    __slots__ = ("_body", "_pair")

    def __init__(self, body: bytes = b"", pair: tuple[_Kind, _Kind] | None = None) -> None:
        self._body, self._pair = body, pair

    @property
    def given(self) -> _Kind:
        return self._parsed()[0]

    @property
    def stored(self) -> _Kind:
        return self._parsed()[1]

    def _parsed(self) -> tuple[_Kind, _Kind]:
        if self._pair is None:
            record = cast(_Kind, read_body(self._body))
            self._pair = record, record
        return self._pair


class Journal:
    """Hold `lock` from making a record until it is written, so that time and log order agree."""

    def __init__(
        self,
        agent: str,
        sink: Sink,
        now: Callable[[], datetime],
        prefix: str,
        redact: Redact | None = None,
    ) -> None:
        self.agent, self.sink, self.now, self.prefix = agent, sink, now, prefix
        self.real: Callable[[datetime], datetime] = now.real if isinstance(now, Clock) else _same
        """What the system's clock showed at a reading of `now`. Deadlines count from that."""
        self.redact = redact
        self.adjust: Callable[[dict[str, Any]], object] | None = None
        """May change the fields of each record in place, before anything reads them."""
        self.mend: Callable[[datetime], object] = lambda at: None
        """Called before the first record after a loss."""
        self.next_serial = count(1).__next__
        """Gives each number once, even to a signal handler that interrupts its caller."""
        self.written = 0
        """About how many records this run has queued."""
        self.lost = 0
        """Records dropped since the last one that was taken."""
        self.displaced = 0
        """How many records have ever been dropped after the sink had taken them."""
        self.free_version = 0
        """Versions below this one have been taken by another writer."""
        self.closed = False
        self._lock, self._process = threading.RLock(), os.getpid()

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork of the one that records."""
        return os.getpid() != self._process

    @property
    def lock(self) -> threading.RLock:
        if os.getpid() != self._process:
            raise TracestoreError(
                f"Agent {self.agent} is recorded by process {self._process}, and this is a fork of "
                "it. Open a Recorder in this process, with an agent name of its own."
            )
        return self._lock

    def new_id(self, letter: str) -> str:
        return f"{self.prefix}{letter}{self.next_serial()}"

    def make(self, kind: type[_Kind], id: str, at: datetime | None, **fields: Any) -> _Kind:
        """A valid record, from fields that are exact JSON or times. Raises InvalidRecord."""
        data = {name: value for name, value in fields.items() if value is not None}
        data.update(kind=kind.__name__.lower(), agent=self.agent, id=id, at=at or self.now())
        if (real := self.real(data["at"])) != data["at"]:
            data["clock_at"] = real
        if self.adjust:
            self.adjust(data)
        return cast(_Kind, parse_record(data, DECODED))

    def redacted(self, record: _Kind) -> _Kind | None:
        """`record` as it may be stored, or None if the hook failed on it."""
        if self.redact is None:
            return record
        try:
            given = data_of(record)
            result = self.redact(given)
            data = stored(given if result is None else result)
            data.update((name, getattr(record, name)) for name in _LINKS if hasattr(record, name))
            if (action := getattr(record, "action", None)) and action.order_id:
                data["action"]["order_id"] = action.order_id
            return cast(_Kind, parse_record(data, DECODED))
        except Exception as error:
            # Its message may quote the very secret.
            logger.error(
                "Agent %s does not store %s: the redaction hook raised %s, or gave no record.",
                *(self.agent, record.id, type(error).__name__),
            )
            return None

    def record(self, record: _Kind) -> _Kind:
        """Redact and write one record. Returns what the gate should judge."""
        safe = self.redacted(record)
        self.write(safe)
        return safe or record

    def note(
        self,
        kind: type[_Kind],
        fields: dict[str, Any],
        payload: str,
        text: bytes | None,
        valid: bool,
        typed: Any = None,
    ) -> Noted[_Kind]:
        """Write a request or a response, whose field `payload` is the JSON `text`.

        Building a model costs several times the rest. So fields that the caller knows to be
        `valid` and normalised go straight into a body, unless something has to look at them.
        `typed` is that field in the agent's own types, if its Decimals are to be marked.
        """
        self.notice_discards()
        hooked = self.adjust or self.redact or self.lost or self.closed
        valid = valid and self.real(fields["at"]) == fields["at"]
        if valid and not hooked and len(text or b"") < MAX_RECORD_BYTES // 2:
            name = kind.__name__.lower()
            data = {"kind": name, "agent": self.agent}
            data |= {key: value for key, value in fields.items() if value is not None}
            if typed is not None and (meta := marked(typed, typed).added_to(None)):
                data["meta"] = meta
            body = encode(data)
            if text is not None:
                body = b'%b,"%b":%b}' % (body[:-1], payload.encode(), text)
            row = Row(self.agent, fields["id"], name, to_micros(fields["at"]), None, body)
            if not self.sink.put(Parcel([row], False)):
                self.lose(1)
            self.written += 1
            return Noted(body)
        fields[payload] = text and loads(text)
        given = self.make(kind, **fields)
        safe = self.redacted(given)
        if safe is not None and typed is not None:
            meta = marked(getattr(safe, payload), typed).added_to(safe.meta)
            safe = cast(_Kind, safe.model_copy(update={"meta": meta}))
        self.write(safe)
        return Noted(pair=(given, safe or given))

    def write(self, record: Record | None) -> bool:
        """Queue a redacted record that changes no books, and say if it was taken. None is lost."""
        self.notice_discards()
        if self.lost and record is not None:
            self.mend(record.at)
        parcel = self.parcel([record])
        if parcel is None or not self.offer(parcel):
            self.lose(1)
            return False
        return True

    def parcel(
        self, records: Sequence[Record | None], essential: bool | None = None
    ) -> Parcel | None:
        """Redacted records, with the mark of any loss before them. None if one of them is lost."""
        batch = [record for record in records if record is not None]
        if not batch or len(batch) < len(records):
            return None
        if self.lost:
            batch[0] = batch[0].model_copy(update={"lost_before": self.lost})
        return Parcel(batch, essential)

    def offer(self, parcel: Parcel) -> bool:
        """Queue a parcel, if there is room for it."""
        first = parcel.records[0]
        if self.closed or not self.sink.put(parcel):
            return False
        self.written += len(parcel.records)
        if marked := getattr(first, "lost_before", 0):
            self.lost = max(self.lost - marked, 0)
            lost = counted(marked, "record")
            logger.error("Agent %s lost %s before %s.", self.agent, lost, first.id)
        return True

    def notice_discards(self) -> None:
        discarded, free_version = self.sink.discarded()
        if discarded:
            self.lost += discarded
            self.displaced += discarded
            self.free_version = free_version

    def lose(self, records: int) -> None:
        """Count records that are dropped, so that the next one can say so."""
        if not self.lost:
            why = "its recorder is closed" if self.closed else "they cannot be queued"
            logger.error("Agent %s is losing records: %s.", self.agent, why)
        self.lost += records
