"""Changing a view's rows by writing new Parquet files, whose number stays small."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import BinaryIO, TypeAlias
from uuid import uuid4

from duckdb import DuckDBPyConnection

from tracestore.analytics.columns import columns_of
from tracestore.analytics.engine import literal, literals, rows_in
from tracestore.analytics.files import Segment, ViewFolder, segment_of
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.values.times import to_micros

Place: TypeAlias = tuple[datetime, int]
"""A time and a log position, by which an agent's records are ordered."""

_IS_GONE = "agent = name AND epoch_us(ts) >= micros AND (epoch_us(ts) > micros OR seq >= first_seq)"
FULL = 96 * 2**20
"""The weight at which a file is closed. It bounds what a small change can have to rewrite."""
_SMALL = 2**20
_GROUP_WEIGHT = 16 * 2**20
"""A row group is held in memory to be written or read."""


class SegmentWriter:
    """The files of one view, on their way from one log position to a later one."""

    def __init__(
        self, engine: DuckDBPyConnection, folder: ViewFolder, segments: list[Segment]
    ) -> None:
        self._engine, self._folder, self._old = engine, folder, segments
        self._segments: list[Segment] = []
        self._gone: dict[str, tuple[int, int]] = {}
        # A name of its own: if the cache is deleted, its lock goes too, and a second writer starts.
        self._staged_path = folder.path / f"{uuid4().hex}.jsonl"
        self._staged: BinaryIO | None = None
        self._rows = self._weight = self._longest = 0

    def replace(self, agent: str, start: Place | None, lines: Iterable[bytes]) -> None:
        """Add rows in the place of the agent's old ones from `start` on, or else of all."""
        if self._old:
            self._gone[agent] = (to_micros(start[0]), start[1]) if start else (-MAX_INTEGER, 0)
        self.add(lines)

    def _remaining(self) -> Iterator[Segment]:
        """The old files less the rows that were replaced. Those that hold none stay as they are."""
        if not self._gone:
            yield from self._old
            return
        times, seqs = map(list, zip(*self._gone.values(), strict=True))
        self._engine.execute(
            "CREATE OR REPLACE TEMP TABLE gone (name, micros, first_seq) AS "
            f"SELECT unnest({literals(self._gone)}), unnest({times}), unnest({seqs})"
        )
        for segment in self._old:
            source = self._rows_in([segment])
            counting = f"SELECT count(*) FROM ({source}) SEMI JOIN gone ON {_IS_GONE}"
            left = segment.rows - self._engine.execute(counting).fetchall()[0][0]
            if left == segment.rows:
                yield segment
            elif left:
                kept = f"SELECT * FROM ({source}) ANTI JOIN gone ON {_IS_GONE}"
                yield self._copy(kept, left, segment.weight * left // segment.rows)

    def add(self, lines: Iterable[bytes]) -> None:
        """Add rows, each a line of JSON."""
        for line in lines:
            if self._staged is None:
                self._staged = self._staged_path.open("wb", buffering=2**18)
            size = self._staged.write(line)
            self._rows += 1
            self._weight += size
            if size > self._longest:
                self._longest = size
            if self._weight >= FULL:
                self._flush()

    def finish(self) -> list[Segment]:
        """The view's files, with neighbours of a like size merged.

        Sizes then at least double from the newest to a full one, so files are few, and a row is
        rewritten only as often as its file grows by half.
        """
        self._flush()
        groups: list[list[Segment]] = []
        weight = 0
        for segment in reversed([*self._remaining(), *self._segments]):
            alike = segment.weight <= max(2 * weight, _SMALL)
            if not (groups and alike and weight + segment.weight <= FULL):
                groups.append([])
                weight = 0
            groups[-1].insert(0, segment)
            weight += segment.weight
        return [self._merged(group) for group in reversed(groups)]

    def close(self) -> None:
        if self._staged is not None:
            staged, self._staged = self._staged, None
            staged.close()

    def _flush(self) -> None:
        if self._staged is None:
            return
        self.close()
        columns = columns_of(self._folder.view)
        # JSON travels as text: read as JSON, its numbers would be rounded to doubles.
        read_as = {name: "VARCHAR" if sql == "JSON" else sql for name, sql in columns.items()}
        typed = ", ".join(f"{name}::{sql} AS {name}" for name, sql in columns.items())
        source = (
            f"SELECT {typed} FROM read_ndjson({literal(self._staged_path)}, columns = {read_as}, "
            f"maximum_object_size = {self._longest + 2**20}, hive_partitioning = false)"
        )
        self._segments.append(self._copy(source, self._rows, self._weight))
        self._staged_path.unlink()
        self._rows = self._weight = self._longest = 0

    def _merged(self, group: list[Segment]) -> Segment:
        if len(group) == 1:
            return group[0]
        rows, weight = sum(one.rows for one in group), sum(one.weight for one in group)
        return self._copy(self._rows_in(group), rows, weight)

    def _rows_in(self, segments: list[Segment]) -> str:
        return rows_in(self._folder.view, (self._folder.path / one.name for one in segments))

    def _copy(self, source: str, rows: int, weight: int) -> Segment:
        path = self._folder.path / f"{uuid4().hex}.parquet"
        group_rows = max(1, min(rows * _GROUP_WEIGHT // max(weight, 1), rows))
        self._engine.execute(
            f"COPY ({source}) TO {literal(path)} "
            f"(FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {group_rows})"
        )
        return segment_of(path, rows, weight)
