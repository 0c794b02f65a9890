"""The recorder's time, which never goes back."""

import time
from datetime import datetime

from tracestore.replay.values.times import from_micros


class Clock:
    """The system's time, held to `not_before` (microseconds since 1970) and to its own past.

    While it is ahead of the system it runs 1% slow, and does not stand still: deadlines then
    still pass, and the two meet again.
    """

    def __init__(self, not_before: int = 0) -> None:
        self._last, self._ticks = not_before * 1000, time.monotonic_ns()

    def __call__(self) -> datetime:
        ticks = time.monotonic_ns()
        elapsed, self._ticks = ticks - self._ticks, ticks
        self._last = max(time.time_ns(), self._last + elapsed - elapsed // 100)
        return from_micros(self._last // 1000)
