"""The rebuilt records, held against those of an earlier run and kept until all are known good."""

import tempfile
from collections.abc import Iterator
from typing import Self

from tracestore.importers.batches import pack, unpack_rows
from tracestore.importers.fills.export import Fill
from tracestore.log.log import Log
from tracestore.log.rows import Entry, Row
from tracestore.reading.agent_history import record_in
from tracestore.reading.import_notes import NOTES
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.records.parsing import difference
from tracestore.replay.values.times import format_time, from_micros, to_micros

_BATCH_BYTES = 2**20
_MOST_MOVED = 86_400_000_000
"""In microseconds: no fill is stored further than this out of the order of the stated times."""


class Output:
    """Raises TracestoreError as soon as the agent's stored records are not the start of the new."""

    def __init__(self, log: Log | None, agent: str) -> None:
        self.new = self.present = 0
        self._log, self._agent = log, agent
        self._earlier: Iterator[Entry] = log.scan(agent) if log else iter(())
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []
        self._batch: list[Row] = []
        self._bytes = 0

    def __enter__(self) -> Self:
        first = next(self._log.scan(self._agent), None) if self._log else None
        if first and not (first.id == "run" and NOTES.encode() in first.body):
            self._file.close()
            raise self.refusal("already has records that `reconstruct` did not write")
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._file.close()

    def stored_fills(self, until: int | None) -> Iterator[Fill]:
        """The fills that an earlier run stored, up to the time at which the new exports begin."""
        for entry in self._log.scan(self._agent) if self._log and until else ():
            record = record_in(entry) if entry.kind == "outcome" else None
            if record and record.kind == "outcome" and record.filled_at and until:
                if (at := to_micros(record.filled_at)) <= until:
                    ids, step = (record.fill_id or "", record.order_id or ""), 1
                    step = (record.meta or {}).get("time_step_s", step)
                    yield Fill(at, *ids, dict(record.effects or {}), step)
                elif at > until + _MOST_MOVED:
                    return

    def take(self, row: Row) -> None:
        if not self.new and (entry := next(self._earlier, None)):
            if entry.body != row.body and (change := difference(entry.body, row.body)):
                change = change if entry.id == row.id else f"{row.id} would stand in its place"
                raise self._differs(entry, change)
            self.present += 1
            return
        self.new, self._bytes = self.new + 1, self._bytes + len(row.body)
        self._batch.append(row)
        if self._bytes > _BATCH_BYTES:
            self._sizes.append(self._file.write(pack(self._batch)))
            self._batch, self._bytes = [], 0

    def finish(self) -> None:
        if entry := next(self._earlier, None):
            raise self._differs(entry, "these files end before it")

    def rows(self) -> Iterator[Row]:
        """The new ones."""
        self._file.seek(0)
        for size in self._sizes:
            yield from unpack_rows(self._file.read(size))
        yield from self._batch

    def _differs(self, entry: Entry, change: str) -> TracestoreError:
        at = format_time(from_micros(entry.ts))
        return self.refusal(
            "was rebuilt before, and that history is not the start of this one. They part at "
            f"{entry.id} ({at}): {change}. The log cannot take a history back"
        )

    def refusal(self, why: str) -> TracestoreError:
        said = f"Agent {self._agent!r} {why}. Nothing was appended. Pass a new "
        return TracestoreError(said, Option("as_", "NAME"), ".")
