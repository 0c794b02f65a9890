"""The executors behind `--jobs` and `--scheduler`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tracestore.replay.errors import TracestoreError

if TYPE_CHECKING:
    from concurrent.futures import Executor

_WORTH_SPLITTING = 50_000
"""With fewer records than this, starting processes takes longer than the work."""
_MOST_BY_DEFAULT = 16


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def collect_less_often() -> None:
    """Libraries and histories are many objects that live on, which Python would keep rescanning."""
    gc.set_threshold(20_000, 2, 5)


@contextmanager
def process_pool(jobs: int | None, records: int) -> Iterator[Executor | None]:
    """A pool of `jobs` processes, by default one for each core. None where one process will do."""
    if records >= _WORTH_SPLITTING:
        jobs = jobs or min(cores(), _MOST_BY_DEFAULT)
    if jobs is None or jobs == 1:
        yield None
        return
    from tracestore.processes import ProcessPool

    with ProcessPool(jobs) as pool:
        yield pool


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise TracestoreError(
            '--scheduler needs the extra `dask`. In the checkout, run: pip install ".[dask]"'
        ) from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TracestoreError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)
