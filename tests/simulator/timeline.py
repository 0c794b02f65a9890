"""Simulated time: a queue of events that run in order, as fast as they can."""

import heapq
from datetime import UTC, datetime, timedelta
from itertools import count

OPENING = datetime(2026, 5, 4, 9, 30, tzinfo=UTC)


class Timeline:
    """`now` counts the seconds since OPENING, and moves only in `advance`."""

    def __init__(self):
        self.now = 0.0
        self._events, self._order = [], count()

    def time(self, offset=0):
        """The date and time, `offset` seconds from now."""
        return OPENING + timedelta(seconds=self.now + offset)

    def at(self, moment, action, *args):
        """Call `action(*args)` at `moment`. Events of one moment run in the order given."""
        heapq.heappush(self._events, (max(moment, self.now), next(self._order), action, args))

    def after(self, seconds, action, *args):
        self.at(self.now + seconds, action, *args)

    def start(self, process):
        """Run a generator that yields the seconds for which it sleeps. Closing it stops it."""
        self.after(0, self._resume, process)
        return process

    def _resume(self, process):
        seconds = next(process, None)
        if seconds is not None:
            self.after(seconds, self._resume, process)

    def advance(self, seconds=0):
        """Run all that is due within `seconds`."""
        end = self.now + seconds
        while self._events and self._events[0][0] <= end:
            self.now, _, action, args = heapq.heappop(self._events)
            action(*args)
        self.now = max(self.now, end)
