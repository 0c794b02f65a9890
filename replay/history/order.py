"""One order: what it set out to add, what its fills have added, and what remains."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from tracestore.replay.history import legs
from tracestore.replay.history.facts import Effects, OutcomeFact, Settings
from tracestore.replay.values.amounts import EXACT, ZERO, same_sign, totals

if TYPE_CHECKING:
    from tracestore.replay.history.fills import Report

Amounts = Mapping[str, Decimal]
NOTHING: Amounts = {}
takes_back = re.compile(r"[0-9a-z]{11}-x\d+\.back").fullmatch
"""Matches the id of an outcome by which a recorder undoes a part of an earlier one."""
_FLOAT_DUST = Decimal("1e-14")
"""The share of an order by which its fills may miss it, if they were worked out in floats."""


class Mismatch(Struct, frozen=True, gc=False):
    """How an order's fills depart from it. `total` is what they had come to at `pointer`."""

    kind: Literal["too_much", "wrong_way", "something_else"]
    pointer: str
    total: Decimal


class Order(Struct, eq=False):
    """Its mappings are replaced and never changed, so that orders can share them."""

    id: str
    """The id of its commit."""
    decision_id: str
    settings: Settings
    planned: Amounts
    sides: legs.Sides
    order_id: str | None
    filled: Amounts = NOTHING
    assumed: Amounts = NOTHING
    """What fills with an unknown `order_id` add, that are taken to be this order's for now."""
    closed_by: str | None = None
    """The outcome that closed it."""
    unconfirmed: bool = False
    """Whether sending it failed, timed out or gave no id, and no word has come since."""
    measured: bool = True
    """False once it has a fill whose effects are not known."""
    enlarged_by: str | None = None
    """The replacement that made it larger than its commit, which no limit has judged."""
    fees: Decimal = ZERO
    """How much of `filled` may be fees that were taken in what it trades."""
    reports: "list[Report] | None" = None
    """The fills that have counted against it. They are kept only in a run with a desk."""

    def keep(self, fill: "Report") -> None:
        if self.settings.tools is not None and fill.effects:
            self.reports = self.reports or []
            self.reports.append(fill)

    def fills_since(
        self, version: int | None, at: datetime
    ) -> Iterator[tuple[OutcomeFact, Effects]]:
        """Its fills and their amendments that `version`, asked about at `at`, does not hold."""
        for fill in dict.fromkeys(self.reports or ()):
            if (fill.target or fill).order is self and fill.outcome.follows(version, at):
                yield fill.outcome, fill.effects or ()

    def remaining(self) -> dict[str, Decimal]:
        """What it may still add. Empty once it is closed or filled."""
        if self.closed_by is not None:
            return {}
        done = added(self.filled, self.assumed)
        if not done:
            return dict(self.planned)
        return {} if self._is_complete(done) else self.unfilled(done)

    def unfilled(self, done: Amounts) -> dict[str, Decimal]:
        """The legs that `done` falls short of, each with its shortfall."""
        rests = {at: EXACT.subtract(size, done.get(at, ZERO)) for at, size in self.planned.items()}
        return {at: rest for at, rest in rests.items() if same_sign(rest, self.planned[at])}

    def trades(self, amounts: Amounts) -> bool:
        """Whether `amounts` are more than cash and fees beside this order."""
        if not self.sides:
            return True
        if amounts is self.planned:
            return True
        quantity = [at for side in self.sides for at in side if amounts.get(at)]
        return any(not legs.is_fee_sized(amounts[at], self.planned[at]) for at in quantity)

    def fits(self, amounts: Amounts) -> bool:
        """Whether a fill of `amounts` could be part of what remains, in direction and size."""
        rest = self.remaining()
        for side in self.sides or (tuple(self.planned),):
            moved = [at for at in side if amounts.get(at)]
            if moved and all(
                at in rest
                and same_sign(amounts[at], rest[at])
                and not self._past(at, amounts, rest)
                for at in moved
            ):
                return True
        return False

    def count(self, amounts: Amounts, id: str = "") -> None:
        """Add a fill that is known to be this order's. `id` is its outcome's."""
        if len(self.planned) > 1:
            self.sides = legs.after_fill(self.sides, amounts)
        if len(amounts) == 1:
            [(pointer, number)] = amounts.items()
            size = self.planned.get(pointer, ZERO)
            if number < 0 and legs.is_fee_sized(number, size) and not takes_back(id):
                if size > 0:
                    return
                self.fees = EXACT.subtract(self.fees, number)
        filled = added(self.filled, amounts)
        self.filled = self.planned if filled == self.planned else filled

    def mismatch(self, amounts: Amounts) -> Mismatch | None:
        """What is wrong with the fills so far, as far as it concerns the fill of `amounts`."""
        if not self.sides or (
            self.filled is self.planned and amounts.keys() <= self.planned.keys()
        ):
            return None
        faults = [next(filter(None, map(self._fault, side)), None) for side in self.sides]
        if all(faults):
            return next((fault for fault in faults if fault and amounts.get(fault.pointer)), None)
        if any(amounts.get(pointer) for pointer in self.planned if not legs.is_money(pointer)):
            return None
        strangers = (at for at, number in amounts.items() if self._is_another_trade(at, number))
        return next((Mismatch("something_else", at, amounts[at]) for at in strangers), None)

    def _is_complete(self, done: Amounts) -> bool:
        return done is self.planned or any(
            all(not self._past(at, self.planned, done) for at in side)
            for side in self.sides or (tuple(self.planned),)
        )

    def _past(self, pointer: str, left: Amounts, right: Amounts, more: Decimal = ZERO) -> bool:
        """Whether `left` goes further than `right` in the order's direction, past the tolerance."""
        gap = EXACT.subtract(left.get(pointer, ZERO), right.get(pointer, ZERO))
        if not same_sign(gap, self.planned[pointer]):
            return False
        dust = EXACT.multiply(self.planned[pointer].copy_abs(), _FLOAT_DUST)
        return gap.copy_abs() > EXACT.add(max(self.settings.slack(pointer), dust), more)

    def _fault(self, pointer: str) -> Mismatch | None:
        if self._past(pointer, self.filled, self.planned, self.fees):
            return Mismatch("too_much", pointer, self.filled[pointer])
        if self._past(pointer, NOTHING, self.filled):
            return Mismatch("wrong_way", pointer, self.filled[pointer])
        return None

    def _is_another_trade(self, pointer: str, number: Decimal) -> bool:
        """Whether it is a position like the order's own, and not a price or a fee in kind."""
        if legs.is_money(pointer) or legs.is_currency(pointer):
            return False
        could_be_fee = number < 0 and number != number.to_integral_value()
        return any(
            legs.shape(own) == legs.shape(pointer)
            and (
                number.copy_abs() == self.planned[own].copy_abs()
                or (same_sign(number, self.planned[own]) and not could_be_fee)
            )
            for side in self.sides
            for own in side
        )


def added(left: Amounts, right: Amounts) -> Amounts:
    """The sum of two sets of amounts."""
    return totals([*left.items(), *right.items()]) if left and right else left or right
