"""One fill as two exports list it, where one of them leaves out an id that the other gives."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

MINUTE_S = 60
"""A spreadsheet saves a time without its seconds, or without their fraction."""


@dataclass(slots=True, eq=False)
class Listing:
    """A row of an export, with the fields of a `Fill`."""

    place: int
    source: int
    at: int
    step: int
    id: str
    order_id: str

    def may_be(self, other: "Listing") -> bool:
        return (
            (self._covers(other.at) or other._covers(self.at))
            and _agree(self.id, other.id)
            and _agree(self.order_id, other.order_id)
        )

    def _covers(self, at: int) -> bool:
        is_cut = self.at % 10**6 == 0 and self.step <= MINUTE_S
        return self.at <= at < self.at + (self.step * 10**6 if is_cut else 1)


def share_ids(alike: Iterable[Listing]) -> set[Listing]:
    """Pair off the rows of different sources, and give each the ids of its twin.

    The rows have equal effects and lie within one minute. Returns those that have changed.
    """
    sources: defaultdict[int, list[Listing]] = defaultdict(list)
    for row in alike:
        sources[row.source].append(row)
    changed = set()
    for rows, others in combinations(sources.values(), 2):
        spare = sorted(others, key=_fullest_first)
        for row in sorted(rows, key=_fullest_first):
            if twin := next(filter(row.may_be, spare), None):
                spare.remove(twin)
                if (row.id, row.order_id) != (twin.id, twin.order_id):
                    row.id = twin.id = row.id or twin.id
                    row.order_id = twin.order_id = row.order_id or twin.order_id
                    changed |= {row, twin}
    return changed


def _agree(one: str, other: str) -> bool:
    return one == other or not (one and other)


def _fullest_first(row: Listing) -> tuple[bool, bool, int, str, str]:
    return not row.id, not row.order_id, row.at, row.id, row.order_id
