"""Fill identity: when two reports are the same fill."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from tracestore.replay.history.facts import Effects, OutcomeFact
from tracestore.replay.history.order import NOTHING, Amounts, Mismatch, Order
from tracestore.replay.records.erased import has_marker
from tracestore.replay.values.amounts import same_sign

_MOST_COMPARED = 1000
"""Of the fills that share one id, so many of the latest are compared with a new report."""


class Report(Struct, eq=False):
    """What one outcome came to."""

    outcome: OutcomeFact
    order: Order | None
    certain: bool
    """Whether the records name that order. Otherwise it is the likeliest of several."""
    decision_id: str | None
    effects: Effects | None = None
    """What it adds to the state, or None if that is not known. A repeat has them too."""
    amounts: Amounts = NOTHING
    """The same as numbers. For a fill that was busted or corrected since, its right ones."""
    first: "Report | None" = None
    """The earlier report of the same fill, or of the same amendment."""
    target: "Report | None" = None
    """The fill that an amendment changes."""
    after: str | None = None
    """The outcome that had closed the order before this fill came."""
    mismatch: Mismatch | None = None

    @property
    def is_news(self) -> bool:
        """False for a repeat that tells nothing which the first report did not."""
        if self.first is None:
            return True
        if self.order is None or not self.certain or self.outcome.amends:
            return False
        return not self.first.certain or (
            self.outcome.status == "executed" and bool(self.order.remaining())
        )


def same_fill(one: Report, other: Report) -> bool:
    """Whether two reports with one `fill_id` are the same fill.

    They are not if they are the two sides of a trade, or if one id was used in two symbols.
    """
    if None not in (one.decision_id, other.decision_id) and one.decision_id != other.decision_id:
        return False
    ours, theirs = _moved(one), _moved(other)
    if ours.keys() - theirs.keys() and theirs.keys() - ours.keys():
        return _differ_by_erasure(ours, theirs)
    if one.certain and other.certain and one.order is not other.order:
        return not ours or any(same_sign(ours[at], theirs.get(at, ours[at])) for at in ours)
    return True


def _differ_by_erasure(ours: Amounts, theirs: Amounts) -> bool:
    """Whether the amounts are the same, and one of the two has lost the names of its pointers."""
    is_one_erased = has_marker([*ours]) != has_marker([*theirs])
    return is_one_erased and sorted(ours.values()) == sorted(theirs.values())


def _moved(report: Report) -> Amounts:
    """An outcome that closes a filled order adds nothing, but is still about its pointers."""
    return report.amounts or (report.order.planned if report.order else NOTHING)


class FillIndex:
    """The first report of each fill, by its `fill_id`."""

    def __init__(self) -> None:
        self._firsts: dict[str, Report | list[Report]] = {}

    def __len__(self) -> int:
        return len(self._firsts)

    def with_id(self, fill_id: str | None) -> Iterator[Report]:
        """The fills with this id, the latest first."""
        found = self._firsts.get(fill_id or "", [])
        return islice(reversed(found if isinstance(found, list) else [found]), _MOST_COMPARED)

    def first_of(self, report: Report) -> Report | None:
        if report.outcome.fill_id not in self._firsts:
            return None
        known = self.with_id(report.outcome.fill_id)
        return next((one for one in known if same_fill(one, report)), None)

    def amended_by(self, report: Report) -> Report | None:
        """The fill that an amendment names. A bust states no effects, so it may be of a fee."""
        found = self.first_of(report)
        if found is None and report.outcome.effects is None:
            known = self.with_id(report.outcome.fill_id)
            return next((one for one in known if one.order is report.order), None)
        return found

    def add(self, report: Report) -> None:
        if (fill_id := report.outcome.fill_id) is None:
            return
        found = self._firsts.setdefault(fill_id, report)
        if isinstance(found, list):
            found.append(report)
        elif found is not report:
            self._firsts[fill_id] = [found, report]
