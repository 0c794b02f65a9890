"""Writing a file that is made from the log."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tracestore.log.log import Log
from tracestore.replay.errors import TracestoreError

File: TypeAlias = str | os.PathLike[str] | BinaryIO

_PARTS_OF_A_STORE = ("", "-wal", "-shm", "-lock", "-queue", "-claims")


def refuse_part_of(log: Log, out: str | os.PathLike[str]) -> None:
    if os.path.realpath(out) in (log.target + end for end in _PARTS_OF_A_STORE):
        raise TracestoreError(f"{out} is the store itself, or a part of it. Name another file.")


@contextmanager
def whole_file(out: File, log: Log | None = None) -> Iterator[BinaryIO]:
    """A stream as it is, or a file that gets its name only once it is whole and on disk."""
    if not isinstance(out, str | os.PathLike):
        yield out
        out.flush()
        return
    path = Path(os.path.realpath(out))
    if log is not None:
        refuse_part_of(log, out)
    if os.path.exists(out) and not os.path.isfile(out):
        with open(out, "wb") as device:
            yield device
        return
    if _belongs_to_a_database(path):
        raise TracestoreError(f"{out} is a database, or a part of one. Name another file.")
    if not path.parent.is_dir():
        raise TracestoreError(f"Cannot write {out}: {path.parent} is not a folder.")
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.part")
    try:
        file = draft.open("xb")
    except OSError as error:
        raise TracestoreError(f"Cannot write {out}: {error.strerror}.") from None
    try:
        with file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise TracestoreError(f"Cannot write {out}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def starts_with(path: str | os.PathLike[str], opening: bytes) -> bool:
    """Whether there is a readable file at `path` that starts so."""
    try:
        with open(path, "rb") as file:
            return file.read(len(opening)) == opening
    except OSError:
        return False


def _belongs_to_a_database(path: Path) -> bool:
    # A store is known by its lock file first: to open and close it would drop this process's locks.
    stores = (str(path).removesuffix(end) for end in _PARTS_OF_A_STORE)
    return path.exists() and (
        any(os.path.exists(f"{store}-lock") for store in stores)
        or starts_with(path, b"SQLite format 3\0")
    )
