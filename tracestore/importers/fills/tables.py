"""The cells of the wanted columns, row by row, out of CSV, a JSON array or JSON Lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from tracestore.importers.documents import Bad
from tracestore.importers.sources import Source
from tracestore.replay.desk.templates import value_of
from tracestore.replay.errors import Location, TracestoreError
from tracestore.replay.text.wording import counted, listed, shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING

MAX_LINE = 2**17
"""In characters, which is also the most that the `csv` module takes in one cell."""
MAX_TITLE_LINES = 10_000
"""How many lines may stand above the header."""

_SEPARATORS = ",;\t|"
_IS_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*["}]|\[\s*[{\]]|(?://|```).*\s+[{\[])').match
_NOT_TEXT = re.compile(
    rb"PK\x03\x04|\xd0\xcf\x11\xe0|%PDF|PAR1|(?:\xef\xbb\xbf)?\s*<[?!A-Za-z]"
).match
_PUNCTUATION = re.compile(r"[\W_]+")


class TableRow(NamedTuple):
    line: int
    item: int
    cells: list[Json]
    """One for each wanted column. Text is stripped, and what is absent is empty text."""
    whole: Sequence[Json]
    """All its cells."""
    header: tuple[str, ...]

    def under(self, names: tuple[str, ...]) -> Iterator[tuple[str, Json]]:
        """The heading and the cell of each of these columns that the file happens to have."""
        for places in filter(None, _places(names, self.header)):
            yield self.header[places[0]].strip(), _cell(self.whole[places[0]])


class Table:
    """One file's rows. Columns are found whatever their letter case, spaces and underscores."""

    def __init__(self, source: Source, columns: Sequence[str]) -> None:
        self.separator = ","
        """Known once the first row has been read. JSON counts as a comma."""
        self._source, self._columns = source, tuple(columns)

    def __iter__(self) -> Iterator[TableRow]:
        start = self._source.peek(4096)
        if _NOT_TEXT(start):
            raise self._error(
                0, "this is a workbook, an archive, a PDF or XML. Save the fills as CSV or JSON."
            )
        return self._json_rows() if _IS_JSON(start) else self._csv_rows()

    def _error(self, line: int, message: str, item: int = 0) -> TracestoreError:
        return TracestoreError(Location(self._source.name, line, item), message)

    def _csv_rows(self) -> Iterator[TableRow]:
        lines = self._lines()
        if (found := self._header(lines)) is None:
            return
        above, header, places = found
        reader, done = csv.reader(lines, delimiter=self.separator, skipinitialspace=True), 0
        names, width = [header[place].strip() for place in places], len(header)
        # A statement of Interactive Brokers starts each row with its section and its role.
        section = header[0] if header[1:2] == ("Header",) else None
        try:
            for row in reader:
                line, is_long, done = above + done + 1, reader.line_num > done + 1, reader.line_num
                if section and row[:2] == [section, "Header"]:
                    header, width = tuple(row), len(row)
                    if not all(again := _places(self._columns, header)):
                        raise self._lacks(line, 0, "this header", header)
                    places = self._single(line, again)
                    continue
                if section and any(row) and row[:2] != [section, "Data"]:
                    yield TableRow(line, 0, [""] * len(places), (), ())
                    continue
                if is_long or len(row) > width:
                    self._check_shape(line, row, width)
                row += [""] * (width - len(row))
                cells = [row[place].strip() for place in places]
                if any(cells) and cells != names:
                    yield TableRow(line, 0, cells, row, header)
        except csv.Error as error:
            problem = f"this row cannot be read as CSV ({error}). Is a quote left open?"
            raise self._error(above + done + 1, problem) from None

    def _lines(self) -> Iterator[str]:
        """Bytes that are no UTF-8 pass as lone surrogates: they may lie in a column of no use."""
        stream = io.BufferedReader(_Raw(self._source))
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise self._error(number, f"this line is over {MAX_LINE:,} characters: no fill is.")
            yield line.removeprefix("\ufeff")

    def _header(self, lines: Iterator[str]) -> tuple[int, tuple[str, ...], list[int]] | None:
        """The first line that names every column: its number, its cells and the wanted places."""
        best: tuple[tuple[int, int], int, tuple[str, ...]] | None = None
        for number, line in enumerate(islice(lines, MAX_TITLE_LINES), 1):
            for separator in _SEPARATORS if line.strip() else "":
                header = tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
                places = _places(self._columns, header)
                if all(places):
                    self.separator = separator
                    return number, header, self._single(number, places)
                score = sum(map(bool, places)), len(header)
                if best is None or score > best[0]:
                    best = score, number, header
        if best is None:
            return None
        raise self._lacks(best[1], 0, "no line names every column. The nearest", best[2])

    def _single(self, line: int, places: Sequence[tuple[int, ...]], item: int = 0) -> list[int]:
        for name, found in zip(self._columns, places, strict=True):
            if len(found) > 1:
                problem = f"{len(found)} columns are called `{name}`. Rename all but the right one."
                raise self._error(line, problem, item)
        return [found[0] if found else -1 for found in places]

    def _lacks(self, line: int, item: int, what: str, header: tuple[str, ...]) -> TracestoreError:
        places = zip(self._columns, _places(self._columns, header), strict=True)
        missing = listed(f"`{name}`" for name, found in places if not found)
        has = listed((shown(name, 30) for name in header if name.strip()), 30) or "nothing"
        advice = "Name the file's own columns under [fills] in the desk"
        if any(map(is_undecoded, header)):
            advice += ", and save the file as UTF-8"
        return self._error(line, f"{what} lacks {missing}, and has {has}. {advice}.", item)

    def _check_shape(self, line: int, row: list[str], width: int) -> None:
        """Refuse a row whose cells may have slipped into other columns, or that swallows rows."""
        if any("\n" in cell and cell.count(self.separator) >= width - 1 for cell in row):
            raise self._error(line, "a quote is left open here, and swallows the rows below.")
        if any(cell.strip() for cell in row[width:]):
            raise self._error(
                line,
                f"this row has {counted(len(row), 'cell')} and the header has {width}. Put quotes "
                f"around a value that holds {shown(self.separator)}.",
            )

    def _json_rows(self) -> Iterator[TableRow]:
        seen = [False] * len(self._columns)
        first: tuple[int, int, tuple[str, ...]] | None = None
        for document in self._source.documents():
            if isinstance(document, Bad):
                raise self._error(document.line, document.reason, document.item)
            for item, fill in self._objects(document.value, document.item):
                if type(fill) is not dict:
                    raise self._error(
                        document.line, f"a fill is an object, not {shown(fill)}.", item
                    )
                keys, values = tuple(fill), list(fill.values())
                places = self._single(document.line, _places(self._columns, keys), item)
                cells = [
                    values[place] if place >= 0 else value_of(name, fill)
                    for name, place in zip(self._columns, places, strict=True)
                ]
                first = first or (document.line, item, keys)
                seen = [was or cell is not MISSING for was, cell in zip(seen, cells, strict=True)]
                if fill:
                    yield TableRow(document.line, item, list(map(_cell, cells)), values, keys)
        if first and first[2] and not all(seen):
            raise self._lacks(first[0], first[1], "every fill", first[2])

    def _objects(self, value: Json, item: int) -> Iterable[tuple[int, Json]]:
        """An API's answer holds its fills in a list, beside a cursor and the like."""
        if type(value) is dict and not _places(self._columns, tuple(value))[0]:
            lists = [member for member in value.values() if type(member) is list]
            if len(lists) == 1 and value_of(self._columns[0], value) is MISSING:
                return enumerate(lists[0], 1)
        return [(item, value)]


def is_undecoded(text: str) -> bool:
    """Whether `text` holds bytes that were no UTF-8."""
    return not text.isascii() and any("\ud800" <= letter <= "\udfff" for letter in text)


def _cell(value: Json) -> Json:
    return (
        "" if value is None or value is MISSING else value.strip() if type(value) is str else value
    )


@lru_cache(maxsize=256)
def _places(columns: tuple[str, ...], header: tuple[str, ...]) -> list[tuple[int, ...]]:
    """For each column, the places in `header` whose names are spelt most like it."""

    def loosely(name: str) -> str:
        return _PUNCTUATION.sub("", name.casefold()) or name

    def found(name: str) -> tuple[int, ...]:
        for form in (str.strip, loosely):
            if places := [at for at, other in enumerate(header) if form(other) == form(name)]:
                return tuple(places)
        return ()

    return list(map(found, columns))


class _Raw(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source = source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
