"""Queries on the views, always at the latest append."""

import os
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any
from uuid import uuid4

import duckdb
from duckdb import DuckDBPyConnection

from tracestore.analytics.columns import VIEWS
from tracestore.analytics.engine import open_views
from tracestore.analytics.refresh import PinnedViews, Scratch, refresh
from tracestore.analytics.statements import bad_sql, views_read
from tracestore.log.log import Log
from tracestore.reading.by_agent import Progress
from tracestore.replay.errors import TracestoreError

_BATCH_ROWS = 256

_Open = tuple[PinnedViews, DuckDBPyConnection]
_latest: dict[int, weakref.WeakKeyDictionary[Log, _Open]] = defaultdict(weakref.WeakKeyDictionary)
"""By process, each log's last database. Opening one costs more than most queries do."""


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    """Distinct names: a second `id` is `id_1`."""
    rows: Iterator[tuple[Any, ...]]


def query(
    log: Log, sql: str, *, executor: Executor | None = None, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """The rows that `sql` gives. Raises TracestoreError unless it is one sound query."""
    with streamed(log, sql, executor=executor, progress=progress) as result:
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


@contextmanager
def streamed(
    log: Log, sql: str, *, executor: Executor | None = None, progress: Progress | None = None
) -> Iterator[QueryResult]:
    """The result of `sql`, whose rows are fetched as they are read."""
    with reading(log, views_read(sql), executor, progress) as cursor:
        columns = _distinct([column[0] for column in cursor.execute(sql).description])
        batches = iter(lambda: cursor.fetchmany(_BATCH_ROWS), [])
        yield QueryResult(columns, chain.from_iterable(batches))


def _distinct(names: list[str]) -> list[str]:
    taken, distinct = set(names), dict[str, None]()
    for name in names:
        free, number = name, 0
        while free in distinct or (number and free in taken):
            number += 1
            free = f"{name}_{number}"
        distinct[free] = None
    return list(distinct)


@contextmanager
def reading(
    log: Log, views: frozenset[str], executor: Executor | None, progress: Progress | None
) -> Iterator[DuckDBPyConnection]:
    """A cursor on which `views` stand at one position, the head. It turns errors into ours."""
    snapshot, connection = _current(log, views, executor, progress)
    with connection.cursor() as cursor:
        try:
            yield cursor
        except (duckdb.Error, OverflowError) as error:  # Python's intervals are shorter.
            if snapshot.unchanged():
                raise bad_sql(error) from None
            raise TracestoreError(
                "The cache was deleted or changed while the query ran. Run it again."
            ) from None


def _current(
    log: Log, views: frozenset[str], executor: Executor | None, progress: Progress | None
) -> _Open:
    latest = _latest[os.getpid()]
    # A long-lived process may have lost its private folder to a cleaner of old temporary files.
    if (last := latest.get(log)) is None or not last[0].scratch.path.is_dir():
        scratch = Scratch()
    else:
        scratch, held = last[0].scratch, set(last[0].pins)
        if last[0].head == log.head() and last[0].unchanged():
            if views <= held:
                return last
            views = views.union(held)
        # Its files need stay only for the queries that are still running.
        del last
        latest.pop(log, None)
    latest[log] = opened = _open(log, views, scratch, executor, progress)
    return opened


def _open(
    log: Log,
    views: Collection[str],
    scratch: Scratch,
    executor: Executor | None,
    progress: Progress | None,
) -> _Open:
    spill = scratch.path / uuid4().hex
    snapshot = refresh(log, views, scratch, executor, progress)
    try:
        return snapshot, open_views(snapshot.files, spill)
    except duckdb.Error:  # The cache was deleted a moment ago.
        snapshot = refresh(log, views, scratch, executor, progress, cached=False)
        return snapshot, open_views(snapshot.files, spill)


def connect(log: Log, *, executor: Executor | None = None) -> DuckDBPyConnection:
    """A DuckDB connection of the caller's own, with every view as of now."""
    snapshot, connection = _open(log, VIEWS, Scratch(), executor, None)
    # The finaliser holds the snapshot, and so its files, for as long as the connection lives.
    weakref.finalize(connection, lambda: snapshot)
    return connection
