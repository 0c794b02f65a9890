"""`reconstruct`: check all of the input, rebuild the agent, and only then append it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, TypeAlias

from tracestore.desk_file import DeskSource, read_desk
from tracestore.importers.appending import append_in_turns, check_agent_name, existing_log
from tracestore.importers.fills.export import Export, Spelling
from tracestore.importers.fills.numbers import MARKS
from tracestore.importers.fills.ordered import OrderedFills
from tracestore.importers.fills.times import DATE_ORDERS
from tracestore.importers.reconstruct.agent import RebuiltAgent
from tracestore.importers.reconstruct.answers import Answers
from tracestore.importers.reconstruct.bookings import Bookings
from tracestore.importers.reconstruct.doubts import CloseCalls
from tracestore.importers.reconstruct.opening import read_opening
from tracestore.importers.reconstruct.orders import Joins, sent_orders
from tracestore.importers.reconstruct.output import Output
from tracestore.importers.reconstruct.records import Records
from tracestore.importers.reconstruct.stored import StoredCalls
from tracestore.importers.sources import File, listed_files, open_source, total_size
from tracestore.log.log import Log
from tracestore.replay.desk.model import Desk, FillColumns
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.history.extracts import settings_of
from tracestore.replay.records.models import Run
from tracestore.replay.rules.findings import Unchecked
from tracestore.replay.rules.unchecked import REASONS, unchecked_entry
from tracestore.replay.text.wording import duration, listed
from tracestore.replay.values.codec import Json

Progress: TypeAlias = Callable[[int, int], object]

_STAGE = 1000
"""Reading, rebuilding and appending each count this much towards the progress."""
_EVERY = 2000


@dataclass(frozen=True)
class Reconstructed:
    """What `reconstruct` did or, in a dry run, would do."""

    agent: str
    appended: int
    already_present: int
    orders: int
    fills: int
    """Each counts once, however often it was reported."""
    repeated_fills: int
    """Rows that repeat a fill, in one export or in several."""
    passed_over: list[str]
    """Where the rows stand that are no fill, such as totals."""
    unchecked: list[Unchecked]
    """What had to be inferred, or could not be. The audit lists these too."""


def reconstruct(
    store: Log | str | os.PathLike[str],
    agent: str | None,
    *,
    desk: DeskSource,
    fills: File | Iterable[File],
    state: File | Mapping[str, Any] | None = None,
    as_: str | None = None,
    timezone: tzinfo | None = None,
    dates: Any = None,
    decimal: Any = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> Reconstructed:
    """Bad input raises TracestoreError, and appends nothing. After a crash, call it again."""
    name = (f"{agent}-rebuilt" if agent else "fills") if as_ is None else as_
    check_agent_name(name, "as_")
    progress = progress or (lambda done, total: None)
    spelling = _spelling(Spelling(timezone, dates, decimal, needs_clock=agent is not None))
    parsed = read_desk(desk)
    if parsed.fills is None:
        raise TracestoreError(
            "The desk has no [fills]. Add it, with the columns of the export: `at`, `effects` and, "
            "where there are any, `id`, `order_id` and `side`."
        )
    if agent is not None and state is None:
        needed = " is needed with an agent: the state before its first call or fill, as JSON."
        raise TracestoreError(Option("state"), needed)
    opening = {} if state is None else read_opening(state)
    with ExitStack() as stack:
        log, stored = existing_log(store, stack)[1], None
        if agent is not None:
            log = log or stack.enter_context(Log(store, create=False))  # type: ignore[arg-type]
            stored = StoredCalls(log, agent, parsed)
        if log and not dry_run:
            stack.enter_context(log.lock_agent(name))
        output, ordered = (
            stack.enter_context(Output(log, name)),
            stack.enter_context(OrderedFills()),
        )
        passed_over = _read_fills(fills, parsed.fills, spelling, ordered, progress)
        ordered.add(output.stored_fills(until=ordered.first_time()), stored=True)
        if gap := ordered.moved():
            raise output.refusal(
                f"was rebuilt before with the same fills {duration(gap)} earlier, as in another "
                "time zone. The log cannot take a history back"
            )
        ordered.sort()
        records = Records(name, output.take)
        orders, bookings = _rebuild(stored, parsed, opening, ordered, records, progress)
        output.finish()
        appended = output.new
        if not dry_run:
            log = log or stack.enter_context(Log(store))  # type: ignore[arg-type]
            appended = append_in_turns(log, output.rows(), output.new, None, _stage(progress, 2))
        gaps = records.notes.gaps()
        return Reconstructed(
            name,
            appended,
            output.present + output.new - appended,
            orders,
            bookings.written - bookings.repeats,
            bookings.repeats + ordered.overlapping,
            passed_over,
            [unchecked_entry(name, code, gaps[code]) for code in REASONS if code in gaps],
        )


def _spelling(spelling: Spelling) -> Spelling:
    if not isinstance(spelling.timezone, tzinfo | None):
        raise TracestoreError('`timezone` must be a tzinfo, such as ZoneInfo("Europe/Paris").')
    for name, ways in (("dates", DATE_ORDERS), ("decimal", MARKS)):
        if getattr(spelling, name) not in (None, *ways):
            raise TracestoreError(Option(name), f' must be "{ways[0]}" or "{ways[1]}".')
    return spelling


def _stage(progress: Progress, number: int) -> Callable[[int, int | None], object]:
    def report(done: int, total: int | None) -> None:
        progress(number * _STAGE + (done * _STAGE // total if total else 0), 3 * _STAGE)

    return report


def _read_fills(
    files: File | Iterable[File],
    columns: FillColumns,
    spelling: Spelling,
    ordered: OrderedFills,
    progress: Progress,
) -> list[str]:
    """Returns the places of the rows that are no fill."""
    inputs = listed_files(files)
    total, done, passed_over, report = total_size(inputs), 0, [], _stage(progress, 0)
    for file in inputs:
        with open_source(file) as (source, stored):
            export = Export(source, columns, spelling)
            ordered.add(_counted(export, lambda _: report(done + stored.position, total)))  # noqa: B023
            done += stored.position
            passed_over += [f"{source.name}:{line}" for line in export.passed_over]
            if export.passed_over and not export.found:
                raise TracestoreError(
                    f"{source.name}: no row is a fill. Lines {listed(export.passed_over)} have no "
                    "time or no quantity, or `only` leaves them out. Check [fills] in the desk."
                )
    return passed_over


def _counted(items: Iterable[Any], report: Callable[[int], object]) -> Iterator[Any]:
    for number, item in enumerate(items):
        if number % _EVERY == 0:
            report(number)
        yield item


def _rebuild(
    stored: StoredCalls | None,
    desk: Desk,
    opening: Json,
    fills: OrderedFills,
    records: Records,
    progress: Progress,
) -> tuple[int, Bookings]:
    """Write every record. Returns the number of orders, and what became of the fills."""
    steps = stored.steps if stored else []
    starts = [at for at in (fills.first_time(), steps[0].at if steps else None) if at is not None]
    if not starts:
        raise TracestoreError("The export holds no fill, so there is nothing to rebuild.")
    source = f"the calls of {stored.agent} and " if stored else ""
    run = records.write(
        "run",
        "run",
        min(starts) - 1,
        volatile=list(desk.volatile) or None,
        ledger=list(desk.ledger) or None,
        desk=desk.written if stored else None,
        notes={"reconstructed": [f"{source}a broker's fills"]},
    )
    assert isinstance(run, Run)
    records.open(min(starts) - 1, opening)
    settings, report = settings_of(run), _stage(progress, 1)
    orders = sent_orders(stored, settings) if stored else {}
    joined = Joins(orders.values(), opening, settings).joined(fills)
    counted = _counted(joined, lambda done: report(done, fills.size))
    if stored is None:
        bookings = Bookings(counted, records, settings, None)
    else:
        answers, close_calls = Answers(stored, desk), CloseCalls()
        bookings = Bookings(counted, records, settings, (answers, close_calls), steps[0].at)
        agent = RebuiltAgent(stored, desk, orders, answers, records, bookings, close_calls)
        for step in steps:
            agent.take(step)
    bookings.until(None)
    return len(orders), bookings
