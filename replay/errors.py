"""The errors that tracestore raises on purpose."""

from collections.abc import Iterable


class TracestoreError(Exception):
    """Bad input or use. The message says what is wrong and what to do about it."""


class InvalidRecord(TracestoreError):
    """A record breaks the format. The message names the field."""


class NewerFormat(InvalidRecord):
    """A record comes from a later release."""


class CannotRebuild(TracestoreError):
    """The log does not hold what it takes to rebuild a state version."""

    def __init__(self, message: str, *, agent: str | None = None, version: int | None = None):
        super().__init__(message)
        self.agent, self.version = agent, version
        """The state that was asked for. The message names the version that is at fault."""


def nearest(name: str, known: Iterable[str], most: int = 5) -> list[str]:
    """The known names that are most like `name`, or the first few if none is like it."""
    from difflib import get_close_matches  # Every command loads this module as it starts.

    names = list(known)
    alike = [other for other in names if other.lower() == name.lower()]
    alike += get_close_matches(name, names, n=most, cutoff=0.5)
    return list(dict.fromkeys(alike or names))[:most]
