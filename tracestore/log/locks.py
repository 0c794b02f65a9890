"""File locks beside a SQLite store. The system drops each when its process dies."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256

from tracestore.log.database import Claim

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


_guard = threading.RLock()
_descriptors: set[int] = set()
"""Every open lock file. A forked child closes its copies, or they would keep the locks alive."""
_claims: dict[str, tuple[int, set[int]]] = {}
"""For each claims file, its one descriptor in this process and the bytes held through it."""


def _open(path: str, mode: int = os.O_RDONLY) -> int:
    with _guard:
        descriptor = os.open(path, mode | os.O_CREAT, 0o666)
        _descriptors.add(descriptor)
    return descriptor


def _close(descriptor: int) -> None:
    with _guard:
        _descriptors.remove(descriptor)
        os.close(descriptor)


def _take(store: str, *, wait: bool) -> int | None:
    """The descriptor that holds the append lock, or None if that would mean waiting.

    A lock alone is not fair: its last holder is awake, and takes it again before a waiter runs.
    So the writer that is next holds a second lock, the queue, which all others must pass first.
    """
    queue = _open(f"{store}-queue")
    try:
        if not _lock(queue, wait=wait):
            return None
        turn, held = _open(f"{store}-lock"), False
        try:
            held = _lock(turn, wait=wait)
        finally:
            if not held:
                _close(turn)
        return turn if held else None
    finally:
        _close(queue)


def _wait(store: str, timeout: float) -> int:
    """The system cannot time a lock out, so a thread waits, and lets go if it comes too late."""
    outcome: list[int | OSError | None] = []
    done = threading.Event()

    def queue_up() -> None:
        try:
            result: int | OSError | None = _take(store, wait=True)
        except OSError as error:
            result = error
        with _guard:
            if outcome and isinstance(result, int):
                _close(result)
            outcome.append(result)
        done.set()

    try:
        threading.Thread(target=queue_up, name="tracestore-lock", daemon=True).start()
        if not done.wait(timeout):
            raise TimeoutError
    except RuntimeError:
        queue_up()  # No thread can start while the interpreter exits, when recorders flush.
    except BaseException:
        with _guard:
            if outcome and isinstance(outcome[0], int):
                _close(outcome[0])
            outcome.append(None)
        raise
    if isinstance(outcome[0], int):
        return outcome[0]
    raise outcome[0] or TimeoutError


@contextmanager
def append_lock(store: str, timeout: float) -> Iterator[None]:
    """This writer's turn, among all threads and processes. Raises TimeoutError."""
    turn = _take(store, wait=False)
    if turn is None:
        turn = _wait(store, timeout)
    try:
        yield
    finally:
        _close(turn)


class FileClaim(Claim):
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
    while _descriptors:
        os.close(_descriptors.pop())
    _guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_in_child
    )
