"""One export's rows as fills, by the columns that the desk names."""

import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import NamedTuple, TypeVar

from tracestore.importers.fills.conventions import Unsettled
from tracestore.importers.fills.misreadings import Misreadings
from tracestore.importers.fills.numbers import Mark, Numbers
from tracestore.importers.fills.tables import Table, TableRow, is_undecoded
from tracestore.importers.fills.times import DAY_S, DateOrder, Times
from tracestore.importers.sources import Source
from tracestore.replay.desk.model import FillColumns
from tracestore.replay.desk.templates import Unfilled, name_in
from tracestore.replay.errors import Fault, Location, Part, TracestoreError
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import to_micros

_COLUMN = re.compile(r"\{\s*([^{}]*[^{}\s])\s*\}")
_TOTAL = re.compile(r"(?i)\W*(?:sub|grand)?\W?(?:totals?|sum|summe|gesamt)\b").match
_TRAILERS = ("BOA", "BOS", "EOS", "EOA", "EOF")
"""A Flex query of Interactive Brokers puts these short rows around its accounts and sections."""
_NOTHING = re.compile(r"[0.,]*").fullmatch
_HAS_CLOCK = re.compile(r"[0-9]:[0-9]{2}").search
_AS_TEXT = re.compile(r"""="(.*)"|'(.*)|([0-9]+)\.0""").fullmatch
"""How a spreadsheet is told to keep an id as it is, and how pandas writes a whole number."""
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+").fullmatch
_NO_ID = frozenset(["", "-", "--", "n/a", "#n/a", "na", "nan", "none", "null", "\\n"])
_HINTING_ROWS = 1000
_LONGEST_NAME = 400

_Value = TypeVar("_Value")


class Fill(NamedTuple):
    at: int
    """In microseconds since 1970, by the broker's clock."""
    id: str
    order_id: str
    """Both ids are empty where the export has none."""
    effects: dict[str, Json]
    step: int = 1
    """The seconds that the last stated unit of its time spans."""


@dataclass(frozen=True, slots=True)
class Spelling:
    """What the user says of the files, where their cells leave it open."""

    timezone: tzinfo | None = None
    dates: DateOrder | None = None
    decimal: Mark | None = None
    needs_clock: bool = False
    """Whether a date with no time of day is refused."""


class Export:
    """Gives one file's fills, in no set order. Raises TracestoreError for the first bad row."""

    def __init__(self, source: Source, columns: FillColumns, spelling: Spelling) -> None:
        self.found = 0
        self.passed_over: list[int] = []
        """The lines of rows that are no fill, such as totals and notes."""
        self._name, self._columns, self._needs_clock = source.name, columns, spelling.needs_clock
        self._at = _COLUMN.findall(columns.at) or [columns.at]
        named = [*self._at, *columns.effects.names, columns.id, columns.order_id, *columns.only]
        self._names = list(dict.fromkeys(filter(None, named)))
        legs, self._side = columns.effects.legs, columns.effects.side
        self._sizes = sorted({name for _, size in legs for name in size.names})
        self._keys = sorted({name for pointer, _ in legs for name in pointer.names})
        self._table = Table(source, self._names)
        self._times = Times(spelling.timezone, spelling.dates)
        self._numbers = Numbers(spelling.decimal)
        self._misreadings = Misreadings(columns)
        self._only = {name: set(map(str.casefold, some)) for name, some in columns.only.items()}
        self._settled = False

    def __iter__(self) -> Iterator[Fill]:
        """A row that reads two ways waits, on disk, until the rest of its file has been seen."""
        with tempfile.TemporaryFile() as waiting:
            held = 0
            for number, row in enumerate(self._table):
                if number < _HINTING_ROWS:
                    self._numbers.look_at(row.whole)
                try:
                    yield from self._fills(row)
                except Unsettled:
                    pickle.dump(row, waiting)
                    held += 1
            self._times.settle()
            self._numbers.settle(self._table.separator)
            self._settled = True
            waiting.seek(0)
            for _ in range(held):
                yield from self._fills(pickle.load(waiting))
        if sale := self._misreadings.unsigned_sale:
            raise self._error(*sale)

    def _fills(self, row: TableRow) -> list[Fill]:
        """The row's fill, if it is one."""
        values, columns = dict(zip(self._names, row.cells, strict=True)), self._columns
        if any(str(values[name]).casefold() not in some for name, some in self._only.items()):
            self.passed_over.append(row.line)
            return []
        when = [values[name] for name in self._at]
        time = when[0] if len(when) == 1 else " ".join(map(str, when)).strip()
        try:
            at, step = self._read(row, self._at[0], time, self._time)
        except TracestoreError:
            if not self._is_no_fill(row, time, values):
                raise
            self.passed_over.append(row.line)
            return []
        for name in self._sizes:
            values[name] = self._read(row, name, values[name], self._numbers.read)
        for name in self._keys:
            self._read(row, name, values[name], _name_in)
        id, order_id = (
            self._read(row, name, values[name], _id_in) if name else ""
            for name in (columns.id, columns.order_id)
        )
        try:
            effects = columns.effects.of(values)
        except Unfilled as error:
            raise self._error(row, f"{error}.") from None
        if not any(effects.values()):
            self.passed_over.append(row.line)
            return []
        if fault := self._misreadings.of(row, values):
            raise self._error(row, fault)
        self.found += 1
        return [Fill(to_micros(at), id, order_id, effects, step)]

    def _is_no_fill(self, row: TableRow, time: Json, values: dict[str, Json]) -> bool:
        """Whether a row whose time cannot be read is a note, a total or an order with no fill."""
        if sum(cell != "" for cell in row.cells) <= 1:
            return True
        if _HAS_CLOCK(str(time)):
            return False
        if row.whole[0] in _TRAILERS and sum(cell != "" for cell in row.whole) <= 4:
            return True
        if self._sizes and all(_NOTHING(str(values[name])) for name in self._sizes):
            return True
        # A company may be called Total, but a total does not have both an id and a side.
        is_trade = all(values.get(name or "") for name in (self._columns.id, self._side))
        return not is_trade and any(type(cell) is str and _TOTAL(cell) for cell in row.whole)

    def _time(self, cell: Json) -> tuple[datetime, int]:
        if type(cell) is str and _ROUNDED(cell):
            raise ValueError("is a time that a spreadsheet has rounded. Use the broker's own file")
        at, step = self._times.read(cell)
        if at.year <= 1970:
            raise ValueError("is what a program writes when it has no time. Give the real one")
        if step == DAY_S and self._needs_clock:
            raise ValueError(
                "has no time of day, so it cannot be placed among the agent's calls. If another "
                'column has that, write at = "{Date} {Time}" under [fills]'
            )
        return at, step

    def _read(self, row: TableRow, name: str, cell: Json, read: Callable[[Json], _Value]) -> _Value:
        try:
            return read(cell)
        except Unsettled as error:
            if not self._settled:
                raise
            raise self._error(row, f"`{name}` is {shown(cell)}, which ", *error.parts) from None
        except ValueError as error:
            raise self._error(row, _fault(error, name, cell)) from None

    def _error(self, row: TableRow, *parts: Part) -> TracestoreError:
        return TracestoreError(Location(self._name, row.line, row.item), *parts)


def _fault(error: ValueError, name: str, cell: Json) -> Fault:
    if cell == "":
        advice = "Fill it in or, if the row is no fill, leave it out with `only` under [fills]"
        return Fault("is empty", advice, subject=f"`{name}`")
    fault = Fault.of(error, f"`{name}`")
    quotes_cell = '("' in fault.problem
    return fault if quotes_cell else fault._replace(subject=f"`{name}` ({shown(cell)})")


def _name_in(cell: Json) -> str:
    name = name_in(cell)
    if name is None or len(name) > _LONGEST_NAME:
        raise ValueError(f"must be text of up to {_LONGEST_NAME} characters, or a number")
    if is_undecoded(name):
        raise ValueError("is not UTF-8 text. Save the file as CSV in UTF-8")
    return name


def _id_in(cell: Json) -> str:
    text = "" if cell == "" else _name_in(cell)
    if kept := _AS_TEXT(text):
        text = kept[kept.lastindex or 0]
    if _ROUNDED(text):
        raise ValueError(
            "is an id that a spreadsheet has rounded. Use the broker's own file, or open that "
            "column as text"
        )
    return "" if text.lower() in _NO_ID else text
