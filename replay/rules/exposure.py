"""What an order would bring each limit to, with everything that is pending counted in."""

from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from functools import reduce
from typing import TypeAlias

from msgspec import Struct

from tracestore.replay.history.holds import Hold, Key, Pending, direction
from tracestore.replay.history.mandate import Limit, Limits
from tracestore.replay.history.surveys import Surveys
from tracestore.replay.rules.pending_text import pending_text
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import EXACT, ZERO, amount, held, same_sign
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, matches, moved, value_at

ONE = Decimal(1)
PendingAt: TypeAlias = Callable[[Iterable[str] | None], Pending]
"""What is pending at these pointers, or else at all."""


class Breach(Struct, frozen=True):
    """A limit that an order would break. The amounts are in the limit's own unit."""

    limit: Limit
    pointer: str
    """The first of the order's pointers that the limit covers."""
    held: Decimal
    """What the state alone gives."""
    effect: Decimal
    total: Decimal
    how: str
    pending: tuple[tuple[Key, Hold], ...] = ()
    """What was counted beside the state and the order, in units of each position."""

    @property
    def subject(self) -> str:
        return self.limit.subject(self.pointer)

    def pending_text(self, *, past: bool = False) -> list[str]:
        return pending_text(self.pending, places=not self.limit.is_plain, past=past)

    def sources(self, *lanes: str) -> list[str]:
        """The ids of the first few orders, fills or polls that were counted in these lanes."""
        holds = (hold for (_, lane), hold in self.pending if lane in lanes)
        return list(dict.fromkeys(id for hold in holds for id, _ in hold.first))


class Unreadable(Exception):
    """A value that a limit needs is no amount. The message is a clause that says which."""

    def __init__(self, pointer: str, value: Json, *, price: bool = False) -> None:
        fault = "which is no amount" if amount(value) is None else "so any size would fit"
        told = "is absent" if value is MISSING else f"is {shown(value)}, {fault}"
        super().__init__(f"{'the price at ' if price else ''}{pointer} {told}")
        self.pointer, self.is_price = pointer, price


class Exposure:
    """One state and what is pending beside it. With no `pending_at`, nothing is."""

    def __init__(
        self, state: Json, pending_at: PendingAt | None = None, surveys: Surveys | None = None
    ) -> None:
        self._state, self._surveys = state, surveys
        self._pending_at: PendingAt = pending_at or (lambda _: {})

    def judge(
        self, limits: Limits, effects: dict[str, Decimal]
    ) -> tuple[list[Breach], list[Unreadable]]:
        """The limits that `effects` would break, and the values that kept one from being judged."""
        breaches, doubts = [], []
        for limit, own in self.pressed(limits, effects):
            try:
                if breach := self._breach(limit, own):
                    breaches.append(breach)
                elif limit.price is not None:
                    self._doubt_zero_price(limit, own)
            except Unreadable as doubt:
                doubts.append(doubt)
        return breaches, doubts

    def measure(self, limit: Limit, pointer: str, prices: Json = None) -> Decimal:
        """What the state alone gives, at the prices of another state if that is given."""
        if limit.total and prices is None:
            return self._others(limit, ())
        priced = self if prices is None else Exposure(prices)
        pointers = self.members(limit) if limit.total else [pointer]
        return _together(limit, [priced._valued(limit, at, self._quantity(at)) for at in pointers])

    def share(self, limit: Limit, pointer: str) -> Decimal:
        """What one position adds to the `measure`."""
        return _together(limit, [self._valued(limit, pointer, self._quantity(pointer))])

    def reach(self, limit: Limit, pointer: str, way: Decimal) -> Decimal:
        """The `measure` with what is pending, as it counts for an order that goes `way`."""
        if limit.total != "gross":
            return self._reach(limit, [pointer], way)[1]
        pending = self._pending_at(None)
        sizes = {at: self._far_end(pending, at)[0] for at in self._with_pending(limit, pending)}
        return EXACT.add(self._others(limit, sizes), self._size(limit, sizes))

    def order_size(self, limit: Limit, own: dict[str, Decimal]) -> tuple[Decimal, bool]:
        """Under a limit on one order: the size of these effects, and whether they break it."""
        values = [self._valued(limit, pointer, effect) for pointer, effect in own.items()]
        return _together(limit, values), self._breach(limit, own) is not None

    def members(self, limit: Limit) -> list[str]:
        return [pointer for pointer, _, _ in moved(limit.path, MISSING, self._state)]

    def pressed(
        self, limits: Limits, effects: dict[str, Decimal]
    ) -> Iterator[tuple[Limit, dict[str, Decimal]]]:
        """Each limit with the effects that it takes together."""
        for pointer, effect in effects.items():
            for limit in limits.covering(pointer, self._state):
                bounded = limit.price or (limit.max if effect > 0 else limit.min) is not None
                if limit.total is None and bounded:
                    yield limit, {pointer: effect}
        for limit in limits.derived:
            own = {at: n for at, n in effects.items() if matches(limit.path, at, self._state)}
            if limit.total and own:
                yield limit, own

    def _breach(self, limit: Limit, own: dict[str, Decimal]) -> Breach | None:
        if limit.total == "gross" and not limit.per_order:
            return self._gross(limit, own)
        first = next(iter(own))
        effect = own[first] if limit.is_plain else self._effect(limit, own)
        if not effect or (limit.max if effect > 0 else limit.min) is None:
            return None
        alone = total = ZERO
        counted: list[tuple[Key, Hold]] = []
        if not limit.per_order:
            alone, total, counted = self._reach(limit, own, effect)
        total = EXACT.add(total, effect)
        how = limit.above(total) if effect > 0 else limit.below(total)
        return Breach(limit, first, alone, effect, total, how, tuple(counted)) if how else None

    def _reach(
        self, limit: Limit, own: Iterable[str], effect: Decimal
    ) -> tuple[Decimal, Decimal, list[tuple[Key, Hold]]]:
        """What the state alone gives, the same with what is pending, and what that is."""
        first = next(iter(own))
        alone = total = self._quantity(first) if limit.is_plain else self.measure(limit, first)
        pending, counted = self._pending_at(None if limit.total else own), []
        for pointer in self._with_pending(limit, pending) if pending else ():
            way = effect if self._price(limit, pointer) >= 0 else effect.copy_negate()
            holds = _toward(pending, pointer, way)
            counted += holds
            total = EXACT.add(total, self._valued(limit, pointer, _total(holds)))
        return alone, total, counted

    def _doubt_zero_price(self, limit: Limit, own: dict[str, Decimal]) -> None:
        """A price of 0 is what a feed gives for none, and would let a position grow unchecked."""
        for pointer, effect in own.items():
            price = value_at(self._state, at := limit.price_pointer(pointer) or "")
            if effect and amount(price) == 0:
                before = self._quantity(pointer)
                if EXACT.add(before, effect).copy_abs() > before.copy_abs():
                    raise Unreadable(at, price, price=True)

    def _effect(self, limit: Limit, own: dict[str, Decimal]) -> Decimal:
        """In the limit's unit. An order that moves away from the only bound needs no price."""
        try:
            values = [self._valued(limit, pointer, effect) for pointer, effect in own.items()]
        except Unreadable:
            bounds = (limit.max if effect > 0 else limit.min for effect in own.values())
            if limit.total != "gross" and all(bound is None for bound in bounds):
                return ZERO
            raise
        return _together(limit, values)

    def _gross(self, limit: Limit, own: dict[str, Decimal]) -> Breach | None:
        """A position counts at the larger size that its open buys or its open sales could give.

        The order's own positions count at the end toward which it moves them.
        """
        pending, first = self._pending_at(None), next(iter(own))
        ends = {at: self._end(pending, at, effect) for at, effect in own.items()}
        before = {at: end for at, (end, _) in ends.items()}
        sizes = {at: EXACT.add(end, own[at]) for at, end in before.items()}
        if limit.max is None or all(sizes[at].copy_abs() <= before[at].copy_abs() for at in own):
            return None
        effect = EXACT.subtract(self._size(limit, sizes), self._size(limit, before))
        if effect <= 0:
            return None
        for at in self._with_pending(limit, pending):
            if at not in ends:
                ends[at] = self._far_end(pending, at)
                sizes[at] = ends[at][0]
        total = EXACT.add(self._others(limit, sizes), self._size(limit, sizes))
        if (how := limit.above(total)) is None:
            return None
        in_order = dict.fromkeys((*own, *self.members(limit), *ends))
        counted = tuple(hold for at in in_order if at in ends for hold in ends[at][1])
        return Breach(limit, first, self.measure(limit, first), effect, total, how, counted)

    def _others(self, limit: Limit, these: Collection[str]) -> Decimal:
        """What the state alone gives to a total, for all the positions but `these`."""
        if self._surveys and (total := self._surveys.total(limit, self._state, these)) is not None:
            return total
        others = (at for at in self.members(limit) if at not in these)
        return _together(limit, [self._valued(limit, at, self._quantity(at)) for at in others])

    def _end(
        self, pending: Pending, pointer: str, way: Decimal
    ) -> tuple[Decimal, list[tuple[Key, Hold]]]:
        """Where a position would be with all that is pending in one direction."""
        holds = _toward(pending, pointer, way)
        return EXACT.add(self._quantity(pointer), _total(holds)), holds

    def _far_end(self, pending: Pending, pointer: str) -> tuple[Decimal, list[tuple[Key, Hold]]]:
        both = (self._end(pending, pointer, way) for way in (ONE, -ONE))
        return max(both, key=lambda end: end[0].copy_abs())

    def _size(self, limit: Limit, sizes: dict[str, Decimal]) -> Decimal:
        return _sum(self._valued(limit, at, size).copy_abs() for at, size in sizes.items())

    def _with_pending(self, limit: Limit, pending: Pending) -> list[str]:
        pointers = dict.fromkeys(pointer for pointer, _ in pending)
        return [pointer for pointer in pointers if matches(limit.path, pointer, self._state)]

    def _quantity(self, pointer: str) -> Decimal:
        if (number := held(value := value_at(self._state, pointer))) is None:
            raise Unreadable(pointer, value)
        return number

    def _price(self, limit: Limit, pointer: str) -> Decimal:
        if (at := limit.price_pointer(pointer)) is None:
            return ONE
        if (price := amount(value := value_at(self._state, at))) is None:
            raise Unreadable(at, value, price=True)
        return price

    def _valued(self, limit: Limit, pointer: str, quantity: Decimal) -> Decimal:
        if limit.price is None or not quantity:
            return quantity
        return EXACT.multiply(quantity, self._price(limit, pointer))


def _toward(pending: Pending, pointer: str, way: Decimal) -> list[tuple[Key, Hold]]:
    """What is pending at `pointer` for an order that goes `way`. Opposite orders do not net.

    A fill that is not booked yet has happened, so it counts whichever way it went. A poll that
    shows more than the state is taken to show open orders' fills, as far as there are any.
    """
    unbooked: Key = pointer, "unbooked"
    holds = [(unbooked, pending[unbooked])] if unbooked in pending else []
    keys: list[Key] = [direction(pointer, way), (pointer, "polled")]
    ahead = [(key, pending[key]) for key in keys if key in pending]
    ahead = [(key, hold) for key, hold in ahead if same_sign(hold.total, way)]
    return [*holds, max(ahead, key=lambda one: one[1].total.copy_abs())] if ahead else holds


def _together(limit: Limit, values: list[Decimal]) -> Decimal:
    return _sum(map(Decimal.copy_abs, values) if limit.total == "gross" else values)


def _total(holds: list[tuple[Key, Hold]]) -> Decimal:
    return _sum(hold.total for _, hold in holds)


def _sum(numbers: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, numbers, ZERO)
