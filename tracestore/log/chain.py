"""The hash chain. Stored logs and saved heads rest on these bytes, so they can never change."""

import os
import struct
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import TypeAlias

from tracestore.log.rows import Head, Row

TAG = b"tracestore.log.v1\n"
GENESIS = bytes(32)
"""The hash at position 0, before the first record."""
SALT_BYTES, DIGEST_BYTES = 16, 32
ERASED_SALT_BYTES = SALT_BYTES + DIGEST_BYTES
"""In an erased record, the column holds a new salt, and then the digest of the original."""

Sealed: TypeAlias = tuple[int, str, str, str, int, int | None, bytes, int, bytes, bytes]
"""A whole row of the table: an `Entry`, then `recorded_at`, `salt` and `hash`."""
Salted: TypeAlias = tuple[Row, bytes, bytes]
"""A row, its salt and its digest: all that can be worked out before the append lock is held."""

_numbers = struct.Struct(">qq").pack


def digest(salt: bytes, body: bytes) -> bytes:
    """What stands for a body in the chain. Without the salt, it gives no way to test a guess."""
    return sha256(salt + body).digest()


def link(previous: bytes, seq: int, recorded_at: int, body_digest: bytes) -> bytes:
    """The hash of the record at `seq`."""
    return sha256(TAG + previous + _numbers(seq, recorded_at) + body_digest).digest()


def salted(rows: Sequence[Row]) -> list[Salted]:
    """Give each row a random salt of its own."""
    noise = os.urandom(SALT_BYTES * len(rows))
    salts = [noise[start : start + SALT_BYTES] for start in range(0, len(noise), SALT_BYTES)]
    return [(row, salt, digest(salt, row.body)) for row, salt in zip(rows, salts, strict=True)]


def extend(seq: int, previous: bytes, recorded_at: int, batch: Iterable[Salted]) -> list[Sealed]:
    """The table rows that follow the record at `seq`, whose hash is `previous`."""
    sealed: list[Sealed] = []
    for row, salt, body_digest in batch:
        seq += 1
        previous = link(previous, seq, recorded_at, body_digest)
        sealed.append((seq, *row, recorded_at, salt, previous))
    return sealed


class Walk:
    """A check of the chain past `seq`, one record at a time. It stops at the first fault."""

    def __init__(self, seq: int = 0, hash: bytes = GENESIS) -> None:
        self.seq, self._hash = seq, hash
        self.digest = b""
        """What the chain holds for the last record. For an erased one, that is its original's."""

    @property
    def head(self) -> Head:
        """The last record that was found sound."""
        return Head(self.seq, self._hash.hex())

    def step(self, seq: int, recorded_at: int, salt: bytes, body: bytes, hash: bytes) -> str | None:
        """Move on to this record, or else say what is wrong, in words that follow "Record N".

        An edited row may hold values of any type.
        """
        if seq != self.seq + 1:
            return f"is missing: the next one is {seq}"
        try:
            is_erased = len(salt) == ERASED_SALT_BYTES
            self.digest = salt[SALT_BYTES:] if is_erased else digest(salt, body)
            linked = link(self._hash, seq, recorded_at, self.digest)
        except (TypeError, struct.error):
            linked = None
        if linked is None or linked != hash or not (is_erased or len(salt) == SALT_BYTES):
            return "does not match its hash: it was altered, moved or put in place of another"
        self.seq, self._hash = seq, hash
        return None
