"""File locks beside a SQLite store. The system drops each when its process dies."""

import os
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Self, TypeAlias

if sys.platform == "win32":
    import msvcrt

    def _lock_byte(descriptor: int, offset: int, *, hold: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if hold else msvcrt.LK_UNLCK, 1)

    def _lock(descriptor: int, *, wait: bool) -> bool:
        while True:
            try:
                _lock_byte(descriptor, 0, hold=True)
            except PermissionError:
                if not wait:
                    return False
                time.sleep(0.001)
            else:
                return True

    def _unlock(descriptor: int) -> None:
        _lock_byte(descriptor, 0, hold=False)

else:
    import fcntl

    def _lock_byte(descriptor: int, offset: int, *, hold: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if hold else fcntl.LOCK_UN, 1, offset)

    def _lock(descriptor: int, *, wait: bool) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


_Pair: TypeAlias = tuple[int, int]
"""The descriptors of a store's queue file and of its lock file."""

_guard = threading.RLock()
_descriptors: set[int] = set()
"""Every open lock file. A forked child closes its copies, or they would keep the locks alive."""
_idle: dict[str, list[_Pair]] = {}
"""For each store, the pairs that are open and hold nothing."""
_claims: dict[str, tuple[int, set[int]]] = {}
"""For each claims file, its one descriptor in this process and the bytes held through it."""


def _open(path: str, mode: int = os.O_RDONLY) -> int:
    with _guard:
        descriptor = os.open(path, mode | os.O_CREAT, 0o666)
        _descriptors.add(descriptor)
    return descriptor


def _close(*descriptors: int) -> None:
    with _guard:
        for descriptor in descriptors:
            _descriptors.remove(descriptor)
            os.close(descriptor)


def _take(pair: _Pair, *, wait: bool) -> bool:
    """Take the append lock, unless that would mean waiting and `wait` is false.

    A lock alone is not fair: its last holder is awake, and takes it again before a waiter runs.
    So the writer that is next holds a second lock, the queue, which all others must pass first.
    """
    queue, turn = pair
    if not _lock(queue, wait=wait):
        return False
    held = _lock(turn, wait=wait)
    _unlock(queue)
    return held


def _wait(pair: _Pair, timeout: float) -> None:
    """The system cannot time a lock out, so a thread waits. If this raises, `pair` is not ours."""
    outcomes: list[BaseException | None] = []
    done = threading.Lock()

    def settle(outcome: BaseException | None) -> None:
        # Whichever comes second, the thread or the caller that gave up on it, lets go.
        with _guard:
            if outcomes:
                _close(*pair)
            outcomes.append(outcome)

    def queue_up() -> None:
        try:
            _take(pair, wait=True)
            settle(None)
        except OSError as error:
            settle(error)
        done.release()

    done.acquire()
    try:
        try:
            threading.Thread(target=queue_up, name="tracestore-lock", daemon=True).start()
        except RuntimeError:
            queue_up()  # No thread can start while the interpreter exits, when recorders flush.
        if not done.acquire(timeout=timeout):
            raise TimeoutError
        if outcomes[0] is not None:
            raise outcomes[0]
    except BaseException as error:
        settle(error)
        raise


class AppendLock:
    """One writer's turn, among all threads and processes. Entering may raise TimeoutError."""

    def __init__(self, store: str, timeout: float) -> None:
        self._store, self._timeout = store, timeout

    def __enter__(self) -> None:
        try:
            pair = _idle[self._store].pop()
        except LookupError:
            pair = _open(f"{self._store}-queue"), _open(f"{self._store}-lock")
        try:
            held = _take(pair, wait=False)
            if not held and not self._timeout:
                raise TimeoutError
        except BaseException:
            _close(*pair)
            raise
        if not held:
            _wait(pair, self._timeout)
        self._pair = pair

    def __exit__(self, *exc_info: object) -> None:
        _unlock(self._pair[1])
        with _guard:
            _idle.setdefault(self._store, []).append(self._pair)


def close_idle(store: str) -> None:
    """Close the lock files that were kept open for the next append to `store`."""
    with _guard:
        pairs = _idle.pop(store, [])
        with suppress(IndexError):  # A writer that had just looked the list up may pop from it too.
            while True:
                _close(*pairs.pop())


class AgentLock(ABC):
    """An exclusive hold on an agent's name, from when it is made until `release` or death."""

    @property
    def term(self) -> int | None:
        """A number that changes each time that the name is taken again after it was dropped.

        It is None while the name is known to be dropped, and 0 if it never can be.
        """
        return 0

    def probe(self) -> None:  # noqa: B027
        """Ask the database whether it has dropped the names of this log, and update their terms."""

    @abstractmethod
    def release(self) -> None:
        """Let go. Doing so twice is harmless."""

    @abstractmethod
    def renew(self) -> None:
        """Take the name again if the database dropped it. Raises if another process has it now."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()


class FileClaim(AgentLock):
    """A lock on the byte of one empty file that the agent's name hashes to."""

    def __init__(self, store: str, agent: str, refusal: Callable[[str], Exception]) -> None:
        self._path, self._process = f"{store}-claims", os.getpid()
        self._offset = int.from_bytes(sha256(agent.encode(errors="replace")).digest()[:7])
        with _guard:
            if self._path not in _claims:
                _claims[self._path] = _open(self._path, os.O_RDWR), set()
            descriptor, held = _claims[self._path]
            try:
                if self._offset in held:
                    raise BlockingIOError
                _lock_byte(descriptor, self._offset, hold=True)
                held.add(self._offset)
            except (BlockingIOError, PermissionError):
                raise refusal(agent) from None
            finally:
                self._close_if_unused()

    def renew(self) -> None:
        """A file lock is never lost."""

    def release(self) -> None:
        with _guard:
            if self._process == os.getpid():
                self._process = 0
                descriptor, held = _claims[self._path]
                _lock_byte(descriptor, self._offset, hold=False)
                held.remove(self._offset)
                self._close_if_unused()

    def _close_if_unused(self) -> None:
        if not _claims[self._path][1]:
            _close(_claims.pop(self._path)[0])


def _in_child() -> None:
    _claims.clear()
    _idle.clear()
    while _descriptors:
        os.close(_descriptors.pop())
    _guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_in_child
    )
