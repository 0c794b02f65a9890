"""Validating the pieces of a large file on several cores, with the results in the file's order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Self

from tracestore.importers.batches import Batch, batches, piece_batches
from tracestore.importers.detection import SAMPLE, format_of, of_format
from tracestore.importers.formats import Options, OtherFormat, format_named
from tracestore.importers.sources import Piece, Source
from tracestore.replay.errors import TracestoreError

MOST_WORKERS = 6
"""Past this the one process that spools the results is the limit."""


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
        try:
            yield from self._batches(source)
        except OtherFormat as error:
            raise TracestoreError(f"{source.name} ", *error.parts) from None

    def _batches(self, source: Source) -> Iterator[Batch]:
        options = replace(self._options, format=format_of(source, self._options))
        chosen, start = format_named(options.format), source.peek()
        if chosen.is_binary(start):
            yield from batches(chosen(options).binary_documents(source), options)
            return
        checked = partial(of_format, options, start=start)
        pieces = source.pieces()
        if self._count > 1 and chosen.independent and (first := next(pieces, None)):
            deque(checked(islice(first.documents(), SAMPLE)), maxlen=0)
            yield from self._in_parallel(chain([first], pieces), options)
            yield from batches(source.documents(), options)
        else:
            yield from batches(checked(source.documents()), options)

    def _in_parallel(self, pieces: Iterator[Piece], options: Options) -> Iterator[Batch]:
        from tracestore.processes import ProcessPool

        self._pool = self._pool or ProcessPool(self._count, may_fork=True)
        waiting: deque[Future[list[Batch]]] = deque()
        try:
            for piece in pieces:
                waiting.append(self._pool.submit(piece_batches, piece, options))
                if len(waiting) > 2 * self._count:
                    yield from waiting.popleft().result()
            while waiting:
                yield from waiting.popleft().result()
        except BrokenExecutor:
            raise TracestoreError(
                "a worker process died, perhaps for lack of memory. Nothing was appended."
            ) from None
