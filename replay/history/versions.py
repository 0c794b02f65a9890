"""The state at a version, rebuilt from snapshots and patches."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Iterable

from tracestore.replay.errors import CannotRebuild
from tracestore.replay.history.facts import StateFact
from tracestore.replay.history.mandate import Limits, stated_limits
from tracestore.replay.history.surveys import Surveys
from tracestore.replay.records.models import Record, State
from tracestore.replay.values.codec import Json, loads
from tracestore.replay.values.lineages import Lineages
from tracestore.replay.values.patches import Draft, Operation, PatchFailed
from tracestore.replay.values.pointers import MISSING

_RECENT = 32
_CHECKPOINT_STEPS = 64
_MEMBERS_PER_STEP = 16


def base_of(version: int, base_version: int | None) -> int:
    """The version that a patch applies to."""
    return version - 1 if base_version is None else base_version


def missing_base(version: int, base: int) -> CannotRebuild:
    return CannotRebuild(f"version {version} is a patch to version {base}, which is not in the log")


def advance(draft: Draft, version: int, patch: Iterable[Operation]) -> None:
    """Take `draft` from its base to `version`. Raises CannotRebuild, naming that version."""
    try:
        draft.apply(patch)
    except PatchFailed as error:
        raise CannotRebuild(f"the patch of version {version} does not apply: {error}") from None
    if type(draft.document) is not dict:
        raise CannotRebuild(f"the patch of version {version} gives a state that is no object")


class States:
    """One agent's state versions. A few recent ones and sparse checkpoints are held, no more."""

    def __init__(self, load: Callable[[str], Record]) -> None:
        self.facts: dict[int, StateFact] = {}
        self.surveys = Surveys()
        self._load = load
        self._ascending: list[int] = []
        self._recent: OrderedDict[int, Json] = OrderedDict()
        self._last_version: int | None = None
        self._last: Json = None
        self._checkpoints: dict[int, Json] = {}
        self._faults: dict[int, str] = {}
        self._mandate: Json = None
        self._limits = Limits(MISSING)
        self._widest = 0
        self._lineages = Lineages()

    def add(self, fact: StateFact, state: Json = None) -> None:
        """`state` is the whole of it, for a version whose base is not among these."""
        self.facts[fact.version] = fact
        if state is not None:
            self._checkpoints[fact.version] = state
        self._faults.clear()

    def get(self, version: int | None) -> Json:
        """The state at `version`, or None if it cannot be rebuilt. It is shared: only read it."""
        if version == self._last_version:
            return self._last
        if version is None:
            return None
        if (state := self._recent.get(version)) is not None:
            self._recent.move_to_end(version)
        else:
            fact = None if version in self._faults else self.facts.get(version)
            if fact is None or (state := self._rebuild(fact)) is None:
                return None
            self._recent[version] = state
            if len(self._recent) > _RECENT:
                self._recent.popitem(last=False)
        self._last_version, self._last = version, state
        return state

    def fault(self, version: int) -> str | None:
        """Why `version` cannot be rebuilt, naming the version at fault; None if it can."""
        if self.get(version) is not None:
            return None
        return self._faults.get(version, f"version {version} is not in the log")

    def predecessor(self, version: int) -> int | None:
        """The next lower version in the log."""
        if version - 1 in self.facts:
            return version - 1
        index = bisect_left(self.versions(), version)
        return self._ascending[index - 1] if index else None

    def versions(self) -> list[int]:
        """Every version in the log, lowest first."""
        if len(self._ascending) != len(self.facts):
            self._ascending = sorted(self.facts)
        return self._ascending

    def limits(self, state: Json) -> Limits:
        """The limits of `state`, read once for all the versions that share them."""
        mandate = state.get("mandate") if type(state) is dict else None
        if mandate is not self._mandate:
            self._mandate, stated = mandate, stated_limits(state)
            if stated is not self._limits.stated:
                self._limits = Limits(stated)
        return self._limits

    def _rebuild(self, fact: StateFact) -> Json:
        chain: list[StateFact] = []
        try:
            while (start := self._at_hand(fact)) is None:
                chain.append(fact)
                fact = self._base(fact)
            draft, steps = Draft(start, self._lineages), fact.steps
            while chain:
                fact = chain[-1]
                patch = loads(fact.patch) if fact.patch else self._record(fact).patch or ()
                advance(draft, fact.version, patch)
                steps += 1
                if steps >= _CHECKPOINT_STEPS and steps >= self._stride(draft):
                    self._checkpoints[fact.version], steps = draft.share(), 0
                chain.pop().steps = steps
        except CannotRebuild as error:
            self._faults.update((broken.version, str(error)) for broken in chain)
            return None
        return draft.document

    def _stride(self, draft: Draft) -> int:
        """A checkpoint keeps its own copy of what patches write to. If that is wide, keep fewer."""
        self._widest = max(self._widest, draft.copied_members())
        return self._widest // _MEMBERS_PER_STEP

    def _at_hand(self, fact: StateFact) -> Json:
        if fact.version in self._recent:
            return self._recent[fact.version]
        if fact.base is None and fact.version not in self._checkpoints:
            return self._record(fact).snapshot
        return self._checkpoints.get(fact.version)

    def _base(self, fact: StateFact) -> StateFact:
        assert fact.base is not None
        if fact.base in self._faults:
            raise CannotRebuild(self._faults[fact.base])
        if fact.base not in self.facts:
            raise missing_base(fact.version, fact.base)
        return self.facts[fact.base]

    def _record(self, fact: StateFact) -> State:
        record = self._load(fact.id)
        assert record.kind == "state"
        return record
