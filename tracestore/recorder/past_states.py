"""Earlier versions of the state, held as patches so that a request costs no copy of the state."""

import weakref
from bisect import bisect_right
from collections import deque
from datetime import datetime
from operator import attrgetter
from typing import Protocol, Self

from tracestore.replay.values.codec import Json, loads
from tracestore.replay.values.patches import Draft

_MOST_RECENT, _MOST_RECENT_WEIGHT = 2000, 4 * 2**20
_STEP_WEIGHT, _LEAST_CHAIN_WEIGHT = 200, 20_000


class _Holder(Protocol):
    @property
    def state(self) -> Json: ...


class PastState:
    """One recorded version: a whole state, or else a patch to the version before.

    `at` is what the clock showed when it was made. A chain of patches ends once it weighs as much
    as the state. That bounds both the work of a rebuild and what holding one version keeps alive.
    """

    __slots__ = ("at", "chain", "live", "number", "parent", "patch", "weight", "whole")

    def __init__(self, number: int, at: datetime, whole: Json, weight: int = 0) -> None:
        self.number, self.at, self.whole = number, at, whole
        self.weight = weight
        """Of all the patches up to this one, over every chain."""
        self.parent: PastState | None = None
        self.patch = b""
        self.live: weakref.ref[_Holder] | None = None
        """Something that has the whole state, and so saves a rebuild for as long as it lives."""
        self.chain = _Chain(weight)

    def after(self, number: int, at: datetime, whole: Json, patch: bytes | None, size: int) -> Self:
        """The next version. `size` is about how many bytes the state has."""
        weight = self.weight + _STEP_WEIGHT + (size if patch is None else len(patch)) // 8
        later = type(self)(number, at, whole, weight)
        if patch is not None and weight - self.chain.start < max(size, _LEAST_CHAIN_WEIGHT):
            later.parent, later.whole, later.chain = self, None, self.chain
            later.patch = bytes(memoryview(patch))  # The encoder leaves room to spare.
        return later

    @property
    def can_be_had(self) -> bool:
        return self.parent is not None or self.whole is not None

    def state(self) -> Json:
        """The state, or None if it cannot be had. It is shared, so only read it."""
        patches, version, (built, state) = [], self, self.chain.built
        while version.number != built:
            holder = version.live and version.live()
            if holder or version.parent is None:
                state = holder.state if holder else version.whole
                break
            patches.append(version.patch)
            version = version.parent
        if patches:
            draft = Draft(state)
            for patch in reversed(patches):
                draft.apply(loads(patch))
            state = draft.document
            self.chain.built = self.number, state
        return state


class _Chain:
    __slots__ = ("built", "start")

    def __init__(self, start: int) -> None:
        self.start = start
        self.built: tuple[int | None, Json] = None, None
        """The version that was last rebuilt, from which the next few cost little."""


class RecentStates:
    """The latest versions, for an answer that names an earlier version or time."""

    def __init__(self, last: PastState | None) -> None:
        self._versions = deque([last] if last else [], _MOST_RECENT)
        self._first = None if last else -1
        """The agent's first version if this run made it, and -1 until then."""

    def add(self, version: PastState) -> None:
        versions = self._versions
        if self._first == -1:
            self._first = version.number
        if not versions or versions[-1].number < version.number:
            versions.append(version)
        while version.weight - versions[0].weight > _MOST_RECENT_WEIGHT:
            versions.popleft()

    def numbered(self, number: int) -> tuple[bool, PastState | None]:
        """Whether it is known here what version has this number, and that version if any has."""
        if place := bisect_right(self._versions, number, key=attrgetter("number")):
            found = self._versions[place - 1]
            return True, found if found.number == number else None
        return self._has_all(), None

    def current_at(self, at: datetime) -> tuple[bool, PastState | None]:
        """As `numbered`, for the version that was current at a time."""
        found = next((one for one in reversed(self._versions.copy()) if one.at <= at), None)
        return found is not None or self._has_all(), found

    def _has_all(self) -> bool:
        return not self._versions or self._versions[0].number == self._first
