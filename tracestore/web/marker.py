"""Whether what the server worked out earlier still rests on the store that it serves now."""

from typing import NamedTuple, Self

from tracestore.log.log import Log


class Marker(NamedTuple):
    """A log position. It stops holding if the store is replaced, or anything in it is erased."""

    seq: int
    hash: str
    last_erasure: int

    @classmethod
    def at_head(cls, log: Log) -> Self:
        head = log.head()
        return cls(head.seq, head.hash, log.last_erasure())

    def holds(self, log: Log) -> bool:
        return (log.hash_at(self.seq), log.last_erasure()) == (self.hash, self.last_erasure)
