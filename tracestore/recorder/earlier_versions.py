"""Finds the earlier version of the state that a request or an answer names."""

from datetime import UTC, datetime
from functools import partial

from tracestore.recorder.answers import Delivery
from tracestore.recorder.journal import Journal
from tracestore.recorder.lookups import Lookup, Lookups
from tracestore.recorder.past_states import PastState, RecentStates

_NEVER = datetime.max.replace(tzinfo=UTC)
"""Stands for the time of a version that is known only by its number."""


class EarlierVersions:
    """Looks among the recent versions first, and then in the store."""

    def __init__(self, journal: Journal, recent: RecentStates, lookups: Lookups) -> None:
        self._journal, self._recent, self._lookups = journal, recent, lookups

    def numbered(self, number: int | None, at: datetime | None = None) -> PastState | None:
        """The version with this number, if it can be had. This may read the store."""
        if number is None:
            return None
        with self._journal.lock:
            known, found = self._recent.numbered(number)
        if known or (state := self._journal.sink.version(number)) is None:
            return found
        return PastState(number, at or _NEVER, state)

    def attach(self, delivery: Delivery) -> None:
        """Give a delivery the versions that it echoes, or that were current at its sources' times.

        Hold the journal's lock. Those that only the store has come later, through a look-up.
        """
        response = delivery.stored
        times = {c.source_at for c in response.claims or () if c.source_at and c.depends_on}
        found = [self._recent.current_at(at) for at in times]
        if response.snapshot_version is not None:
            found.append(self._recent.numbered(response.snapshot_version))
        delivery.versions = tuple(version for _, version in found if version)
        if not all(known for known, _ in found):
            purpose = f"look up the state that {delivery.id} was worked out on"
            self._lookups.start(Lookup(partial(self._read, delivery, sorted(times)), purpose))

    def _read(self, delivery: Delivery, times: list[datetime]) -> None:
        """Each version gets the earliest of the times at which it was current."""
        numbers: dict[int | None, datetime | None] = {}
        for at in times:
            numbers.setdefault(self._journal.sink.version_at(at), at)
        numbers.setdefault(delivery.stored.snapshot_version, None)
        delivery.versions = tuple(filter(None, map(self.numbered, numbers, numbers.values())))
