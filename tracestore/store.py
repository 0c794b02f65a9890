"""The public `Store`: one log, and everything that can be asked of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from datetime import datetime, tzinfo
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from tracestore.log.log import Appended, Head, Log
from tracestore.log.rows import row_of
from tracestore.replay.bodies import parse_record, read_body
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records import Record

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from tracestore.log.verify import Verification


class Store:
    """An immutable log of records, in a SQLite file or at a `postgresql://` URL."""

    def __init__(self, path_or_url: str | PathLike[str], *, create: bool = True) -> None:
        self._log = Log(path_or_url, create=create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. A later call opens them again."""
        self._log.close()

    def append(self, records: Iterable[Record | Mapping[str, Any]]) -> Appended:
        """Append records, all of them or none. One that is already there adds nothing."""
        batch = [records] if isinstance(records, Mapping | Record) else records
        rows = []
        for number, data in enumerate(batch, 1):
            try:
                rows.append(row_of(parse_record(data)))
            except InvalidRecord as error:
                raise InvalidRecord(f"record {number}: {error}") from None
        return self._log.append(rows)

    def records(self, agent: str | None = None, *, known_at: int | None = None) -> Iterator[Record]:
        """The records, in log order."""
        return (read_body(entry.body) for entry in self._log.scan(agent, upto=known_at))

    def head(self) -> Head:
        """The last position and its hash."""
        return self._log.head()
