"""The rows of the new store: the old ones, erased a stretch at a time, and then the entries."""

import struct
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from datetime import UTC, datetime
from functools import partial
from operator import call
from typing import IO

from tracestore.erasing.overruling import Overruled
from tracestore.erasing.stretches import Eraser, Stretch, Tally
from tracestore.log import chain
from tracestore.log.chain import GENESIS, Sealed
from tracestore.log.erasures import MOST_PER_ENTRY, entry_row
from tracestore.log.errors import damaged_record
from tracestore.log.log import Log
from tracestore.log.rows import Head
from tracestore.reading.by_agent import Progress, in_order

_STRETCH_ROWS, _STRETCH_BYTES = 4096, 4 * 2**20
_MOST_AHEAD = 8
_LISTED = struct.Struct(">q32s")


class Copy:
    """`tally` and `new_head` are whole once `rows` has been gone through."""

    def __init__(self, log: Log, head: Head, eraser: Eraser, overruled: Overruled) -> None:
        self._log, self._head, self._eraser, self._overruled = log, head, eraser, overruled
        self._overruled_at = sorted(overruled.spared.keys() | overruled.added)
        self.tally, self.new_head = Tally(), head

    def rows(
        self, reason: str, executor: Executor | None, progress: Progress | None
    ) -> Iterator[Sealed]:
        with tempfile.SpooledTemporaryFile(2**22) as listed:
            tasks = self._tasks()
            for stretch in in_order(executor, tasks, _MOST_AHEAD) if executor else map(call, tasks):
                self.tally.add(stretch.tally)
                listed.write(b"".join([_LISTED.pack(*pair) for pair in stretch.listed]))
                yield from stretch.rows
                if progress:
                    progress(stretch.rows[-1][0], self._head.seq)
            listed.seek(0)
            yield from self._entries(listed, reason)

    def _entries(self, listed: IO[bytes], reason: str) -> Iterator[Sealed]:
        now, after = datetime.now(UTC), self._head.seq
        while some := list(_LISTED.iter_unpack(listed.read(MOST_PER_ENTRY * _LISTED.size))):
            seq, previous = self.new_head.seq, bytes.fromhex(self.new_head.hash)
            entry = chain.salted([entry_row(seq + 1, after, now, reason, some)])
            [row] = chain.extend(seq, previous, time.time_ns() // 1000, entry)
            self.new_head = Head(row[0], row[-1].hex())
            self.tally.counts["bytes"] -= len(row[6]) + len(row[8]) + chain.DIGEST_BYTES * len(some)
            yield row

    def _tasks(self) -> Iterator[Callable[[], Stretch]]:
        previous, rows, size, seq = GENESIS, [], 0, 0
        has_erasures = self._log.last_erasure(self._head.seq)
        for seq, row in enumerate(self._log.sealed(self._head.seq), 1):
            if row[0] != seq or type(row[6]) is not bytes or type(row[8]) is not bytes:
                raise damaged_record(seq)
            if len(row[8]) != chain.SALT_BYTES and not has_erasures:
                raise damaged_record(seq)
            rows.append(row)
            size += len(row[6])
            if len(rows) == _STRETCH_ROWS or size > _STRETCH_BYTES or seq == self._head.seq:
                overruled = self._overruled_in(rows[0][0], seq + 1)
                yield partial(self._eraser.stretch, previous, rows, overruled)
                previous, rows, size = row[-1], [], 0
        if seq != self._head.seq:
            raise damaged_record(seq + 1)

    def _overruled_in(self, start: int, end: int) -> Overruled:
        every, (spared, added) = self._overruled_at, self._overruled
        seqs = every[bisect_left(every, start) : bisect_left(every, end)]
        return Overruled({seq: spared[seq] for seq in seqs if seq in spared}, added & set(seqs))
