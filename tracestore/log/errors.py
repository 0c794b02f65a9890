"""What the log raises. Fields are optional keywords, which is what lets an error be pickled."""

from tracestore.replay.errors import TracestoreError


class Conflict(TracestoreError):
    """A record's id or state version is taken by other content. Trying again cannot help."""

    def __init__(
        self,
        message: str,
        *,
        agent: str = "",
        id: str = "",
        index: int = 0,
        seq: int | None = None,
    ) -> None:
        super().__init__(message)
        self.agent, self.id = agent, id
        self.index = index
        """The refused record's place in the batch, from 0. Only `append` gives it."""
        self.seq = seq
        """The position of the record that holds its place. None if that is in the same input."""


class StoreUnavailable(TracestoreError):
    """The store cannot be used just now. Trying again is safe, and writes nothing twice."""


class StoreDamaged(TracestoreError):
    """The database cannot read its own files, or the log lacks a part."""

    def __init__(self, message: str, *, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq
        """The position at fault, where one is known."""


def damaged_record(seq: int) -> StoreDamaged:
    """The error for a row that holds what no append could have put there."""
    message = f"The record at position {seq} is damaged. Run `tracestore verify`."
    return StoreDamaged(message, seq=seq)


def dropped_record() -> StoreDamaged:
    """The error for an insert that succeeded and stored fewer rows than it was given."""
    return StoreDamaged(
        "The database dropped a new record, so nothing was appended. Someone has added a trigger "
        "to the table `records`: `tracestore verify` names it. Drop it, and try again."
    )


class KeyTaken(TracestoreError):
    """The database refused a row whose position, id or state version it already holds."""
