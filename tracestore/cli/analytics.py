"""`query` and `stats`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from tracestore.cli import options, output
from tracestore.decoding import encoding_of

if TYPE_CHECKING:
    from tracestore.analytics.stats import IncidentRate, ToolStats

_PAGE_ROWS = 500
_CELL_LENGTH = 500
_UNWRAPPED_LENGTH = 30
"""A table never wraps a column to less than this, which keeps times and finding codes whole."""


@click.command()
@click.argument("sql")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with formulas made safe.")
@options.workers_options
@options.json_option
def query(sql: str, as_csv: bool, jobs: int | None, scheduler: str | None, as_json: bool) -> None:
    """Run a DuckDB query over views of the log.

    The views are records, calls, claims, claim_uses, decisions, validations, outcomes, orders,
    state_changes, limit_usage, findings, runs, prompts and messages. "DESCRIBE calls" lists the
    columns of one. With `-` as SQL, the query is read from stdin.
    """
    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    from tracestore.analytics.query import streamed

    if sql == "-":
        data = sys.stdin.buffer.read()
        try:
            sql = data.decode(encoding_of(data))
        except UnicodeError:
            raise click.UsageError("The SQL is not UTF-8 text. Save it as UTF-8.") from None
    log, executor = options.open_log(), options.open_executor(jobs, scheduler)
    with ExitStack() as running:
        with output.progress("Updating the views") as progress:
            result = running.enter_context(streamed(log, sql, executor=executor, progress=progress))
        # A query that fails at once then leaves stdout empty.
        rows = chain(list(islice(result.rows, 1)), result.rows)
        (_print_json if as_json else _print_csv if as_csv else _print_table)(result.columns, rows)


def _print_json(columns: list[str], rows: Iterator[Sequence[Any]]) -> None:
    """One array, a row to a line, written as the rows come."""
    from tracestore.analytics.formats import as_json

    stdout, before = sys.stdout.buffer, b""
    stdout.write(b"[")
    for row in rows:
        stdout.write(before + output.json_bytes(dict(zip(columns, map(as_json, row), strict=True))))
        before = b",\n "
    stdout.write(b"]\n")


def _print_csv(columns: list[str], rows: Iterator[Sequence[Any]]) -> None:
    import codecs
    import csv

    from tracestore.analytics.formats import as_cell

    writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer))
    on_terminal = sys.stdout.isatty()
    for row in chain([columns], rows):
        cells = map(as_cell, row)
        writer.writerow(map(output.safe, cells) if on_terminal else cells)


def _print_table(columns: list[str], rows: Iterator[Sequence[Any]]) -> None:
    """In pages, so that a long result is never held. Rows too wide for a table stand upright."""
    if columns == ["explain_key", "explain_value"]:
        for row in rows:
            for text in row[1].splitlines():
                output.line(text)
        return
    textual: set[int] = set()
    shown = (_cells(row, textual) for row in rows)
    page = list(islice(shown, _PAGE_ROWS))
    upright = bool(page) and not _fits(columns, page)
    if not page:
        output.note("No rows.")
    while page:
        if upright:
            _print_upright(columns, page)
        else:
            numbers = [name for place, name in enumerate(columns) if place not in textual]
            output.print_table(columns, page, right=numbers)
        if page := list(islice(shown, _PAGE_ROWS)):
            output.line("")


def _cells(row: Sequence[Any], textual: set[int]) -> list[str]:
    """The row as text of a length to read. Adds the places that hold no number to `textual`."""
    from numbers import Number

    from tracestore.analytics.formats import as_text

    cells = []
    for place, value in enumerate(row):
        text = as_text(value)
        if len(text) > _CELL_LENGTH:
            text = f"{text[:_CELL_LENGTH]}... ({len(text):,} characters)"
        if value is not None and (isinstance(value, bool) or not isinstance(value, Number)):
            textual.add(place)
        cells.append(text)
    return cells


def _fits(columns: list[str], page: list[list[str]]) -> bool:
    widths = (max(map(len, cells)) for cells in zip(columns, *page, strict=True))
    return sum(min(width, _UNWRAPPED_LENGTH) + 2 for width in widths) - 2 <= output.width()


def _print_upright(columns: list[str], page: list[list[str]]) -> None:
    import textwrap

    names = list(map(output.safe, columns))
    margin = min(max(map(len, names)), _UNWRAPPED_LENGTH) + 2
    wrapper = textwrap.TextWrapper(max(output.width(), 40), subsequent_indent=" " * margin)
    for number, row in enumerate(page):
        lines = (
            f"{name:<{margin - 2}}  {output.safe(cell)}"
            for name, cell in zip(names, row, strict=True)
        )
        click.echo("\n" * bool(number) + "\n".join(map(wrapper.fill, lines)))


@click.command()
@options.workers_options
@options.json_option
def stats(jobs: int | None, scheduler: str | None, as_json: bool) -> None:
    """Sum up each tool, build and model.

    For each tool: its latency, and the shares of its calls that came late, came twice, were never
    answered or failed. For each build and model: incidents for each 1,000 decisions, and how many
    of them were blocked.
    """
    store, executor = options.open_store(), options.open_executor(jobs, scheduler)
    with output.progress("Updating the views") as progress:
        found = store.stats(executor=executor, progress=progress)
    if as_json:
        output.print_json(found)
        return
    _print_tools(found.tools)
    for setting, rates in (("build", found.builds), ("model", found.models)):
        if rates:
            output.line("")
            _print_rates(setting, rates)


def _print_tools(tools: list[ToolStats]) -> None:
    from datetime import timedelta

    from tracestore.replay.text.wording import duration

    if not tools:
        output.say("The log holds no requests.")
        return
    header = ["tool", "calls", "p50", "p90", "p99", "late", "twice", "no reply", "failed"]
    rows = []
    for tool in tools:
        latencies = (
            "-" if ms is None else duration(timedelta(milliseconds=ms))
            for ms in (tool.p50_ms, tool.p90_ms, tool.p99_ms)
        )
        shares = tool.late_share, tool.duplicated_share, tool.unanswered_share, tool.failed_share
        rows.append([tool.tool, f"{tool.calls:,}", *latencies, *map(_percent, shares)])
    output.print_table(header, rows, right=header[1:])
    if timeless := sum(tool.calls - tool.timed_calls for tool in tools):
        output.say(
            f"Latency leaves out {timeless:,} of the calls: no answer came, or a time was "
            "inferred or out of order.",
            style="dim",
        )


def _percent(share: float) -> str:
    """Never 0 for what did happen, nor 100 for what did not always."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


def _print_rates(setting: str, rates: list[IncidentRate]) -> None:
    header = [setting, "decisions", "incidents", "per 1,000 decisions", "blocked"]
    rows = (
        [
            "(not stated)" if rate.name is None else rate.name,
            f"{rate.decisions:,}",
            f"{rate.incidents:,}",
            "-" if rate.per_1000_decisions is None else f"{rate.per_1000_decisions:,.2f}",
            f"{rate.blocked:,}",
        ]
        for rate in rates
    )
    output.print_table(header, rows, right=header[1:])
