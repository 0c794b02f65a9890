"""A record as the log takes it and gives it back."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.records.parsing import body_of
from tracestore.replay.values.codec import loads
from tracestore.replay.values.times import to_micros

if TYPE_CHECKING:
    from tracestore.replay.records.models import Record

NO_AGENT = ""
"""The agent of the log's own entries, which are no records. No user's agent has this name."""


class Row(NamedTuple):
    """A record on its way in: its body, and the fields of it that reads look up."""

    agent: str
    id: str
    kind: str
    ts: int
    """`at`, in microseconds since 1970."""
    state_version: int | None
    body: bytes


class Entry(NamedTuple):
    """A record in the log."""

    seq: int
    agent: str
    id: str
    kind: str
    ts: int
    state_version: int | None
    body: bytes


@dataclass(frozen=True)
class Head:
    """A log position and its hash, which vouches for every record up to there."""

    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"


def row_of(record: "Record") -> Row:
    """The row that stores `record`."""
    version = record.version if record.kind == "state" else None
    return Row(record.agent, record.id, record.kind, to_micros(record.at), version, body_of(record))


class _Keys(msgspec.Struct, gc=False):
    agent: str
    id: str
    kind: str
    at: datetime
    version: Annotated[int, msgspec.Meta(ge=0, le=MAX_INTEGER)] | None = None


_decode_keys = msgspec.json.Decoder(_Keys).decode


def columns_of(body: bytes) -> tuple[str, str, str, int, int | None]:
    """The fields of `Row` that repeat what a body says. Raises ValueError if it is no record."""
    try:
        keys = _decode_keys(body)
    except (ValueError, RecursionError):
        try:
            keys = msgspec.convert(loads(body), _Keys)  # Slower, but it reads half an emoji.
        except TracestoreError as error:
            raise ValueError(str(error)) from None
    if keys.at.tzinfo is None:
        raise ValueError("`at` has no time zone")
    return keys.agent, keys.id, keys.kind, to_micros(keys.at), keys.version
