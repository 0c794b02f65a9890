"""Bringing views up to the log's head: new records are added, and their agents replayed again."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path

import duckdb

from tracestore.analytics.derive import RESUMED_VIEWS, Packed, lines_in, packed_rows, resumed_rows
from tracestore.analytics.engine import open_engine
from tracestore.analytics.files import Manifest, Pin, Segment, ViewFolder, when_dropped
from tracestore.analytics.record_rows import record_lines
from tracestore.analytics.segments import SegmentWriter
from tracestore.cache.folder import cache_folder
from tracestore.cache.stretches import StretchCache
from tracestore.log.log import Head, Log
from tracestore.reading.by_agent import Progress, each_agent
from tracestore.replay.errors import TracestoreError

_AGENTS_AT_ONCE = 256
"""Bounds the rows that wait in memory when many workers make them faster than they are written."""


class Scratch:
    """A private temporary folder, deleted when this is dropped."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="tracestore-"))
        when_dropped(self, partial(shutil.rmtree, self.path, ignore_errors=True))


@dataclass(frozen=True)
class PinnedViews:
    """Some views, all at one log position. Their files stay for as long as this does."""

    head: Head
    pins: dict[str, Pin]
    scratch: Scratch

    @property
    def files(self) -> dict[str, list[Path]]:
        return {view: pin.paths for view, pin in self.pins.items()}

    def unchanged(self) -> bool:
        return all(pin.unchanged() for pin in self.pins.values())


def views_root(log: Log) -> Path | None:
    """Where the views of `log` are kept. None if the cache cannot be written."""
    folder = cache_folder(log)
    return folder and folder / "views"


def refresh(
    log: Log,
    views: Iterable[str],
    scratch: Scratch,
    executor: Executor | None = None,
    progress: Progress | None = None,
    *,
    cached: bool = True,
) -> PinnedViews:
    """`views` at the head of the log: in the cache, or else, if that fails, in `scratch`."""
    attempt = partial(_refresh_in, log, sorted(views), executor, progress)
    if cached and (root := views_root(log)):
        try:
            return PinnedViews(*attempt(root), scratch)
        except (OSError, duckdb.Error):
            pass  # It is full, or was deleted under us.
    try:
        return PinnedViews(*attempt(scratch.path / "views"), scratch)
    except (OSError, duckdb.IOException) as error:
        raise TracestoreError(
            f"Cannot write the views' files to the cache or to {scratch.path.parent} ({error}). "
            "Set TRACESTORE_CACHE to a folder with room."
        ) from None


def _refresh_in(
    log: Log, views: list[str], executor: Executor | None, progress: Progress | None, root: Path
) -> tuple[Head, dict[str, Pin]]:
    folders = [ViewFolder(root, view) for view in views]
    with ExitStack() as locks:
        for folder in folders:  # Always in one order, so that two queries cannot deadlock.
            locks.enter_context(folder.lock)
        starts = {folder: _usable(folder, log) for folder in folders}
        head = log.head()
        files = {
            folder: start.segments
            for folder, start in starts.items()
            if start is not None and start.head == head
        }
        if behind := {folder: start for folder, start in starts.items() if folder not in files}:
            for folder, start in behind.items():
                folder.sweep(start.segments if start else [])
            with closing(StretchCache(log)) as audits:
                built = build(log, behind, head.seq, None, executor, progress, audits)
            for folder, segments in built.items():
                folder.write(head, segments)
                folder.sweep(segments)
                files[folder] = segments
        return head, {folder.view: Pin(folder.path, files[folder]) for folder in folders}


def _usable(folder: ViewFolder, log: Log) -> Manifest | None:
    manifest = folder.read()
    if manifest and folder.describes(manifest, log) and folder.intact(manifest):
        return manifest
    return None


def build_apart(
    log: Log,
    views: Iterable[str],
    upto: int,
    root: Path,
    agent: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> dict[str, list[Path]]:
    """The files of `views`, for one agent or all, made from the log alone in a new folder."""
    starts = dict.fromkeys(ViewFolder(root, view) for view in views)
    return {
        folder.view: [folder.path / segment.name for segment in segments]
        for folder, segments in build(log, starts, upto, agent, executor, progress).items()
    }


def build(
    log: Log,
    starts: Mapping[ViewFolder, Manifest | None],
    upto: int,
    agent: str | None,
    executor: Executor | None,
    progress: Progress | None,
    audits: StretchCache | None = None,
) -> dict[ViewFolder, list[Segment]]:
    """Each view's files at position `upto`, going on from its manifest if it has one."""
    with ExitStack() as stack:
        engine = stack.enter_context(_writing_engine(os.getpid()).cursor())
        writers, after = {}, {}
        for folder, start in starts.items():
            writer = SegmentWriter(engine, folder, start.segments if start else [])
            writers[folder.view] = stack.enter_context(closing(writer))
            after[folder.view] = start.head.seq if start else 0
        if "records" in after:
            entries = log.scan(agent, after=after.pop("records"), upto=upto)
            writers["records"].add(record_lines(entries, upto, progress))
        touched = {
            seq: log.touched(seq, upto) if agent is None else {agent} for seq in set(after.values())
        }
        wanted = {view: touched[seq] for view, seq in after.items()}
        for agent, packed in _replayed(log, wanted, after, upto, executor, progress, audits):
            for view, (rows, first) in packed.items():
                writers[view].replace(agent, first, lines_in(rows))
        return {folder: writers[folder.view].finish() for folder in starts}


@cache
def _writing_engine(pid: int) -> duckdb.DuckDBPyConnection:
    """One for each process, as opening it takes longer than a small refresh does."""
    return open_engine(None, threads=1)


def _replayed(
    log: Log,
    wanted: Mapping[str, set[str]],
    after: Mapping[str, int],
    upto: int,
    executor: Executor | None,
    progress: Progress | None,
    audits: StretchCache | None,
) -> Iterator[tuple[str, dict[str, Packed]]]:
    """Each agent's rows in the views that want it, from one replay."""
    agents = sorted(set().union(*wanted.values()))
    groups: dict[tuple[str, ...], list[str]] = {}
    for agent in agents:
        groups.setdefault(tuple(view for view in wanted if agent in wanted[view]), []).append(agent)
    done = count(1)
    for views, group in groups.items():
        work = partial(packed_rows, views)
        # A view that is new needs a whole replay, which then serves the others too.
        known = all(after[view] for view in views if view != "findings")
        if audits and known and RESUMED_VIEWS.issuperset(views):
            work = partial(resumed_rows, audits, {view: after[view] for view in views})
        for start in range(0, len(group), _AGENTS_AT_ONCE):
            some = group[start : start + _AGENTS_AT_ONCE]
            made = each_agent(log, work, some, upto, executor)
            for agent, packed in zip(some, made, strict=True):
                if progress:
                    progress(next(done), len(agents))
                yield agent, packed
