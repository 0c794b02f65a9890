"""The agent's current state, and the records that take it from version to version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from tracestore.recorder.journal import Journal
from tracestore.recorder.values import plain, stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.mandate import mandate_version
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.records.models import Outcome, State
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json, encode, exact
from tracestore.replay.values.comparison import diff
from tracestore.replay.values.patches import Operation, PatchFailed, apply_patch, patch_of
from tracestore.replay.values.pointers import MISSING, child, member, tokens, value_at

SNAPSHOT_EVERY = 100
_PATCH_BYTES = 200
"""A large state gets fewer snapshots, so that they take about as much room as its patches."""


@dataclass(frozen=True, slots=True)
class Version:
    """One state. Versions share what did not change, so nothing here is changed in place."""

    number: int | None
    """None before the first state."""
    state: Json
    """As the log has it: exact and redacted. None where there is none to be had."""
    given: Any
    """As the agent gave it, with its floats and its secrets."""

    @property
    def mandate(self) -> int | None:
        version = mandate_version(self.state)
        return version if version is not None and abs(version) <= MAX_INTEGER else None


class CurrentState:
    """Hold the journal's lock around every call."""

    def __init__(self, journal: Journal, current: Version) -> None:
        self._journal, self.current = journal, current
        self._exact = current.state
        """The current state before redaction."""
        self._patches_left = 0
        self._missing = False
        """Whether the current version's record was lost."""

    def replace(self, state: Any) -> None:
        given = plain(state)
        if type(given) is not dict or given.keys() == {"$repr"}:
            raise TracestoreError(
                f"A state is a dict, a dataclass or a pydantic model, not {type(state).__name__}."
            )
        patch = patch_of(diff(self._exact, stored(given)))
        self._advance(given, apply_patch(self._exact, patch), patch)

    def set(self, pointer: str, value: Any) -> None:
        if not isinstance(pointer, str):
            raise TracestoreError(
                f'Name the value by a pointer, like "/market/X", not {pointer!r}.'
            )
        if pointer == "":
            self.replace(value)
        else:
            given = plain(value)
            self._put([(pointer, given, stored(given))])

    def book(self, fill: Outcome, effects: Mapping[str, Any]) -> None:
        """Write `fill` together with the version that adds its `effects`."""
        sums = []
        for pointer, added in effects.items():
            value = value_at(self._exact, pointer)
            held = ZERO if value is MISSING else amount(value)
            if held is None:
                raise TracestoreError(
                    f"A fill cannot add to {pointer}: that is {shown(value)}, which is no amount."
                )
            total = EXACT.add(held, Decimal(exact(added)))
            was = value_at(self.current.given, pointer)
            sums.append((pointer, *_like(total, added if was is MISSING else was, added)))
        self._put(sums, fill)

    def adopt(self, record: State, state: Json) -> None:
        """Take over a recorded version as it is. `state` is what it comes to, or None."""
        self._journal.write([record])
        self.current = Version(record.version, state, {} if state is None else state)
        self._exact, self._patches_left = state, 0

    def mend(self, at: datetime) -> None:
        """After a loss the next state is whole. So is the current one, if that was lost."""
        self._patches_left = 0
        number = self.current.number
        if number is None or self.current.state is None:
            return
        if number < self._journal.free_version:
            number, self._missing = self._journal.free_version, True
            self.current = Version(number, self.current.state, self.current.given)
        if self._missing:
            record = self._record(number, at, snapshot=self.current.state)
            self._missing = not self._journal.retry(record)

    def repeat(self) -> bool:
        """Write the current state again, as a new version. False if there is none."""
        if self.current.state is not None:
            self._patches_left = 0
            self._store(self.current.given, self.current.state, [], None)
        return self.current.state is not None

    def _put(self, values: Sequence[tuple[str, Any, Json]], fill: Outcome | None = None) -> None:
        if self._exact is None and self.current.number is not None:
            raise TracestoreError(
                f"The log cannot rebuild the last state of agent {self._journal.agent}, version "
                f"{self.current.number}. Give the whole state to `state()` first."
            )
        given, new, patch = self.current.given, self._exact or {}, []
        for pointer, as_given, value in values:
            try:
                path, op, value, as_given = _placed(new, pointer, value, as_given)
                operations = patch_of(diff(value_at(new, path), value, path))
                new = apply_patch(new, operations)
                given = apply_patch(given, [{"op": op, "path": path, "value": as_given}])
            except ValueError as error:
                raise TracestoreError(f"{pointer!r} {error}.") from None
            except PatchFailed as error:
                raise TracestoreError(f"Cannot set {pointer}: {error}.") from None
            patch += operations
        self._advance(given, new, patch, fill)

    def _advance(
        self, given: Any, new: Json, patch: list[Operation], fill: Outcome | None = None
    ) -> None:
        old, state = self.current.state, new
        self._exact = new
        if self._journal.redact and (patch or old is None):
            # The hook sees whole states: in a patch, a secret would not stand under its key.
            safe = self._journal.redacted(self._record(self._next(), None, snapshot=new))
            state = safe and safe.snapshot
            if state is not None and old is not None:
                patch = patch_of(diff(old, state))
                state = apply_patch(old, patch)
        elif self._journal.redact:
            state = old
        if patch or fill or old is None:
            self._store(given, state, patch, fill)
        else:
            self.current = Version(self.current.number, old, given)

    def _store(self, given: Any, state: Json, patch: list[Operation], fill: Outcome | None) -> None:
        journal = self._journal
        journal.notice_discards()
        number, record = self._next(), None
        after_loss = bool(journal.lost or self._missing)
        if state is not None:
            booked = [fill.id] if fill else None
            if self._patches_left and not after_loss:
                record = self._record(number, None, patch=patch, outcome_ids=booked)
                self._patches_left -= 1
            else:
                record = self._record(number, None, snapshot=state, outcome_ids=booked)
                spacing = 0 if after_loss else len(encode(state)) // _PATCH_BYTES
                self._patches_left = max(SNAPSHOT_EVERY - 1, spacing)
        self.current = Version(number, state, given)
        self._missing = journal.put([journal.redacted(fill), record] if fill else [record]) is None

    def _next(self) -> int:
        number = self.current.number
        return max(1 if number is None else number + 1, self._journal.free_version)

    def _record(self, number: int, at: datetime | None, **fields: Any) -> State:
        return self._journal.make(
            State, f"{self._journal.prefix}s{number}", at, version=number, **fields
        )


def _placed(state: Json, pointer: str, value: Json, given: Any) -> tuple[str, str, Json, Any]:
    """The path, operation and values that put a value at `pointer`, making the objects above."""
    steps, path = tokens(pointer), ""
    for depth, step in enumerate(steps, 1):
        state, path = member(state, step), child(path, step)
        if state is MISSING:
            for name in reversed(steps[depth:]):
                value, given = {name: value}, {name: given}
            return path, "add", value, given
    return pointer, "replace", value, given


def _like(total: Decimal, was: Any, added: Any) -> tuple[Any, Json]:
    """A sum as the agent sees it and as it is stored, in the type that the agent used there."""
    if isinstance(was, str):
        return f"{total:f}", f"{total:f}"
    if type(was) is int and total == int(total):
        return int(total), int(total)
    like = added if type(was) is int else was
    return type(like)(total) if isinstance(like, float) else total, total
