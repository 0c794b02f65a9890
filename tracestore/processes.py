"""The one pool of worker processes, for imports and for work that is split by agent."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class ProcessPool(ProcessPoolExecutor):
    """Workers that stop their tasks quietly at Ctrl-C, and never outlive their parent.

    Each starts as a new interpreter, because a forked child finds the threads of DuckDB stuck. Work
    that uses nothing of the kind may pass `may_fork`, which saves loading the library again.
    """

    def __init__(self, count: int, *, may_fork: bool = False) -> None:
        context = get_context(None if may_fork else "spawn")
        super().__init__(count, context, _start_worker, (gc.get_threshold(),))

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        # Workers start here and inherit the mask, which covers them until they can ignore Ctrl-C.
        try:
            _hold_interrupts(True)
            return super().submit(_interruptible, fn, args, kwargs)
        finally:
            _hold_interrupts(False)

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown(cancel_futures=True)


def _hold_interrupts(hold: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, [signal.SIGINT])


_on_interrupt: Any = signal.SIG_IGN
"""What Ctrl-C does in this worker while it runs a task."""


def _start_worker(gc_threshold: tuple[int, int, int]) -> None:
    global _on_interrupt
    # A worker that stopped halfway through sending a result would leave its parent waiting.
    _on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()
    _hold_interrupts(False)
    gc.set_threshold(*gc_threshold)
    gc.freeze()


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)


def _interruptible(
    task: Callable[..., _Result], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Result:
    signal.signal(signal.SIGINT, _on_interrupt)
    try:
        return task(*args, **kwargs)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
