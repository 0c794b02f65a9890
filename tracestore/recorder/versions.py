"""One version of an agent's state, and how the books stand at it."""

import weakref
from dataclasses import dataclass
from typing import Any

from tracestore.recorder.past_states import PastState
from tracestore.replay.history.mandate import mandate_version
from tracestore.replay.records.decimal_marks import NO_MARK, Mark
from tracestore.replay.records.fields import MAX_INTEGER
from tracestore.replay.values.codec import Json


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Version:
    """One state. Versions share what did not change, so nothing here is changed in place."""

    number: int | None
    """None before the first state."""
    state: Json
    """As the log has it: exact and redacted. None where there is none to be had."""
    given: Any
    """As the agent gave it, with its floats and its secrets."""
    past: PastState | None = None
    """What to hold in its place for any length of time. None before the first state."""
    mark: Mark = NO_MARK
    """Where `given` holds Decimals."""

    def __post_init__(self) -> None:
        if self.past is not None:
            self.past.live = weakref.ref(self)

    @property
    def mandate(self) -> int | None:
        version = mandate_version(self.state)
        return version if version is not None and abs(version) <= MAX_INTEGER else None


NO_STATE = Version(None, None, {})


@dataclass(slots=True)
class Standing:
    """The current version, with what it takes to write the next. It is never changed in place."""

    version: Version
    exact: Json
    """The state before redaction."""
    patches_left: int = 0
    """How many more versions may be patches."""
    size: int = 0
    """The bytes of the last snapshot."""
    missing: bool = False
    """Whether this version's record was lost."""
