"""The ids of the records that report fills, by which the log's index finds a fill of any age.

An id is `fill-`, a digest of the `fill_id`, a digest of the decision, and a part of its own. Stores
also hold an older form, which is `fill-` and one digest of the two together, and imported
reports with any id. Those are read at the start.
"""

import re
from functools import lru_cache
from hashlib import sha256

from tracestore.replay.values.codec import encode

PREFIX = "fill-"
_FILL_END = len(PREFIX) + 20
_DECISION_END = _FILL_END + 7
_OLDER_LENGTH = len(PREFIX) + 24
_PRESENT = re.compile(PREFIX + "[0-9a-f]{20}-[0-9a-f]{6}-").match
_BUCKETS, _MARK_BYTES = 4096, 6


@lru_cache(maxsize=64)
def fill_key(fill_id: str) -> str:
    """What the ids of all reports with this `fill_id` start with."""
    return _digest(fill_id)[:_FILL_END]


def decision_key(key: str, decision_id: str | None) -> str:
    """What they start with if they also name this decision."""
    return f"{key}-{_digest(decision_id)[-6:]}"


def older_ids(fill_id: str, decision_id: str | None) -> list[str]:
    """The ids that the same fill could have in the older form."""
    return [_digest([one, fill_id])[:_OLDER_LENGTH] for one in {decision_id, None}]


def keys_in(id: str) -> tuple[str, ...]:
    """The fill's key and the decision's, for an id of the present form. Else nothing."""
    return (id[:_FILL_END], id[:_DECISION_END]) if _PRESENT(id) else ()


def _digest(value: object) -> str:
    return PREFIX + sha256(encode(value)).hexdigest()


class StoredFills:
    """How many records the log has under each key, in 12 bytes for each record.

    A count is never too low, so a fill that it does not know is new, and needs no look-up. It may
    be too high, so it never proves that a fill is a repeat.
    """

    def __init__(self) -> None:
        self._buckets: dict[int, bytearray] = {}
        self._others: dict[int, bytearray] = {}
        """For each other report a NUL, the mark of its fill's key, and its id."""

    def add(self, id: str) -> None:
        for key in keys_in(id) or (id,):
            bucket, mark = _place(key)
            self._buckets.setdefault(bucket, bytearray()).extend(mark)

    def count(self, key: str) -> int:
        bucket, mark = _place(key)
        return self._buckets.get(bucket, b"").count(mark)

    def add_other(self, id: str, fill_id: str) -> None:
        """Take note of a report whose id does not tell its `fill_id`, such as an imported one."""
        bucket, mark = _place(fill_key(fill_id))
        line = b"\0%b%b" % (mark.hex().encode(), id.encode())
        self._others.setdefault(bucket, bytearray()).extend(line)

    def others_with(self, fill_id: str) -> list[str]:
        """The ids of those that may report this fill, for whichever decision."""
        bucket, mark = _place(fill_key(fill_id))
        _, *found = self._others.get(bucket, b"").split(b"\0" + mark.hex().encode())
        return [rest.partition(b"\0")[0].decode() for rest in found]


def _place(key: str) -> tuple[int, bytes]:
    rest, bucket = divmod(hash(key), _BUCKETS)
    return bucket, (rest % 2**48).to_bytes(_MARK_BYTES)
