"""What benchmarks share: a figure, and the time and memory of a call or a process."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TRACESTORE = str(Path(sys.executable).parent / "tracestore")

# A child's peak memory starts at its parent's, so a small parent stands in between.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:])
_, status, usage = os.wait4(child.pid, 0)
took = time.perf_counter() - start
with open(sys.argv[1], "w") as file:
    print(took, usage.ru_maxrss, os.waitstatus_to_exitcode(status), file=file)
"""


@dataclass(frozen=True)
class Figure:
    """One measured value, with its target if it has one."""

    name: str
    value: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    def __str__(self):
        verdict = ""
        if self.at_most is not None:
            verdict = f" [{'met' if self.value <= self.at_most else 'MISSED'}: <= {self.at_most}]"
        if self.at_least is not None:
            verdict = f" [{'met' if self.value >= self.at_least else 'MISSED'}: >= {self.at_least}]"
        digits = 0 if self.value >= 100 else 2
        return f"{self.name}: {self.value:,.{digits}f} {self.unit}{verdict}  {self.detail}".strip()


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""


def timed(work):
    """The wall-clock seconds that `work()` takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def process(*command, exits=(0,), stdout=subprocess.DEVNULL):
    """Run a command to its end, start-up included."""
    with tempfile.NamedTemporaryFile("r") as report:
        watcher = [sys.executable, "-S", "-c", _WATCHER, report.name]
        done = subprocess.run([*watcher, *map(str, command)], stdout=stdout, stderr=subprocess.PIPE)
        seconds, peak, status = report.read().split()
    if int(status) not in exits:
        raise RuntimeError(f"{command} exited {status}: {done.stderr.decode()}")
    return Usage(float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10))
