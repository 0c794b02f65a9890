"""Gaps between what the venue says is held and what the fills add up to."""

from collections import deque
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import Struct

from tracestore.replay.history.holds import Holds
from tracestore.replay.values.amounts import EXACT, ZERO, overlap, same_sign

REPORT_LAG = timedelta(minutes=1)
"""How far a fill's report and the state that shows it may lie apart, in either order."""


class Dispute(Struct, eq=False):
    """A gap that polls have shown at one pointer, and that fills have not closed."""

    state_id: str
    """The first poll to show it."""
    since: datetime
    lasting: Decimal
    """How much of that first gap every poll since has shown too."""
    gap: Decimal = ZERO
    """What the last poll showed beyond the state, less the fills since."""
    told: bool = False


class Polls:
    """A poll changes no value. Its gap is pending until fills close it or a poll agrees."""

    def __init__(self, holds: Holds) -> None:
        self._holds = holds
        self.disputes: dict[str, Dispute] = {}
        self._recent: deque[tuple[datetime, Mapping[str, Decimal]]] = deque()

    def poll(self, state_id: str, at: datetime, pointer: str, gap: Decimal) -> Dispute | None:
        """Note that the venue holds `gap` more than the state. Gives a dispute, once, when it
        has lasted too long to be a report on its way."""
        return self.restore(state_id, at, pointer, self._unexplained(at, pointer, gap))

    def restore(self, state_id: str, at: datetime, pointer: str, gap: Decimal) -> Dispute | None:
        """`poll`, for a gap from which the recent fills have been taken already."""
        dispute = self.disputes.get(pointer)
        if dispute is not None:
            self._set(pointer, dispute, ZERO)
        if dispute is None or not same_sign(dispute.lasting, gap):
            dispute = Dispute(state_id, at, gap)
        dispute.lasting = overlap(dispute.lasting, gap)
        self._set(pointer, dispute, gap)
        if dispute.told or at - dispute.since < REPORT_LAG:
            return None
        dispute.told = True
        return dispute

    def fill(self, at: datetime, amounts: Mapping[str, Decimal]) -> None:
        """A fill may be what the polls had shown, or be missing from the next few."""
        self._recent.append((at, amounts))
        while at - self._recent[0][0] >= REPORT_LAG:
            self._recent.popleft()
        for pointer in self.disputes.keys() & amounts.keys() if self.disputes else ():
            self._narrow(pointer, amounts[pointer])

    def _unexplained(self, at: datetime, pointer: str, gap: Decimal) -> Decimal:
        """A poll may have been taken before the last minute's fills, and so lack them."""
        for filled_at, amounts in reversed(self._recent):
            if not gap or at - filled_at >= REPORT_LAG:
                break
            gap = EXACT.subtract(gap, overlap(gap, amounts.get(pointer, ZERO).copy_negate()))
        return gap

    def _narrow(self, pointer: str, amount: Decimal) -> None:
        if (dispute := self.disputes.get(pointer)) and same_sign(amount, dispute.gap):
            dispute.lasting = EXACT.subtract(dispute.lasting, overlap(dispute.lasting, amount))
            self._set(pointer, dispute, EXACT.subtract(dispute.gap, overlap(dispute.gap, amount)))

    def _set(self, pointer: str, dispute: Dispute, gap: Decimal) -> None:
        self._holds.add((pointer, "polled"), dispute.state_id, EXACT.subtract(gap, dispute.gap))
        dispute.gap = gap
        if gap:
            self.disputes[pointer] = dispute
        else:
            self.disputes.pop(pointer, None)


def poll_gap(polled: Decimal, value: Decimal, tolerance: Decimal) -> Decimal:
    """How much more the venue holds than the state, where that is past the ledger's tolerance."""
    gap = EXACT.subtract(polled, value)
    return gap if gap.copy_abs() > tolerance else ZERO
