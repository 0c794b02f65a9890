"""Where the rebuilt agent's records go, and its state as they leave it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tracestore.log.rows import Row, row_of
from tracestore.reading.import_notes import NOTES, ImportNotes
from tracestore.replay.errors import InvalidRecord, TracestoreError, located
from tracestore.replay.records.models import Record
from tracestore.replay.records.parsing import DECODED, parse_record
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import EXACT, held
from tracestore.replay.values.codec import Json
from tracestore.replay.values.patches import Draft, Operation
from tracestore.replay.values.pointers import MISSING, value_at
from tracestore.replay.values.times import from_micros

Notes = dict[str, list[str]]
"""What a record's writer could not tell: the names that each kind of doubt is about."""


class Records:
    """Times are in microseconds, and never go back."""

    def __init__(self, agent: str, take: Callable[[Row], object]) -> None:
        self.version = self.now = 0
        self.notes = ImportNotes()
        self._agent, self._take = agent, take
        self._state = Draft({})

    def write(
        self,
        kind: str,
        id: str,
        at: int,
        *,
        meta: Mapping[str, Json] | None = None,
        notes: Notes | None = None,
        **fields: Any,
    ) -> Record:
        self.now = max(self.now, at)
        fields |= {"kind": kind, "agent": self._agent, "id": id, "at": from_micros(self.now)}
        if meta or notes:
            doubts = {code: names for code, names in (notes or {}).items() if names}
            fields["meta"] = {**(meta or {}), **({NOTES: doubts} if doubts else {})} or None
        try:
            row = row_of(record := parse_record(fields, DECODED))
        except InvalidRecord as error:
            raise located(error, f"Rebuilding {(meta or {}).get('source', id)}") from None
        self._take(row)
        self.notes.see(record, row.body)
        return record

    def open(self, at: int, state: Json) -> None:
        self.version, self._state = 1, Draft(state)
        self.write("state", "s1", at, version=1, snapshot=state)

    def value(self, pointer: str) -> Json:
        return value_at(self._state.document, pointer)

    def add(self, at: int, effects: Iterable[tuple[str, Json]], outcome_ids: list[str]) -> None:
        """The version that books these fills."""
        values: dict[str, Json] = {}
        for pointer, size in effects:
            value = values[pointer] if pointer in values else self.value(pointer)
            if (number := held(value)) is None:
                raise TracestoreError(
                    f"A fill moves {pointer}, where the state holds {shown(value)} and no amount. "
                    "Point `effects` under [fills] at the quantity itself."
                )
            total = EXACT.add(number, size)
            values[pointer] = int(total) if total == total.to_integral_value() else total
        self.set(at, values, "from the fills", outcome_ids)

    def set(
        self, at: int, values: Mapping[str, Json], how: str, outcome_ids: list[str] | None = None
    ) -> None:
        """The version in which each pointer has its value. `how` says how that was inferred."""
        patch = []
        for pointer, value in values.items():
            patch.append(self._operation(pointer, value))
            self._state.apply(patch[-1:])
        self.version += 1
        change: dict[str, Any] = {
            "version": self.version,
            "patch": patch,
            "outcome_ids": outcome_ids,
        }
        self.write("state", f"s{self.version}", at, meta={"inferred": how}, **change)

    def _operation(self, pointer: str, value: Json) -> Operation:
        """It also makes the objects above `pointer` that the state lacks."""
        parent, _, name = pointer.rpartition("/")
        above = self.value(parent)
        if above is MISSING or above is None:
            return self._operation(parent, {name.replace("~1", "/").replace("~0", "~"): value})
        if type(above) is dict:
            return {"op": "add", "path": pointer, "value": value}
        if self.value(pointer) is MISSING:
            raise TracestoreError(
                f"The desk names {pointer}, but the state holds {shown(above)} at {parent}. Make "
                "that an object, with a member for each name."
            )
        return {"op": "replace", "path": pointer, "value": value}
