"""A temporary database, in which an import keeps what would not fit in memory."""

import sqlite3
from typing import Self

from tracestore.replay.errors import TracestoreError


class Scratch:
    """SQLite deletes it even after a crash. Use it in a `with`."""

    def __init__(self, schema: str) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(schema)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.OperationalError):
            raise TracestoreError(
                f"cannot hold the input in the temporary folder ({error}). "
                "Set TMPDIR to one with room for it, unzipped."
            ) from None
