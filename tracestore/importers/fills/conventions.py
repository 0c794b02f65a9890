"""A habit of spelling that holds for a whole file, and that one cell may leave open."""

from typing import Generic, TypeVar

from tracestore.replay.errors import Option
from tracestore.replay.text.wording import shown

_Way = TypeVar("_Way", bound=str)


class Unsettled(ValueError):
    """A cell reads two ways. A later cell of its file may still show which is meant."""

    def __init__(self, readings: str, option: str, ways: tuple[str, str]) -> None:
        first, second = (Option(option, way) for way in ways)
        self.parts = f"may be {readings}. Pass ", first, " or ", second, "."


class Convention(Generic[_Way]):
    """What the user stated, or else what the first cell that reads only one way has shown."""

    def __init__(self, stated: _Way | None) -> None:
        self.way = stated
        self._proof = "what was passed"

    def prove(self, way: _Way, cell: str) -> None:
        """Raises ValueError if the file has shown the opposite."""
        if self.way is None:
            self.way, self._proof = way, f"{shown(cell)} in the same file"
        elif way != self.way:
            raise ValueError(f"is spelt as `{way}`, unlike {self._proof}. Spell them all one way")
