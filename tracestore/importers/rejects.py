"""What is wrong with the input: the first few messages, and the file that `--skip-bad` names."""

import shutil
from os import PathLike
from tempfile import TemporaryFile
from typing import IO, Self

from tracestore.log.errors import Conflict
from tracestore.replay.errors import Location, Option, TracestoreError, extended
from tracestore.replay.values.codec import InvalidJson, Json, encode, loads

MOST_SHOWN = 10
OPENING = b'{"file":'
"""How each line of the file starts."""


def where(name: str, line: int, item: int) -> str:
    """As in "fills.jsonl:212" and "fills.json:1 (item 7)"."""
    return str(Location(name, line, item))


class Rejects:
    """Collects bad input. Unless it is to be skipped, it ends the import once there is enough."""

    def __init__(self, *, skip: bool) -> None:
        self.count = 0
        self.first: list[str] = []
        self._last_reason = ""
        self._conflict: Conflict | None = None
        """The first of the errors, if that is a conflict."""
        self._kept: IO[bytes] | None = TemporaryFile() if skip else None  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._kept is not None:
            self._kept.close()

    def add(self, name: str, line: int, item: int, reason: str, text: bytes) -> None:
        if self.count == MOST_SHOWN and self._kept is None:
            self.refuse(f"These are the first {MOST_SHOWN} errors. ")
        self.count += 1
        if self.count <= MOST_SHOWN:
            said = "the same." if reason == self._last_reason else reason
            self.first.append(f"{where(name, line, item)}: {said}".replace("\n", "\\n"))
            self._last_reason = reason
        if self._kept is not None:
            place = {"file": name, "line": line, **({"item": item} if item else {})}
            self._kept.write(_entry({**place, "reason": reason}, text) + b"\n")

    def add_conflict(self, name: str, line: int, item: int, error: Conflict, text: bytes) -> None:
        """Conflicts are looked for last, so if the first error is one, they all are."""
        if not self.count:
            self._conflict = error
        self.add(name, line, item, str(error), text)

    def refuse(self, more: str = "") -> None:
        """Raise, if there is bad input that is not to be skipped."""
        if self.count and self._kept is None:
            message = "\n".join([*self.first, f"{more}Nothing was appended. "])
            error = TracestoreError(message)
            if first := self._conflict:
                error = Conflict(message, agent=first.agent, id=first.id, seq=first.seq)
            raise extended(error, Option("skip_bad", "FILE"), " takes only the good records.")

    def save(self, path: str | PathLike[str]) -> None:
        assert self._kept is not None
        self._kept.seek(0)
        try:
            with open(path, "wb") as file:
                shutil.copyfileobj(self._kept, file)
        except OSError as error:
            raise TracestoreError(f"{path}: {error.strerror}. Nothing was appended.") from None


def _entry(about: dict[str, Json], text: bytes) -> bytes:
    try:
        return encode({**about, "record": loads(text)})
    except (InvalidJson, RecursionError):
        return encode({**about, "text": text.decode(errors="backslashreplace")})
