"""The recorder's time, which never goes back, and the system's, which may."""

import time
from datetime import datetime, timedelta

from tracestore.replay.values.times import from_micros

_COARSEST_NS = 50_000_000
"""A system's clock may seem to lag by this much only because it moves in steps."""


class Clock:
    """The system's time, held to `not_before` (microseconds since 1970) and to its own past.

    While it is ahead of the system it runs 1% slow, and does not stand still: records then keep
    their spacing, and the two meet again.
    """

    def __init__(self, not_before: int = 0) -> None:
        self._last, self._ticks, self._lead = not_before * 1000, time.monotonic_ns(), 0

    def __call__(self) -> datetime:
        # In this order, a pause between two of the readings can only make `elapsed` too short.
        elapsed = time.monotonic_ns() - self._ticks
        system, self._ticks = time.time_ns(), time.monotonic_ns()
        now = self._last + elapsed - elapsed // 100
        if system >= self._last and system >= now - _COARSEST_NS:
            now = system
        self._last, self._lead = now, now // 1000 - system // 1000
        return from_micros(now // 1000)

    def real(self, at: datetime) -> datetime:
        """What the system's clock showed at the reading `at`, which must be a recent one."""
        return at - timedelta(microseconds=self._lead) if self._lead else at
