"""Signs that the desk's [fills] would misread an export, though each of its cells can be read."""

from collections.abc import Mapping

from tracestore.importers.fills.tables import TableRow
from tracestore.replay.desk.model import FillColumns, sign_of
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json

_LEVELS = ("DataDiscriminator", "LevelOfDetail")
"""Interactive Brokers can list one trade as an order, as its executions and as the lots closed."""
_SIDES = ("side", "action", "buy/sell", "b/s")


class Misreadings:
    """Of one file."""

    def __init__(self, columns: FillColumns) -> None:
        self._effects = columns.effects
        self._checks_levels = not columns.only
        self._level: Json = None
        self._is_signed = False
        self.unsigned_sale: tuple[TableRow, str] | None = None
        """The first sale and its fault, while neither a side nor a sign tells sales from buys."""

    def of(self, row: TableRow, values: Mapping[str, Json]) -> str | None:
        """What is wrong with the fill in `row`, whose columns have been read into `values`."""
        side = self._effects.side
        negative = [size.filled(values) * size.factor < 0 for _, size in self._effects.legs]
        if side is None:
            self._note_sale(row, any(negative))
        elif all(negative) and sign_of(values[side]) == 1:
            return (
                f"`{side}` is {shown(values[side])} and the amount is negative, so this may undo "
                "a buy. If the amounts carry their own signs, take `side` out of [fills]."
            )
        for name, level in row.under(_LEVELS) if self._checks_levels else ():
            self._level = self._level or level
            if level and level != self._level:
                return (
                    f"`{name}` is {shown(level)} here and {shown(self._level)} in another row, so "
                    f'a trade may be listed twice. Choose one with only = {{ {name} = "..." }} '
                    "under [fills] in the desk."
                )
        return None

    def _note_sale(self, row: TableRow, is_negative: bool) -> None:
        if is_negative:
            self._is_signed, self.unsigned_sale = True, None
        elif not self._is_signed and self.unsigned_sale is None:
            for name, side in row.under(_SIDES):
                if sign_of(side) == -1 and name not in self._effects.names:
                    fault = f"`{name}` is {shown(side)}, but no amount in the file is negative."
                    self.unsigned_sale = row, f'{fault} Add side = "{name}" under [fills].'
