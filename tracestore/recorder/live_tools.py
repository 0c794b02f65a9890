"""Runs a tool so that its reply is recorded whenever it comes, even if nobody waits any more."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from tracestore.recorder.answers import Answer
from tracestore.recorder.calls import CallCore

_running: set[asyncio.Task[None]] = set()
"""A loop holds its tasks only weakly."""


class LiveTools:
    """The `ToolRunner` of a live agent."""

    def asked(self, call: CallCore) -> None:
        """A live tool starts only when it is run."""

    def stands_in(self, call: CallCore | None) -> bool:
        return False

    def hosted(self, names: list[str]) -> None:
        """A live agent may use any tool."""

    async def run(self, call: CallCore, work: "partial[Any]") -> Answer:
        loop = asyncio.get_running_loop()
        if inspect.iscoroutinefunction(work.func):
            _spawn(loop, call, work)
            try:
                await asyncio.sleep(0)  # A tool that has its reply at hand then needs no timer.
            except BaseException:
                call.time_out()
                raise
        else:
            _in_thread(call, work, lambda rest: loop.call_soon_threadsafe(_spawn, loop, call, rest))
        return call.result(call.answer or await call.wait())

    def run_sync(self, call: CallCore, work: "partial[Any]") -> Answer:
        finish = partial(_in_own_loop, call)
        if call.time_left() is None:
            _run(call, work, finish)
        else:
            _in_thread(call, work, finish)
        return call.result(call.answer or call.wait_sync())

    async def wait(self, call: CallCore) -> Answer:
        return await call.wait()

    def wait_sync(self, call: CallCore) -> Answer:
        return call.wait_sync()


def _in_own_loop(call: CallCore, pending: Callable[[], Awaitable[Any]]) -> None:
    """An async tool gets a loop of its own, and so a thread if this one has a loop."""
    if asyncio._get_running_loop() is None:  # noqa: SLF001 (in asyncio.__all__)
        asyncio.run(_await(call, pending))
    else:
        _in_thread(call, pending, partial(_in_own_loop, call))


def _in_thread(call: CallCore, work: Callable[[], Any], finish: Callable[[Any], object]) -> None:
    """A daemon thread of its own: a tool that hangs then holds up no other call, nor the exit."""
    run = partial(contextvars.copy_context().run, _run, call, work, finish)
    threading.Thread(target=run, name=f"tracestore {call.tool}", daemon=True).start()


def _run(call: CallCore, work: Callable[[], Any], finish: Callable[[Any], object]) -> None:
    """Call a plain function. If it gives something to await, `finish` sees to that."""
    try:
        result = work()
        if inspect.isawaitable(result):
            finish(lambda: result)
        else:
            call.deliver(result)
    except BaseException as error:
        call.raised(error)


def _spawn(
    loop: asyncio.AbstractEventLoop, call: CallCore, work: Callable[[], Awaitable[Any]]
) -> None:
    _running.add(loop.create_task(_await(call, work)))


async def _await(call: CallCore, work: Callable[[], Awaitable[Any]]) -> None:
    task = asyncio.current_task()
    assert task is not None
    try:
        call.deliver(await work())
    except GeneratorExit:
        raise
    except BaseException as error:
        # A loop that shuts down cancels the tool, which is no reply.
        if isinstance(error, asyncio.CancelledError) and task.cancelling():
            call.time_out()
            raise
        call.raised(error)
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise
    finally:
        _running.discard(task)
