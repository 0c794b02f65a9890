"""Checking the log against its hash chain, and against a head that was kept elsewhere."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Self

import msgspec

from tracestore.log.chain import GENESIS, SALT_BYTES, Sealed, digest, link
from tracestore.log.database import Database
from tracestore.log.errors import StoreDamaged
from tracestore.log.log import Log
from tracestore.log.rows import Head, Row
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.text.wording import listed
from tracestore.replay.values.codec import loads
from tracestore.replay.values.times import to_micros

_HEAD = re.compile(r"\s*([0-9]{1,18})\s*:\s*([0-9a-f]{64})\s*", re.IGNORECASE)
_PROGRESS_EVERY = 8192


@dataclass(frozen=True)
class Verification:
    """What `verify` found."""

    ok: bool
    records: int
    """How many records the log holds, sound or not."""
    first_bad_seq: int | None
    """Where the log first fails. None if no position is at fault, as with a missing trigger."""
    head: Head
    """The head that the log had when the check began."""
    problems: list[str]

    def with_problems(self, more: Iterable[str]) -> Self:
        """This result, with what another check found."""
        problems = [*self.problems, *more]
        return replace(self, ok=not problems, problems=problems)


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


def parse_head(head: Head | str) -> Head:
    """A head from the `SEQ:HASH` that `tracestore head` prints."""
    match = _HEAD.fullmatch(str(head))
    if match is None:
        raise TracestoreError(
            f"{str(head)[:100]!r} is not a head. Give SEQ:HASH with all 64 digits of the hash, as "
            "`tracestore head` prints it."
        )
    return Head(int(match[1]), match[2].lower())


def verify(
    log: Log,
    head: Head | str | None = None,
    *,
    deep: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Verification:
    """Check every record, and that the log still holds `head`. `deep` checks the indexes too."""
    saved = None if head is None else parse_head(head)
    current, walk = Head(0, GENESIS.hex()), _Walk(saved)
    try:
        current = log.head()
        walk.check(log.sealed(current.seq), lambda done: progress and progress(done, current.seq))
    except StoreDamaged as error:
        walk.fail(walk.sound + 1, f"cannot be read: {error}")
        return Verification(False, walk.sound, walk.first_bad_seq, current, walk.problems)
    records, problems = walk.sound, walk.problems
    try:
        if problems:
            records = log.count(current.seq)
        problems += _trigger_problems(log.database)
        if deep:
            problems += [f"The database is damaged: {found}." for found in log.database.damage()]
    except StoreDamaged as error:  # In an index, say, so no position is at fault.
        problems.append(str(error))
    return Verification(not problems, records, walk.first_bad_seq, current, problems)


def unopened(error: StoreDamaged) -> Verification:
    """The result for a store that is too damaged to open, such as a file that was cut short."""
    return Verification(False, 0, None, Head(0, GENESIS.hex()), [str(error)])


def _trigger_problems(database: Database) -> Iterator[str]:
    ours, found = database.triggers, database.trigger_definitions()
    if broken := sorted(name for name in ours if found.get(name, "").split() != ours[name].split()):
        yield (
            "The database no longer refuses changes: a trigger is missing, off or rewritten "
            f"({listed(broken)}). Restore a sealed export into a new store to get it back."
        )
    if added := sorted(found.keys() - ours.keys()):
        yield (
            f"A trigger was added to the table ({listed(added)}), and can change or drop records "
            "as they are appended. Find out who added it, and drop it."
        )


class _Walk:
    """One pass down the chain, as far as its first fault."""

    def __init__(self, saved: Head | None) -> None:
        self.saved = saved
        self.sound = 0
        self.first_bad_seq: int | None = None
        self.problems: list[str] = []

    def fail(self, seq: int, how: str) -> None:
        self.problems.append(f"Record {seq} {how}")
        if self.first_bad_seq is None:
            self.first_bad_seq = seq

    def check(self, rows: Iterable[Sealed], progress: Callable[[int], object]) -> None:
        previous, saved = GENESIS, self.saved or Head(0, GENESIS.hex())
        self._compare(saved, previous)
        stray = None
        for row in rows:
            expected = self.sound + 1
            if row[0] < expected:
                stray = row[0]  # If it was moved here, the gap that it left is the better news.
                continue
            if fault := _fault(row, expected, previous):
                self.fail(expected, fault)
                return
            self.sound, previous = expected, row[9]
            if expected == saved.seq:
                self._compare(saved, previous)
            if not expected % _PROGRESS_EVERY:
                progress(expected)
        if self.sound < saved.seq:
            self.fail(
                self.sound + 1,
                f"is missing: the log ends at {self.sound}, and the saved head is at {saved.seq}. "
                "Its tail was cut off, or this is an older copy.",
            )
        if stray is not None:
            self.fail(stray, "was inserted or moved: no record belongs at that position.")

    def _compare(self, saved: Head, found: bytes) -> None:
        if saved.seq == self.sound and saved.hash != found.hex():
            self.fail(
                saved.seq,
                f"has the hash {found.hex()}, and the saved head says {saved.hash}. The chain was "
                "rewritten at or before it, or the head is another log's.",
            )


def _fault(row: tuple[Any, ...], expected: int, previous: bytes) -> str | None:
    """What is wrong with the row that should be at `expected`. Any column may hold anything."""
    seq, _, _, _, _, _, body, recorded_at, salt, stored = row
    if seq != expected:
        return f"is missing: the next one in the log is {seq}."
    try:
        if (
            len(salt) != SALT_BYTES
            or link(previous, seq, recorded_at, digest(salt, body)) != stored
        ):
            raise ValueError
    except (TypeError, ValueError, struct.error):
        return "does not match its hash: it was altered, moved or put in place of another."
    try:
        columns = columns_of(body)
    except ValueError as error:
        return f"has a body that is no record: {error}."
    if columns == row[1:6]:
        return None
    name, found, said = next(
        each for each in zip(Row._fields, row[1:6], columns, strict=False) if each[1] != each[2]
    )
    return f"was altered: its column `{name}` holds {found!r:.80}, and its body says {said!r:.80}."
