"""Makes every `Recorder` read its time from a simulated timeline."""

from types import SimpleNamespace
from unittest import mock

from tests.simulator.timeline import OPENING


def recorders_on(timeline):
    """A context manager. It replaces the system's clocks only as the recorder's clock sees them,
    so the waits for the store stay real."""

    def elapsed_ns():
        return round(timeline.now * 1e6) * 1000

    def time_ns():
        return int(OPENING.timestamp()) * 10**9 + elapsed_ns()

    clocks = SimpleNamespace(time_ns=time_ns, monotonic_ns=elapsed_ns)
    return mock.patch("tracestore.recorder.clock.time", clocks)
