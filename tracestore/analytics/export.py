"""The views as Parquet data sets that other engines read: a folder each, partitioned by day."""

import tempfile
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from tracestore.analytics.columns import VIEWS, columns_of
from tracestore.analytics.engine import literal, no_rows, open_engine, rows_in
from tracestore.analytics.refresh import Scratch, build_apart, refresh
from tracestore.log.log import Log
from tracestore.reading.by_agent import Progress
from tracestore.replay.errors import TracestoreError


def export_parquet(
    log: Log,
    out: str | PathLike[str],
    *,
    agent: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Write every view at one log position, or nothing. Returns each view's folder.

    `out` must be new or empty: an engine would read old files along with the new ones.
    """
    folder = Path(out)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TracestoreError(f"{folder} already holds something. Name a new or empty folder.")
    scratch = Scratch()
    if agent is None:
        snapshot = refresh(log, VIEWS, scratch, executor, progress)
        files = snapshot.files
    else:
        log.require_agent(agent)
        files = build_apart(log, VIEWS, log.head().seq, scratch.path, agent, executor, progress)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder.absolute()) as draft,
            open_engine(scratch.path / "spill", threads=1) as engine,
        ):
            for view in VIEWS:
                _write(engine, view, files[view], Path(draft, view))
            return [Path(draft, view).rename(folder / view) for view in VIEWS]
    except (OSError, duckdb.IOException) as error:
        reason = getattr(error, "strerror", None) or error
        raise TracestoreError(f"Cannot write to {folder}: {reason}.") from None


def _write(engine: DuckDBPyConnection, view: str, paths: list[Path], folder: Path) -> None:
    # Several engines take Parquet's own JSON type for binary data, or refuse it.
    columns = ", ".join(
        f"{name}::VARCHAR AS {name}" if sql == "JSON" else name
        for name, sql in columns_of(view).items()
    )
    columns += ", ts::DATE AS ts_date"
    folder.mkdir()
    # One file at a time, as DuckDB holds what it partitions in memory.
    for number, path in enumerate(paths):
        engine.execute(
            f"COPY (SELECT {columns} FROM ({rows_in(view, [path])})) "
            f"TO {literal(folder)} (FORMAT parquet, COMPRESSION zstd, PARTITION_BY ts_date, "
            f"FILENAME_PATTERN 'part-{number}-{{i}}', OVERWRITE_OR_IGNORE)"
        )
    if not any(folder.iterdir()):
        # With no day to name a folder after, the file itself has to hold `ts_date`.
        empty = literal(folder / "empty.parquet")
        engine.execute(f"COPY (SELECT {columns} FROM ({no_rows(view)})) TO {empty}")
