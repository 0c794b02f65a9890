"""The records of one transaction, gathered from the recorders that share a writer."""

from tracestore.log.rows import Row
from tracestore.recorder.backlog import Queued
from tracestore.recorder.outbox import Outbox

BATCH_ROWS, _BATCH_BYTES = 4000, 8 * 2**20


class Batch:
    def __init__(self) -> None:
        self.shares: dict[Outbox, list[Queued]] = {}
        """The oldest parcels of each outbox that has a part in it."""
        self.rows: list[Row] = []
        self.is_short = False
        """Whether it had no room for all that was waiting."""
        self._stored: dict[Outbox, list[Queued]] = {}
        """Of each share, the parcels that have something to write."""
        self._rows_left, self._bytes_left = BATCH_ROWS, _BATCH_BYTES

    def take(self, outboxes: list[Outbox]) -> list[Row]:
        """Add what waits in those that are ready, and return the new rows.

        The room is divided evenly, and what a short backlog leaves is passed on. So a flood
        starves nobody.
        """
        taken, before = self.shares, len(self.rows)
        waiting = {one: len(one.backlog) - len(taken.get(one, ())) for one in outboxes if one.ready}
        sharers = sorted(filter(waiting.get, waiting), key=waiting.__getitem__)
        for place, outbox in enumerate(sharers):
            share, left = taken.setdefault(outbox, []), len(sharers) - place
            parcels, rows, size = outbox.next_parcels(
                len(share), self._rows_left // left, self._bytes_left // left
            )
            self._rows_left, self._bytes_left = self._rows_left - rows, self._bytes_left - size
            self.is_short |= len(parcels) < waiting[outbox]
            share += parcels
            stored = [one for one in parcels if one.rows and not one.parcel.withdrawn]
            self._stored.setdefault(outbox, []).extend(stored)
            self.rows += [row for one in stored for row in one.rows]
        return self.rows[before:]

    def mark_sent(self) -> bool:
        """Whoever withdraws a parcel from now on finds it `sent`. False if one is withdrawn."""
        parcels = [one.parcel for stored in self._stored.values() for one in stored]
        unsent = [parcel for parcel in parcels if not parcel.sent]
        for parcel in unsent:
            parcel.sent = True
        if any(parcel.withdrawn for parcel in parcels):
            for parcel in unsent:
                parcel.sent = False
            return False
        return True

    def settle(self) -> int:
        """Its rows are in the log. Returns how many callers were waiting for that."""
        return sum(one.written(share, self._stored[one]) for one, share in self.shares.items())

    def refused(self, error: Exception) -> None:
        """The fault may lie with any agent's records, so from now on each is written alone."""
        for outbox in self.shares:
            outbox.alone = True
            if len(self.shares) == 1:
                outbox.failed(error)
