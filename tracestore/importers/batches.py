"""Validation: from a format's documents to packed batches of rows that the log can take."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tracestore.importers.documents import BLOCK, Bad, Document
from tracestore.importers.formats import Format, Found, Loose, NoCall, Options, format_named
from tracestore.importers.sources import Piece
from tracestore.log.conflicts import keys_of
from tracestore.log.rows import Row, row_of
from tracestore.replay.errors import InvalidRecord, Option, faults_of, worded
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import parse_record
from tracestore.replay.values.codec import encode

Place = tuple[int, int]
"""A line, and a position in the array there."""

pack = msgspec.msgpack.Encoder().encode
unpack_rows = msgspec.msgpack.Decoder(list[Row]).decode
unpack_places = msgspec.msgpack.Decoder(list[Place]).decode

_MOST_BAD = 100
_KEEP_UNKNOWN = (" ", Option("keep_unknown"), " moves unknown fields into `meta`.")


@dataclass(slots=True)
class Batch:
    """A stretch of the input, in a form that is cheap to send to another process or to disk."""

    size: int
    rows: bytes
    places: bytes
    keys: list[str]
    """What must be unique, by `keys_of`."""
    bad: list[Bad]
    """With each value as bytes, as pickle cannot send one that is deeply nested."""
    loose: list[Loose]
    no_calls: list[NoCall]
    converted: bool
    passed_over: Counter[str] = field(default_factory=Counter)
    understood: bool = False
    """These two come with the last batch of a file or a piece."""


def batches(documents: Iterable[Document | Bad], options: Options) -> Iterator[Batch]:
    """Convert and validate. A batch holds about a block of rows, whatever the input's size."""
    converter = format_named(options.format)(options)
    reading, agent = Reading(decoded=True, timezone=options.timezone), options.agent
    rows: list[Row] = []
    places: list[Place] = []
    bad: list[Bad] = []
    asides: list[Loose | NoCall] = []
    size = 0
    for found in converter.read(documents):
        if type(found) is Found:
            line, item, record = found
            try:
                row = row_of(_validated(record, agent, reading))
            except InvalidRecord as error:
                bad.append(Bad(line, item, worded(error, options.edge), record))
            else:
                rows.append(row)
                places.append((line, item))
                size += len(row.body)
        elif type(found) is Bad:
            bad.append(found)
        elif isinstance(found, Loose | NoCall):
            asides.append(found)
            size += len(found.data if isinstance(found, Loose) else found.id)
        if size > 2 * BLOCK or len(bad) >= _MOST_BAD:
            yield _packed(rows, places, bad, asides, converter)
            rows, places, bad, asides, size = [], [], [], [], 0
    last = _packed(rows, places, bad, asides, converter)
    last.passed_over, last.understood = converter.passed_over, converter.understood
    yield last


def piece_batches(piece: Piece, options: Options) -> list[Batch]:
    """What a worker process runs."""
    return list(batches(piece.documents(), options))


def _validated(data: Any, agent: str | None, reading: Reading) -> Record:
    if type(data) is not dict and isinstance(data, Record):
        return data if agent is None else data.model_copy(update={"agent": agent})
    if agent is not None and type(data) is dict:
        data = {**data, "agent": agent}
    try:
        return parse_record(data, reading)
    except InvalidRecord as error:
        faults = [
            fault._replace(remedy=Option("agent", "NAME"))
            if (fault.field, fault.code) == (("agent",), "missing")
            else fault
            for fault in faults_of(error)
        ]
        unknown = any(fault.code == "extra_forbidden" for fault in faults)
        raise InvalidRecord(*faults, *(_KEEP_UNKNOWN if unknown else ())) from None


def _packed(
    rows: list[Row], places: list[Place], bad: list[Bad], asides: list[Loose | NoCall], by: Format
) -> Batch:
    keys = [key for row in rows for key in keys_of(row)]
    flat = [one._replace(value=_as_bytes(one.value)) for one in bad]
    loose = [one for one in asides if isinstance(one, Loose)]
    no_calls = [one for one in asides if isinstance(one, NoCall)]
    return Batch(len(rows), pack(rows), pack(places), keys, flat, loose, no_calls, by.converted)


def _as_bytes(value: Any) -> bytes:
    try:
        return value if type(value) is bytes else encode(value)
    except RecursionError:
        return b""
