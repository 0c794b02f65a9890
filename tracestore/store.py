"""The public `Store`: one log, and everything that can be asked of it.

Each method imports its own machinery, so that a quick question loads none of the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from operator import index
from os import PathLike
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Self, TypeAlias

from tracestore.log.log import Appended, Head, Log, StoreStatus
from tracestore.log.rows import row_of
from tracestore.reading.agent_history import position, read_agent, record_in, require_fact
from tracestore.reading.state_reader import Snapshot, StateReader
from tracestore.replay.errors import InvalidRecord, TracestoreError, located
from tracestore.replay.records.base import Model
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import parse_record
from tracestore.replay.values.comparison import Change, diff
from tracestore.replay.values.times import optional_time, window

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from pathlib import Path

    from duckdb import DuckDBPyConnection

    from tracestore.analytics.agent_summaries import AgentSummary
    from tracestore.analytics.stats import Stats
    from tracestore.erasing.erase import Erased
    from tracestore.fixtures.explore import Exploration
    from tracestore.fixtures.extract import ExtractedFixture
    from tracestore.fixtures.play_setup import DeskSource, Stubs
    from tracestore.fixtures.run import Handler
    from tracestore.importers.ingest import Ingested
    from tracestore.importers.reconstruct.rebuild import Reconstructed
    from tracestore.log.tail import TailEntry
    from tracestore.log.verify import Verification
    from tracestore.reading.audit_report import AuditReport
    from tracestore.reading.by_agent import Progress
    from tracestore.replay.explain.show import Dossier
    from tracestore.replay.explain.timeline import Event
    from tracestore.replay.explain.why import ValueChange
    from tracestore.replay.rules.admission import Admission
    from tracestore.watching.place import Alert

_Path: TypeAlias = str | PathLike[str]
_File: TypeAlias = _Path | BinaryIO
_Time: TypeAlias = datetime | str | None

_ONE_RECORD = (Mapping, Model)


class Store:
    """An immutable log of records, in a SQLite file or at a `postgresql://` URL.

    Several methods share three arguments. With `known_at`, a method answers as if the log ended at
    that position. With `executor`, it splits its work by agent over that executor. `progress` is
    called with `(done, total)` as the work goes on.
    """

    def __init__(self, path_or_url: _Path, *, create: bool = True) -> None:
        self._log = Log(path_or_url, create=create)
        self._states = StateReader(self._log)

    def __repr__(self) -> str:
        return f"Store({self._log.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, self._log.__reduce__()[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the connections. A later call opens them again."""
        self._states.close()
        self._log.close()

    # The log

    def append(
        self, records: Iterable[Record | Mapping[str, Any]] | Record | Mapping[str, Any]
    ) -> Appended:
        """Append records durably: either all of them are stored, or none is.

        A record that is already there adds nothing, so it is safe to repeat the call. Raises
        Conflict if an id or a state version is taken by a record with other content.
        """
        rows = []
        for data in [records] if isinstance(records, _ONE_RECORD) else records:
            try:
                rows.append(row_of(parse_record(data)))
            except InvalidRecord as error:
                raise located(error, f"Record {len(rows) + 1}") from None
        return self._log.append(rows)

    def ingest(
        self,
        files: _File | Iterable[_File],
        *,
        format: str = "native",
        agent: str | None = None,
        timezone: tzinfo | None = None,
        keep_unknown: bool = False,
        messages: str | None = None,
        skip_bad: _Path | None = None,
        dry_run: bool = False,
    ) -> Ingested:
        """Check all of the files, and then append their records.

        Bad input appends nothing, unless `skip_bad` names a file for the bad records. `agent`
        renames the agent of every record, and `timezone` is for times that state no zone.
        """
        from tracestore.importers.ingest import ingest

        return ingest(
            self._log,
            files,
            format=format,
            agent=agent,
            timezone=timezone,
            keep_unknown=keep_unknown,
            messages=messages,
            skip_bad=skip_bad,
            dry_run=dry_run,
        )

    def reconstruct(
        self,
        agent: str | None = None,
        *,
        desk: _Path | Mapping[str, Any],
        fills: _File | Iterable[_File],
        state: _File | Mapping[str, Any] | None = None,
        as_: str | None = None,
        timezone: tzinfo | None = None,
        dates: Literal["day-first", "month-first"] | None = None,
        decimal: Literal["point", "comma"] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> Reconstructed:
        """Rebuild an agent that was never recorded, and append it under the name `as_`.

        It joins the imported calls of `agent` with the broker's exports in `fills`. `desk` says
        what the tools and the columns mean, and `state` is the state before the first of them.
        """
        from tracestore.importers.reconstruct.rebuild import reconstruct

        return reconstruct(
            self._log,
            agent,
            desk=desk,
            fills=fills,
            state=state,
            as_=as_,
            timezone=timezone,
            dates=dates,
            decimal=decimal,
            dry_run=dry_run,
            progress=progress,
        )

    def records(self, agent: str | None = None, *, known_at: int | None = None) -> Iterator[Record]:
        """The records, in log order."""
        entries = self._log.records(agent, upto=position(self._log, known_at))
        return map(record_in, entries)

    def tail(
        self,
        agent: str | None = None,
        *,
        lines: int = 10,
        after: int | None = None,
        follow: bool = False,
        on_wait: Callable[[str], object] | None = None,
    ) -> Iterator[TailEntry]:
        """The last `lines` records, or else those past position `after`, with their positions.

        With `follow`, it goes on with each new record and never ends. It then waits out an outage,
        or for the agent's first record, and gives `on_wait` a sentence that says which.
        """
        from tracestore.log.tail import tail

        return tail(self._log, agent, lines, after, follow, on_wait)

    def status(self) -> StoreStatus:
        """The number of records, the schema's revisions, and the cache's folder and size."""
        from tracestore.cache.folder import cache_path, size_of

        status, folder = self._log.status(), cache_path(self._log)
        return replace(status, cache=str(folder), cache_bytes=size_of(folder)) if folder else status

    @staticmethod
    def clear_cache() -> int:
        """Delete the cached files of every store, and return how many bytes they took."""
        from tracestore.cache.folder import clear_cache

        return clear_cache()

    def head(self) -> Head:
        """The last position and its hash."""
        return self._log.head()

    def verify(
        self,
        head: Head | str | None = None,
        *,
        deep: bool = False,
        allow_erased: bool = False,
        progress: Progress | None = None,
    ) -> Verification:
        """Check the hash chain. A log that fails gives a result whose `ok` is false.

        With `head`, it also checks that the log still holds that saved head. An erasure after that
        head fails unless `allow_erased` is true. `deep` also checks the indexes and the cache.
        """
        from tracestore.log.verify import verify

        result = verify(self._log, head, deep=deep, allow_erased=allow_erased, progress=progress)
        if not deep or not result.ok:
            return result
        from tracestore.analytics.check import check_cache
        from tracestore.reading.resuming import cache_problems

        cached = [*self._states.problems(), *cache_problems(self._log), *check_cache(self._log)]
        return result.with_problems(cached)

    def export(self, out: _File, *, agent: str | None = None) -> int:
        """Write the records as JSON Lines, in log order, and return how many there were."""
        from tracestore.log.sealed import export_native

        return export_native(self._log, out, agent)

    def export_sealed(self, out: _File) -> Head:
        """Write the log with its positions, times and hashes, for `Store.restore`."""
        from tracestore.log.sealed import export_sealed

        return export_sealed(self._log, out)

    @staticmethod
    def restore(sealed: _File, path_or_url: _Path) -> Head:
        """Verify a sealed export, and rebuild it in an empty store."""
        from tracestore.log.sealed import restore

        return restore(sealed, path_or_url)

    def erase(
        self,
        into: _Path | None = None,
        *,
        reason: str = "",
        agent: str | Iterable[str] | None = None,
        before: _Time = None,
        ids: str | Iterable[str] = (),
        containing: str | Iterable[str] = (),
        include_incidents: bool = False,
        dry_run: bool = False,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> Erased:
        """Write a new store with the same chain, less the payloads of the chosen records.

        `agent`, `before`, `ids` and `containing` each narrow the choice. This store is left as it
        is, so it still holds those payloads until you delete it.
        """
        from tracestore.erasing.choice import choice_of
        from tracestore.erasing.erase import erase

        choice = choice_of(agent, before, ids, containing, include_incidents)
        return erase(
            self._log, into, choice, reason, dry_run=dry_run, executor=executor, progress=progress
        )

    # Replay

    def state(
        self,
        agent: str,
        version: int | None = None,
        *,
        at: _Time = None,
        known_at: int | None = None,
    ) -> Snapshot:
        """Rebuild the state at `version` or at the time `at`. With neither, give the latest."""
        if version is not None and at is not None:
            raise TracestoreError("Give a version or a time, not both.")
        return self._states.state(agent, version, at=optional_time("`at`", at), upto=known_at)

    def diff(self, agent: str, from_version: int, to_version: int) -> list[Change]:
        """The values that differ between two versions."""
        before, after = self.state(agent, index(from_version)), self.state(agent, index(to_version))
        return list(diff(before.state, after.state))

    def admit(
        self, agent: str, response_id: str | None = None, *, known_at: int | None = None
    ) -> list[Admission]:
        """Say of each claim whether it could be used when its response arrived.

        This covers all of the agent's responses, unless `response_id` names one.
        """
        from tracestore.replay.rules.admission import admissions

        return admissions(read_agent(self._log, agent, known_at).history, response_id)

    def audit(
        self,
        agent: str | None = None,
        *,
        known_at: int | None = None,
        since: _Time = None,
        until: _Time = None,
        severity: str = "info",
        codes: Iterable[str] = (),
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> AuditReport:
        """Apply the rules, and return the findings, the incidents and what could not be checked.

        `since`, `until`, `codes` and `severity`, the mildest to keep, only choose which findings
        are returned. The rules see every record regardless.
        """
        from tracestore.reading.audit_report import Selection, audit_log

        selection = Selection(
            *window(since, until), severity, [codes] if isinstance(codes, str) else list(codes)
        )
        return audit_log(self._log, agent, known_at, selection, executor, progress)

    def watch(
        self,
        *,
        after: int | None = None,
        grace: float = 5,
        on_wait: Callable[[str], object] | None = None,
    ) -> Iterator[Alert]:
        """Follow the log for ever, and yield an alert when an incident appears or is withdrawn.

        It starts at the head, or after the position `after`. Before it tells of a missing answer or
        fill, it waits `grace` seconds for that to arrive. It also waits out an outage, and gives
        `on_wait` a sentence that says so.
        """
        from tracestore.watching.place import Place
        from tracestore.watching.watcher import Watcher

        return Watcher(self._log, Place.at(self._log, after), grace, on_wait).follow()

    def extract_fixtures(
        self,
        out: _Path,
        *,
        agent: str | None = None,
        redact: Iterable[str] = (),
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> list[ExtractedFixture]:
        """Save the incidents as regression tests in the folder `out`.

        Incidents that show the same fault share one file. `redact` lists pointers whose values are
        blanked.
        """
        from tracestore.fixtures.extract import extract_fixtures

        return extract_fixtures(
            self._log, out, agent=agent, redact=redact, executor=executor, progress=progress
        )

    def explore(
        self,
        out: _Path,
        handler: Handler,
        *,
        agent: str | None = None,
        budget: int = 500,
        seed: int = 0,
        stubs: Stubs | str | None = None,
        enforce: bool = False,
        desk: DeskSource | None = None,
        redact: Iterable[str] = (),
        progress: Progress | None = None,
    ) -> Exploration:
        """Look for races by playing `handler` on decisions that went well, with disturbances.

        Each way in which it fails is saved as a fixture in the folder `out`. Every single
        disturbance is tried, and then up to `budget` pairs of them on each decision.
        """
        from tracestore.fixtures.explore import explore
        from tracestore.fixtures.play_setup import Setup

        setup = Setup.checked(stubs, enforce, desk)
        return explore(self._log, out, handler, setup, agent, redact, budget, seed, progress)

    # Investigation

    def agents(
        self, *, executor: Executor | None = None, progress: Progress | None = None
    ) -> list[AgentSummary]:
        """Each agent's time span, records and error findings, the worst first."""
        from tracestore.analytics.agent_summaries import summaries

        return summaries(self._log, executor, progress)

    def timeline(
        self, agent: str, *, since: _Time = None, until: _Time = None, around: str | None = None
    ) -> Iterator[Event]:
        """Tell what happened to the agent, in order.

        With `around`, the id of a record or a decision, it tells only of the time that the records
        linked to that one cover.
        """
        from tracestore.reading.resuming import read_part
        from tracestore.replay.explain.timeline import timeline

        start, end = window(since, until)
        if around is None:
            links = read_part(self._log, agent, since=start, until=end)
        else:
            links = read_part(self._log, agent, ids=[around])
        centre = None if around is None else require_fact(links.history, around)
        return timeline(links, start, end, centre)

    def show(self, agent: str, id: str) -> Dossier:
        """A record or a decision, with everything that is linked to it."""
        from tracestore.reading.questions import show

        return show(self._log, agent, id)

    def why(
        self, agent: str, pointer: str, *, since: _Time = None, until: _Time = None
    ) -> list[ValueChange]:
        """Each change of the value at `pointer`, oldest first, traced back to its evidence."""
        from tracestore.reading.questions import why

        return why(self._log, agent, pointer, *window(since, until))

    def report(self, agent: str, out: _Path, *, around: str | None = None) -> Path:
        """Write one self-contained HTML page on the agent's worst incidents.

        With `around`, the id of a record or a decision, the page shows only the incident in which
        that plays a part.
        """
        from tracestore.web.report import write_report

        return write_report(self._log, agent, out, around=around)

    # SQL

    def query(
        self, sql: str, *, executor: Executor | None = None, progress: Progress | None = None
    ) -> list[dict[str, Any]]:
        """The rows of a DuckDB query over the views, which see the latest append."""
        from tracestore.analytics.query import query

        return query(self._log, sql, executor=executor, progress=progress)

    def duckdb(self, *, executor: Executor | None = None) -> DuckDBPyConnection:
        """A DuckDB connection that holds every view, as of now."""
        from tracestore.analytics.query import connect

        return connect(self._log, executor=executor)

    def stats(self, *, executor: Executor | None = None, progress: Progress | None = None) -> Stats:
        """Latency and failure rates for each tool, and incident rates for each build and model."""
        from tracestore.analytics.stats import stats

        return stats(self._log, executor=executor, progress=progress)

    def export_parquet(
        self,
        out: _Path,
        *,
        agent: str | None = None,
        executor: Executor | None = None,
        progress: Progress | None = None,
    ) -> list[Path]:
        """Write every view as partitioned Parquet files under the folder `out`."""
        from tracestore.analytics.export import export_parquet

        return export_parquet(self._log, out, agent=agent, executor=executor, progress=progress)


def log_of(store: Store) -> Log:
    """The log of a store that a user has handed to another part of this package. Not public."""
    return store._log
