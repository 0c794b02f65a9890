"""Validating the pieces of a large file on several cores, with the results in the file's order."""

import gc
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from typing import Self

from tracestore.importers.batches import Batch, batches, piece_batches
from tracestore.importers.formats import Options, format_named, refuse_other_format
from tracestore.importers.sources import Source

_MOST_WORKERS = 6
"""Past this the one process that spools the results is the limit."""


def cores() -> int:
    """How many workers suit this machine."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, _MOST_WORKERS)


class Workers:
    """Reads sources into batches. Processes start only when a file is large enough to be cut."""

    def __init__(self, count: int, options: Options) -> None:
        self._count, self._options = count, options
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def batches(self, source: Source) -> Iterator[Batch]:
        options, chosen = self._options, format_named(self._options.format)
        refuse_other_format(source, options.format)
        if chosen.is_binary(source.peek()):
            yield from batches(chosen(options).binary_documents(source), options)
            return
        if self._count > 1 and chosen.independent:
            yield from self._in_parallel(source)
        yield from batches(source.documents(), options)

    def _in_parallel(self, source: Source) -> Iterator[Batch]:
        waiting: deque[Future[list[Batch]]] = deque()
        for piece in source.pieces():
            if self._pool is None:
                from concurrent.futures import ProcessPoolExecutor

                self._pool = ProcessPoolExecutor(self._count, initializer=gc.freeze)
            waiting.append(self._pool.submit(piece_batches, piece, self._options))
            if len(waiting) > 3 * self._count:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
