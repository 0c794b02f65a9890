"""What an adapter holds: a recorder's core, its desk, and its memory of calls."""

from tracestore.adapters.faults import Guard
from tracestore.adapters.memory import CallMemory
from tracestore.recorder.recorder import Recorder, core_of
from tracestore.replay.errors import TracestoreError


class Watch:
    def __init__(self, rec: Recorder, mark_stale: bool) -> None:
        if not isinstance(rec, Recorder):
            raise TracestoreError(f"An adapter takes a Recorder, not a {type(rec).__name__}.")
        self.core = core = core_of(rec)
        if core.desk is None:
            raise TracestoreError(
                'An adapter needs to know the tools. Open the Recorder with desk="desk.toml". To '
                "record some calls first, pass desk={}, and then run `tracestore desk draft`."
            )
        self.desk, self.marks_stale = core.desk, mark_stale and core.enforce
        with core.journal.lock:
            core.adapters = core.adapters or CallMemory()
        self.memory: CallMemory = core.adapters

    def __deepcopy__(self, memo: object) -> "Watch":
        """A framework that copies an agent's settings must not copy its recorder."""
        return self

    def guard(self, purpose: str) -> Guard:
        return Guard(self.core, purpose)
