"""Numbers as spreadsheets write them: with decimal commas, thousands marks, signs and symbols."""

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias
from unicodedata import normalize

from tracestore.importers.fills.conventions import Convention, Unsettled
from tracestore.replay.values.codec import Json

Mark: TypeAlias = Literal["point", "comma"]
MARKS: tuple[Mark, Mark] = ("point", "comma")

_DECORATED = re.compile(
    r"(\()?([-+]?)\s*[$€£¥₹]?\s*([-+]?)([0-9.,][0-9.,'\u2019\s]*?)([eE][-+]?[0-9]+)?"
    r"\s*[$€£¥₹]?(-?)(?(1)\))"
).fullmatch
_GROUPED = r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[%s'\u2019\s][0-9]{2,3})*[%s'\u2019\s][0-9]{3})"
_SPELLINGS = {
    "point": re.compile(_GROUPED % (",", ",") + r"(?:\.[0-9]*)?").fullmatch,
    "comma": re.compile(_GROUPED % (".", ".") + r"(?:,[0-9]*)?").fullmatch,
}
_DIGITS_AND = {"point": re.compile(r"[^0-9.]").sub, "comma": re.compile(r"[^0-9,]").sub}
_LONGEST = 200


class Numbers:
    """The numbers of one file."""

    def __init__(self, stated: Mark | None) -> None:
        self.mark = Convention(stated)
        self._hints: set[Mark] = set()
        self._usual: Mark | None = None

    def read(self, cell: Json) -> Json:
        """`cell` as an amount. Raises ValueError, with a message that reads on from the cell."""
        if type(cell) is not str or (cell.isascii() and cell.isdigit()):
            return cell
        readings = _readings(cell)
        if not readings:
            raise ValueError("is no number")
        if len(readings) == 1:
            [(mark, number)] = readings.items()
            self.mark.prove(mark, cell)
            return number
        if readings["point"] == readings["comma"]:
            return readings["point"]
        if way := self.mark.way or (self._usual if "." in cell else None):
            return readings[way]
        raise Unsettled(" or ".join(readings.values()), "decimal", MARKS)

    def look_at(self, cells: Iterable[Json]) -> None:
        """Take hints from a whole row, as its price may show what its quantity leaves open."""
        for cell in cells:
            if type(cell) is str and len(readings := _readings(cell.strip())) == 1:
                self._hints.update(readings)

    def settle(self, separator: str) -> None:
        """No more cells will come. A program that parts cells by commas writes 1.234 for 1.234."""
        if self.mark.way is None and len(self._hints) == 1:
            [self.mark.way] = self._hints
        elif separator == "," and "comma" not in self._hints:
            self._usual = "point"


def _readings(text: str) -> dict[Mark, str]:
    """The plain number that `text` is under each decimal mark which fits it."""
    plain = normalize("NFKC", text[:_LONGEST]).replace("\u2212", "-")
    match = _DECORATED(plain) if len(text) < _LONGEST else None
    if match is None or not any(map(str.isdigit, match[4])):
        return {}
    signs = "".join(match.groups("")[:3]) + match[6]
    if len(signs) > 1:
        return {}
    sign, digits, power = "" if signs in "+" else "-", match[4], match[5] or ""
    return {
        mark: sign + _DIGITS_AND[mark]("", digits).replace(",", ".") + power
        for mark in MARKS
        if _SPELLINGS[mark](digits)
    }
