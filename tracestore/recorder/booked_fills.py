"""Which fills have been booked, in a fixed amount of memory."""

import logging
from collections import OrderedDict
from hashlib import sha256

from tracestore.recorder.sink import Sink
from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import encode

PREFIX = "fill-"
_RECENT = 10_000
_BITS, _PROBES = 2**23, 4

logger = logging.getLogger("tracestore")


def id_of(decision_id: str | None, fill_id: str) -> str:
    """The same for every report of one fill, so the log's index of ids finds an old one."""
    return PREFIX + sha256(encode([decision_id, fill_id])).hexdigest()[:24]


class Booked:
    """The recent fills, and a Bloom filter over all, so a new fill rarely needs the store."""

    def __init__(self) -> None:
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._filter = bytearray()

    def add(self, id: str) -> None:
        self._filter = self._filter or bytearray(_BITS // 8)
        for bit in _bits(id):
            self._filter[bit >> 3] |= 1 << (bit & 7)

    def add_recent(self, id: str) -> None:
        self.add(id)
        self._recent[id] = None
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)

    def is_recent(self, id: str) -> bool:
        return id in self._recent

    def has(self, id: str, sink: Sink) -> bool:
        """May read the store, so do not hold the journal's lock."""
        if id in self._recent:
            return True
        if not self._filter or not all(self._filter[b >> 3] >> (b & 7) & 1 for b in _bits(id)):
            return False
        try:
            return sink.find(id) is not None
        except TracestoreError as error:
            logger.error("%s is not booked: it looks like a repeat, and %s", id, error)
            return True


def _bits(id: str) -> list[int]:
    digest = hash(id)
    step = digest >> 32 | 1
    return [(digest + probe * step) % _BITS for probe in range(_PROBES)]
