"""The agent's current state, and the records that take it from version to version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any

from tracestore.recorder.journal import Journal
from tracestore.recorder.marking import remarked
from tracestore.recorder.numbers import RestoredDecimal
from tracestore.recorder.past_states import PastState, RecentStates
from tracestore.recorder.steps import Step, Steps
from tracestore.recorder.values import plain, stored
from tracestore.recorder.versions import Standing, Version
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.decimal_marks import Mark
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


class CurrentState:
    """Hold the journal's lock around every call. `current` may be read without it."""

    def __init__(self, journal: Journal, steps: Steps) -> None:
        self._journal, self._steps = journal, steps
        self.recent = RecentStates(self.current.past)

    @property
    def current(self) -> Version:
        return self._steps.standing().version

    def replace(self, state: Any) -> Step:
        given = plain(state)
        if type(given) is not dict or given.keys() == {"$repr"}:
            raise TracestoreError(
                f"A state is a dict, a dataclass or a pydantic model, not {type(state).__name__}."
            )
        whole = stored(given)

        def prepare(now: Standing) -> Step:
            patch = patch_of(diff(now.exact, whole))
            return self._advance(now, given, apply_patch(now.exact, patch), patch, [("", given)])

        return self._steps.take(prepare)

    def set(self, pointer: str, value: Any) -> Step:
        if not isinstance(pointer, str):
            raise TracestoreError(
                f'Name the value by a pointer, like "/market/X", not {pointer!r}.'
            )
        if pointer == "":
            return self.replace(value)
        given = plain(value)
        return self._steps.take(partial(self._put, [(pointer, given, stored(given))], ()))

    def booking(self, now: Standing, fills: Sequence[Outcome], effects: Mapping[str, Any]) -> Step:
        """The step that writes `fills` together with the version that adds their `effects`."""
        sums = []
        for pointer, added in effects.items():
            value = value_at(now.exact, pointer)
            held = ZERO if value is MISSING else amount(value)
            if held is None:
                raise TracestoreError(
                    f"A fill cannot add to {pointer}: that is {shown(value)}, which is no amount."
                )
            total = EXACT.add(held, Decimal(exact(added)))
            was = value_at(now.version.given, pointer)
            sums.append((pointer, *_like(total, added if was is MISSING else was, added)))
        return self._put(sums, fills, now)

    def unchanged(self, now: Standing, id: str | None = None, **fields: Any) -> Step:
        """The step that writes the state as it is, as a new version that carries `fields`."""
        old = now.version
        return self._store(now, old.state, old.given, old.mark, now.exact, [], (), id, fields)

    def adopt(self, record: State, state: Json, given: Any) -> None:
        """Take over a recorded version as it is. `state` is what it comes to, or None."""
        past = PastState(record.version, record.at, state)
        version = Version(past.number, state, given, past, Mark.read(record.meta))
        new, note = Standing(version, state), self.recent.add
        self._steps.take(lambda now: Step([record], new, new, then=partial(note, past)))

    def mend(self, at: datetime | None = None, *, essential: bool = False) -> None:
        """After a loss the next state is whole. So is the current one, if that was lost."""
        self._journal.notice_discards()
        if self._journal.lost or self._steps.standing().missing:
            self._steps.take(partial(self._mending, at, essential))

    def repeat(self) -> bool:
        """Write the current state again, as a new version. False if there is none."""
        if self.current.state is None:
            return False
        self._steps.take(lambda now: self.unchanged(replace(now, patches_left=0)))
        return True

    def _mending(self, at: datetime | None, essential: bool, now: Standing) -> Step:
        version, free = now.version, self._journal.free_version
        whole_next = replace(now, patches_left=0)
        if version.number is None or version.state is None:
            return Step((), whole_next)
        if version.number >= free and not now.missing:
            return Step((), whole_next)
        number = max(version.number, free)
        record = self._record(number, at, snapshot=version.state, meta=version.mark.added_to(None))
        past = _after(now, number, record.clock_at or record.at, version.state, None, now.size)
        version = replace(version, number=number, past=past)
        mended = replace(whole_next, version=version, missing=False)
        return Step([record], mended, essential=essential, then=partial(self.recent.add, past))

    def _put(
        self, values: Sequence[tuple[str, Any, Json]], fills: Sequence[Outcome], now: Standing
    ) -> Step:
        if now.exact is None and now.version.number is not None:
            raise TracestoreError(
                f"The log cannot rebuild the last state of agent {self._journal.agent}, version "
                f"{now.version.number}. Give the whole state to `state()` first."
            )
        given, new, patch = now.version.given, now.exact or {}, []
        changed = []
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
            changed.append((path, as_given))
        return self._advance(now, given, new, patch, changed, fills)

    def _advance(
        self,
        now: Standing,
        given: Any,
        new: Json,
        patch: list[Operation],
        changed: Sequence[tuple[str, Any]],
        fills: Sequence[Outcome] = (),
    ) -> Step:
        old, state = now.version.state, new
        if self._journal.redact and (patch or old is None):
            # The hook sees whole states: in a patch, a secret would not stand under its key.
            safe = self._journal.redacted(self._record(self._next(now), None, snapshot=new))
            state = safe and safe.snapshot
            if state is not None and old is not None:
                patch = patch_of(diff(old, state))
                state = apply_patch(old, patch)
        elif self._journal.redact:
            state = old
        mark = remarked(now.version.mark, state, given, changed)
        if patch or fills or old is None or state is None:
            return self._store(now, state, given, mark, new, patch, fills)
        version = replace(now.version, given=given, mark=mark)
        return Step((), replace(now, version=version, exact=new))

    def _store(
        self,
        now: Standing,
        state: Json,
        given: Any,
        mark: Mark,
        exact: Json,
        patch: list[Operation],
        fills: Sequence[Outcome],
        id: str | None = None,
        fields: Mapping[str, Any] | None = None,
    ) -> Step:
        """The step that makes `state` the next version."""
        journal, number, at = self._journal, self._next(now), self._journal.now()
        after_loss = bool(journal.lost or now.missing)
        fields = {"outcome_ids": [fill.id for fill in fills]} if fills else fields or {}
        if mark:
            fields = {**fields, "meta": mark.added_to(fields.get("meta"))}
        record, patches_left, size = None, now.patches_left - 1, now.size
        follows = state is not None and now.version.state is not None
        if state is None:
            patches_left = 0
        elif now.patches_left > 0 and follows and not after_loss:
            record = self._record(number, at, id, patch=patch, **fields)
        else:
            record = self._record(number, at, id, snapshot=state, **fields)
            size = size if after_loss else len(encode(state))
            patches_left = max(SNAPSHOT_EVERY - 1, 0 if after_loss else size // _PATCH_BYTES)
        at = (record and record.clock_at) or at
        past = _after(now, number, at, state, encode(patch) if follows else None, size)
        version = Version(number, state, given, past, mark)
        return Step(
            [*map(journal.redacted, fills), record],
            Standing(version, exact, patches_left, size),
            Standing(version, exact, 0, size, missing=True),
            then=partial(self.recent.add, past),
        )

    def _next(self, now: Standing) -> int:
        number = now.version.number
        return max(1 if number is None else number + 1, self._journal.free_version)

    def _record(
        self, number: int, at: datetime | None, id: str | None = None, **fields: Any
    ) -> State:
        id = id or f"{self._journal.prefix}s{number}"
        return self._journal.make(State, id, at, version=number, **fields)


def _after(
    now: Standing, number: int, at: datetime, state: Json, patch: bytes | None, size: int
) -> PastState:
    if (last := now.version.past) is None:
        return PastState(number, at, state)
    return last.after(number, at, state, patch, size)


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
    return type(like)(total) if isinstance(like, float | RestoredDecimal) else total, total
