"""Work split by agent, here or on any `concurrent.futures` executor, with the same results."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import partial
from typing import TypeAlias, TypeVar

from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError

Progress: TypeAlias = Callable[[int, int | None], object]
"""Told how much is done, and of how much if that is known."""

_Result = TypeVar("_Result")

_MOST_PER_TASK = 16
_MOST_TASKS_AHEAD = 64
"""Bounds the results that wait in memory for a slow agent before them."""


def each_agent(
    log: Log,
    work: Callable[[Log, str, int], _Result],
    agents: Sequence[str],
    upto: int,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Iterator[_Result]:
    """`work(log, agent, upto)` for each agent, in order. An executor needs `work` to pickle."""
    if executor is None or len(agents) < 2:
        results: Iterator[_Result] = (work(log, agent, upto) for agent in agents)
    else:
        results = _spread(log, work, agents, upto, executor)
    for done, result in enumerate(results, 1):
        if progress:
            progress(done, len(agents))
        yield result


def _spread(
    log: Log,
    work: Callable[[Log, str, int], _Result],
    agents: Sequence[str],
    upto: int,
    executor: Executor,
) -> Iterator[_Result]:
    size = max(1, min(_MOST_PER_TASK, len(agents) // _MOST_TASKS_AHEAD))
    head = log.hash_at(upto)
    tasks = (
        partial(_task, log, work, list(agents[start : start + size]), upto, head)
        for start in range(0, len(agents), size)
    )
    for results in in_order(executor, tasks, _MOST_TASKS_AHEAD):
        yield from results


def in_order(
    executor: Executor, tasks: Iterable[Callable[[], _Result]], most_ahead: int
) -> Iterator[_Result]:
    """The results of `tasks`, of which no more than `most_ahead` are under way or waiting."""
    waiting: deque[Future[_Result]] = deque()
    try:
        for task in tasks:
            waiting.append(executor.submit(task))
            if len(waiting) >= most_ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenExecutor:
        raise TracestoreError(
            "A worker process died, perhaps for want of memory. Try again with --jobs 1."
        ) from None
    finally:
        for future in waiting:
            future.cancel()


def _task(
    log: Log,
    work: Callable[[Log, str, int], _Result],
    agents: list[str],
    upto: int,
    head: str | None,
) -> list[_Result]:
    # On another machine the same name may lead to another store, or to a replica that lags.
    if log.hash_at(upto) != head:
        raise TracestoreError(
            f"A worker sees another log at {log.name}. Give a store that all workers share."
        )
    return [work(log, agent, upto) for agent in agents]
