"""What the log raises."""

from tracestore.replay.errors import TracestoreError


class Conflict(TracestoreError):
    """An id or a state version is taken by other content. `index` is the place in the batch."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class StoreUnavailable(TracestoreError):
    """The store cannot be used just now. Trying again is safe, and writes nothing twice."""


class StoreDamaged(TracestoreError):
    """The database cannot read its own files, or the log lacks a part."""


def damaged_record(seq: int) -> StoreDamaged:
    """The error for a row that holds what no append could have put there."""
    return StoreDamaged(f"The record at position {seq} is damaged. Run `tracestore verify`.")


class KeyTaken(TracestoreError):
    """The database refused a row whose position, id or state version it already holds."""
