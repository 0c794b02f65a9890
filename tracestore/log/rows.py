"""A record as the log takes it and gives it back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tracestore.replay.records.parsing import body_of
from tracestore.replay.values.times import to_micros

if TYPE_CHECKING:
    from tracestore.replay.records.models import Record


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
