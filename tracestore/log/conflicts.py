"""Whether a row is new, repeats a record, or conflicts with one.

A row's keys are its id and its state version, each within its agent. The log holds a key before
any row of an input does, and an earlier row before a later one.
"""

from typing import NamedTuple, Protocol

from tracestore.log.errors import Conflict
from tracestore.log.rows import Entry, Row
from tracestore.replay.records.parsing import difference


class Holder(NamedTuple):
    """The record that has a key, and where it is, in the words of a message."""

    row: Row | Entry
    where: str


class Earlier(Protocol):
    """The holders among the earlier rows of an input, by key. A dict will do."""

    def get(self, key: str, /) -> Holder | None: ...

    def __setitem__(self, key: str, holder: Holder, /) -> None: ...


class Clash(NamedTuple):
    """A row that is not new."""

    row: Row
    holder: Holder
    change: str | None
    """How the content differs under the same id. None if it does not, or if the ids differ."""

    @property
    def takes_version(self) -> bool:
        """Whether the row is another record than the holder, and wants its state version."""
        return self.row.id != self.holder.row.id

    @property
    def repeats(self) -> bool:
        return not self.takes_version and self.change is None

    def error(self, index: int = 0) -> Conflict:
        """Why the row is refused, for one that is no repeat."""
        row, (held, where) = self.row, self.holder
        if self.takes_version:
            message = (
                f"state `version` {row.state_version} of agent {row.agent!r} is already {where}, "
                f"and its `id` was {held.id!r} and is now {row.id!r}. Give this state another "
                "version."
            )
        else:
            message = (
                f"record {row.id!r} of agent {row.agent!r} is already {where}, with other "
                f"content: {self.change}. A record never changes, so give this one another id."
            )
        seq = held.seq if isinstance(held, Entry) else None
        return Conflict(message, agent=row.agent, id=row.id, index=index, seq=seq)


def keys_of(row: Row) -> tuple[str, ...]:
    """The row's id and, if it has one, its state version, each within its agent."""
    key = f"{row.agent}\0{row.id}"
    return (key,) if row.state_version is None else (key, f"{row.agent}\0\0{row.state_version}")


def take_keys(
    row: Row, stored: Entry | None, earlier: Earlier, where: str = "earlier in this input"
) -> Clash | None:
    """Give a new row its keys in `earlier`, and return None. Otherwise, say what it runs into.

    `stored` is what `Log.stored` found for the row, and `where` is how later rows are told of it.
    """
    keys = keys_of(row)
    holder = (
        earlier.get(keys[0])
        or (stored and Holder(stored, f"at position {stored.seq}"))
        or (earlier.get(keys[1]) if len(keys) > 1 else None)
    )
    if not holder:
        for key in keys:
            earlier[key] = Holder(row, where)
        return None
    differs = holder.row.id == row.id and holder.row.body != row.body
    return Clash(row, holder, difference(holder.row.body, row.body) if differs else None)
