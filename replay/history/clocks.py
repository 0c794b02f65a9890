"""The time at an agent's records, where its clock may have stepped back or been made up."""

from bisect import bisect_right
from datetime import datetime, timedelta

from tracestore.replay.history.facts import Fact


class Clocks:
    """The part of a history that keeps time."""

    def __init__(self) -> None:
        self.inferred: set[str] = set()
        """The records whose times an importer made up."""
        self._clocks: dict[str, datetime] = {}
        self._times: list[datetime] = []
        self._highest: list[int] = []

    def clock(self, fact: Fact, since: Fact | None = None) -> datetime:
        """What the writer's clock said at `fact`. It differs from `at` after a step back.

        A step back after `since` is left out, as it must give no longer life to what was stated
        then. That takes one run, since only within a run does `at` measure the time that passed.
        """
        shown = self._clocks.get(fact.id)
        if shown is None:
            return fact.at
        if since is None or since.settings is not fact.settings:
            return shown
        return max(shown, self.clock(since) + (fact.at - since.at))

    def elapsed(self, start: Fact, end: Fact) -> timedelta | None:
        """The time between two records. None if either time was made up, or they run backwards."""
        if start.id in self.inferred or end.id in self.inferred:
            return None
        span = self.clock(end, start) - self.clock(start)
        return span if span.days >= 0 else None

    def version_at(self, time: datetime) -> int | None:
        """The version that was current at `time` by the writer's clock, if there was one."""
        index = bisect_right(self._times, time)
        return self._highest[index - 1] if index else None

    def _note_time(self, time: datetime, version: int) -> None:
        """A time that the clock has shown twice is taken to be the later of the two."""
        if self._times and time < self._times[-1]:
            keep = bisect_right(self._times, time)
            del self._times[keep:], self._highest[keep:]
        self._times.append(time)
        self._highest.append(version)
