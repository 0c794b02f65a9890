"""`erase`: a new store with the same positions and hashes, less the chosen payloads."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

from tracestore.cache.folder import clear_store_cache
from tracestore.erasing.changed_findings import ChangedFinding, changed_findings
from tracestore.erasing.choice import Choice
from tracestore.erasing.copying import Copy
from tracestore.erasing.overruling import Overruled, overruled
from tracestore.erasing.stretches import Eraser, Tally
from tracestore.erasing.warnings import warnings_of
from tracestore.log import new_store
from tracestore.log.chain import Sealed
from tracestore.log.errors import StoreDamaged
from tracestore.log.files import refuse_part_of
from tracestore.log.log import Log
from tracestore.log.rows import Head
from tracestore.log.sqlite import MEMORY
from tracestore.log.targets import database_at
from tracestore.log.verify import verify
from tracestore.reading.by_agent import Progress, each_agent
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.text.wording import counted

MAX_REASON_LENGTH = 1000
_COPIES = (
    "its backups, exports, fixtures and reports",
    "the files that it was imported from",
    "the caches of other users and machines: run `tracestore cache clear` there",
)
_NEEDS_EMPTY = "erasing needs an empty store to write into. Name a new one."


@dataclass(frozen=True)
class Erased:
    """What `erase` did or, in a dry run, would do."""

    records: int
    """How many lost a part of their content."""
    agents: list[str]
    bytes_freed: int
    """In the records' bodies, less what the erasure itself takes. It can be negative."""
    old_head: Head
    head: Head | None
    """Of the new store. None in a dry run."""
    not_erasable: int
    """How many records still hold a text where it cannot be erased, such as in an id."""
    changed_findings: list[ChangedFinding]
    warnings: list[str]
    """What was kept and why, and what can no longer be checked."""
    still_held_by: list[str]
    """What else holds the erased payloads, and is the user's to delete."""


def erase(
    log: Log,
    into: str | os.PathLike[str] | None,
    choice: Choice,
    reason: str,
    *,
    dry_run: bool,
    executor: Executor | None,
    progress: Progress | None,
) -> Erased:
    """The old store is only read. The new one appears whole, or not at all."""
    if not dry_run:
        _check_request(into, reason, choice)
    with ExitStack() as stack:
        target = None if into is None else stack.enter_context(closing(database_at(into)))
        if target is not None:
            if target.target != log.target:
                refuse_part_of(log, target.target)
            new_store.refuse_used(target, _NEEDS_EMPTY)
        head = log.head()
        agents = choice.agents_in(log, head.seq)
        if log.last_erasure(head.seq) and not (found := verify(log)).ok:
            raise StoreDamaged(f"{log.name} does not verify. {' '.join(found.problems)}")
        eraser, exceptions = Eraser(choice), Overruled({}, set())
        if choice.texts is not None or not choice.takes_whole_agents:
            for one in each_agent(log, partial(overruled, choice), agents, head.seq, executor):
                exceptions.spared.update(one.spared)
                exceptions.added.update(one.added)
        copy, changes = Copy(log, head, eraser, exceptions), []

        def rows() -> Iterator[Sealed]:
            yield from copy.rows(reason.strip(), executor, progress)
            _refuse_nothing(copy.tally, log)
            work, affected = partial(changed_findings, eraser, exceptions), copy.tally.with_facts
            for some in each_agent(log, work, sorted(affected), head.seq, executor):
                changes.extend(some)

        if target is None or dry_run:
            deque(rows(), maxlen=0)
            uncleared = []
        else:
            mode = os.stat(log.target).st_mode & 0o777 | 0o600 if log.is_file else None
            new_store.fill(target, rows(), _NEEDS_EMPTY, mode, lambda: _refuse_grown(log, head))
            uncleared = [*clear_store_cache(log.identity), *clear_store_cache(target.identity)]
    tally = copy.tally
    return Erased(
        tally.counts["erased"],
        sorted(tally.agents),
        tally.counts["bytes"],
        head,
        None if dry_run else copy.new_head,
        tally.counts["stuck"],
        changes,
        [*warnings_of(tally, choice, changes), *uncleared],
        [f"the old store, {log.name}, which is unchanged", *_COPIES],
    )


def _check_request(into: str | os.PathLike[str] | None, reason: str, choice: Choice) -> None:
    if into is None or os.fspath(into) == MEMORY:
        raise TracestoreError(
            "The log never changes, so erasing writes a new store. Name its file or URL with ",
            Option("into", "clean.db"),
            ".",
        )
    if not reason.strip() or len(reason) > MAX_REASON_LENGTH or not reason.isprintable():
        raise TracestoreError(
            "The chain records why. Give a ",
            Option("reason"),
            f" of one line, with up to {MAX_REASON_LENGTH:,} characters.",
        )
    if choice.texts is not None and choice.texts.held_by(reason):
        raise TracestoreError(
            "The reason holds a text that is to be erased, and would keep it for ever. Reword it."
        )


def _refuse_nothing(tally: Tally, log: Log) -> None:
    counts = tally.counts
    if counts["erased"]:
        return
    if not counts["chosen"]:
        raise TracestoreError(f"No record in {log.name} matches that choice, so nothing was made.")
    why = " ".join(warnings_of(tally, None, [])) or (
        "They hold no payload that is not erased already. A state is erased only where it holds "
        "a text that you choose by."
    )
    raise TracestoreError(
        f"The choice matches {counted(counts['chosen'], 'record')}, but nothing can be erased "
        f"from them, so nothing was made. {why}"
    )


def _refuse_grown(log: Log, head: Head) -> None:
    if (now := log.head()) != head:
        raise TracestoreError(
            f"{log.name} has grown from {head.seq:,} records to {now.seq:,} meanwhile, and a new "
            "store would lack them, so none was made. Stop every writer, and run this again."
        )
