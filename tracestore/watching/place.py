"""What a watch has told and has yet to tell, and the file in which it keeps that."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self

import msgspec
from filelock import FileLock, Timeout

from tracestore.log.files import whole_file
from tracestore.log.log import Log
from tracestore.reading.stretches import Incident
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.links import Execution
from tracestore.replay.values.codec import encode, loads


@dataclass(frozen=True, slots=True)
class Alert:
    """A new incident, or the word that later records have withdrawn one."""

    id: str
    """It depends only on the agent and the record, so a repeat and a withdrawal have it too."""
    status: Literal["new", "withdrawn"]
    agent: str
    record_id: str
    at: datetime
    execution: Execution | None
    cause: str
    """For a withdrawal, why it is one."""


def alert_of(incident: Incident) -> Alert:
    agent, record_id = incident.agent, incident.record_id
    id = sha256(encode([agent, record_id])).hexdigest()[:16]
    return Alert(id, "new", agent, record_id, incident.at, incident.execution, incident.cause)


class Place(msgspec.Struct):
    """Every incident that the records up to `seq` brought has been told, or is in `held`."""

    seq: int
    hash: str
    told: list[tuple[str, str, datetime]] = []
    """The agent, record and time of the latest incidents that were told and still stand."""
    held: list[tuple[str, str, datetime]] = []
    """Those that wait for a record which may be on its way."""
    unposted: list[Alert] = []
    format: Literal[1] = 1

    @classmethod
    def at(cls, log: Log, after: int | None) -> Self:
        """The place of a new watch: at the position `after`, or else at the head."""
        head = log.head().seq
        if after is not None and not 0 <= after <= head:
            raise TracestoreError(f"The log's positions run from 0 to {head}, not to {after}.")
        return cls(seq := head if after is None else after, log.hash_at(seq) or "")


def read_place(path: Path) -> Place | None:
    """None if the file is absent or empty."""
    if not path.exists() or not (text := path.read_bytes()).strip():
        return None
    try:
        return msgspec.convert(loads(text), Place)
    except (TracestoreError, msgspec.ValidationError):
        raise TracestoreError(
            f"{path} is not a file in which this release of `watch` keeps its place, so it was "
            "left as it is. Name another file."
        ) from None


def write_place(path: Path, place: Place, log: Log) -> None:
    with whole_file(path, log) as file:
        file.write(encode(place))


@contextmanager
def sole_user(path: Path) -> Iterator[None]:
    """Two watches on one file would each undo what the other had noted."""
    if not path.parent.is_dir():
        raise TracestoreError(f"Cannot write {path}: {path.parent} is not a folder.")
    try:
        lock = FileLock(f"{path}.lock").acquire(timeout=0)
    except Timeout:
        raise TracestoreError(f"Another `watch` is using {path}. Give each its own file.") from None
    with lock:
        yield
