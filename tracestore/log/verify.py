"""Checking the log against its hash chain, and against a head that was kept elsewhere."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from tracestore.log.chain import GENESIS, Sealed
from tracestore.log.database import Database
from tracestore.log.erasures import CheckingWalk, Erasure
from tracestore.log.errors import StoreDamaged
from tracestore.log.log import Log
from tracestore.log.rows import Head, Row, columns_of
from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import counted, listed, shown
from tracestore.replay.values.times import format_time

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
    erased: int = 0
    """How many records have lost a part of their content to an erasure."""
    erasures: list[Erasure] = field(default_factory=list)

    def with_problems(self, more: Iterable[str]) -> Self:
        """This result, with what another check found."""
        problems = [*self.problems, *more]
        return replace(self, ok=not problems, problems=problems)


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
    allow_erased: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Verification:
    """Check every record, and that the log still holds `head`. `deep` checks the indexes too."""
    saved = None if head is None else parse_head(head)
    current, check = Head(0, GENESIS.hex()), _Check(saved)
    try:
        current = log.head()
        check.run(log.sealed(current.seq), lambda done: progress and progress(done, current.seq))
    except StoreDamaged as error:
        check.fail(check.sound + 1, f"cannot be read: {error}")
        return Verification(False, check.sound, check.first_bad_seq, current, check.problems)
    if not check.problems and not allow_erased:
        check.refuse_later_erasures()
    records, problems, walk = check.sound, check.problems, check.walk
    try:
        if problems:
            records = log.count(current.seq)
        problems += _trigger_problems(log.database)
        if deep:
            problems += [f"The database is damaged: {found}." for found in log.database.damage()]
    except StoreDamaged as error:  # In an index, say, so no position is at fault.
        problems.append(str(error))
    first = check.first_bad_seq
    return Verification(not problems, records, first, current, problems, walk.erased, walk.erasures)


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


class _Check:
    """One pass down the chain, as far as its first fault."""

    def __init__(self, saved: Head | None) -> None:
        self.walk = CheckingWalk()
        self._saved = saved or self.walk.head
        self.sound = 0
        self.first_bad_seq: int | None = None
        self.problems: list[str] = []

    def fail(self, seq: int, how: str) -> None:
        self.problems.append(f"Record {seq} {how}")
        if self.first_bad_seq is None:
            self.first_bad_seq = seq

    def run(self, rows: Iterable[Sealed], progress: Callable[[int], object]) -> None:
        saved, step, stray = self._saved, self.walk.step, None
        self._compare_heads()
        for row in rows:
            seq, _, _, _, _, _, body, recorded_at, salt, stored = row
            if seq <= self.sound:
                stray = seq  # If it was moved here, the gap that it left is the better news.
                continue
            if fault := step(seq, recorded_at, salt, body, stored) or _column_fault(row):
                self.fail(self.sound + 1, f"{fault}.")
                return
            self.sound = seq
            if seq == saved.seq:
                self._compare_heads()
            if not seq % _PROGRESS_EVERY:
                progress(seq)
        if unvouched := self.walk.end():
            self.fail(unvouched[0], f"{unvouched[1]}.")
        if self.sound < saved.seq:
            self.fail(
                self.sound + 1,
                f"is missing: the log ends at {self.sound}, and the saved head is at {saved.seq}. "
                "Its tail was cut off, or this is an older copy.",
            )
        if stray is not None:
            self.fail(stray, "was inserted or moved: no record belongs at that position.")

    def refuse_later_erasures(self) -> None:
        for one in self.walk.erasures:
            if one.first_erased <= self._saved.seq < one.last_seq:
                self.fail(
                    one.first_erased,
                    f"was erased after the saved head, by the erasure of "
                    f"{counted(one.records, 'record')} at position {one.seq} "
                    f"({format_time(one.at)}, {shown(one.reason, 200)}). That head cannot vouch "
                    "for what remains of them, and anyone who can write to the store could have "
                    "forged this. If you know the erasure to be real, pass --allow-erased (in "
                    "Python, `allow_erased=True`), and save a new head.",
                )

    def _compare_heads(self) -> None:
        saved, found = self._saved, self.walk.head
        if saved.seq == found.seq and saved != found:
            self.fail(
                saved.seq,
                f"has the hash {found.hash}, and the saved head says {saved.hash}. The chain was "
                "rewritten at or before it, or the head is another log's.",
            )


def _column_fault(row: Sealed) -> str | None:
    """How the lookup columns, which the hash does not cover, differ from the body."""
    try:
        columns = columns_of(row[6])
    except ValueError as error:
        return f"has a body that is no record: {error}"
    if columns == row[1:6]:
        return None
    name, found, said = next(
        each for each in zip(Row._fields, row[1:6], columns, strict=False) if each[1] != each[2]
    )
    return f"was altered: its column `{name}` holds {found!r:.80}, and its body says {said!r:.80}"
