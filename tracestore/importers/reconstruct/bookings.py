"""Fills as outcomes, and the states that book them, each in its place among the calls."""

from collections import defaultdict, deque
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate, islice, takewhile
from operator import attrgetter

from tracestore.importers.reconstruct.answers import Answers
from tracestore.importers.reconstruct.calls import Call
from tracestore.importers.reconstruct.doubts import CloseCalls
from tracestore.importers.reconstruct.orders import CLOCK_SLACK, JoinedFill, SentOrder, slack_of
from tracestore.importers.reconstruct.records import Notes, Records
from tracestore.replay.history.facts import Settings
from tracestore.replay.values.amounts import EXACT, ZERO, held
from tracestore.replay.values.times import from_micros

_MOST_TOGETHER = 1000
"""Of the fills of one moment that one state books, and of those that are looked ahead at."""
_MOST_PAST = 256
_PLACE = attrgetter("number")


class Bookings:
    """`agent` is None where there are only fills, and so nothing to join or to doubt."""

    def __init__(
        self,
        fills: Iterator[JoinedFill],
        records: Records,
        settings: Settings,
        agent: tuple[Answers, CloseCalls] | None,
        first_call: int = 0,
    ) -> None:
        self.written = self.repeats = 0
        self.last_fill: dict[SentOrder, int] = {}
        """When each order's latest fill was booked."""
        self._fills, self._records, self._settings = fills, records, settings
        self._answers, self._first_call = agent[0] if agent else None, first_call
        self._close_calls = agent[1] if agent else None
        self._ahead: deque[JoinedFill] = deque()
        self._waiting: defaultdict[Call, list[JoinedFill]] = defaultdict(list)
        """The fills that are due by their own time, and cannot have come before this call."""
        self._past: defaultdict[str, deque[Decimal | None]] = defaultdict(
            lambda: deque(maxlen=_MOST_PAST)
        )

    def until(self, at: int | None) -> None:
        """Book the fills before a time, or all that are left."""
        while (first := self._peek(0)) and (at is None or first.fill.at < at):
            moment: list[JoinedFill] = []
            while len(moment) < _MOST_TOGETHER and (one := self._peek(0)):
                if one.fill.at != first.fill.at:
                    break
                moment.append(self._ahead.popleft())
            self._book(self._due(moment), first.fill.at)

    def release(self, call: Call) -> None:
        """Book the fills that waited for this call, which has now started."""
        fills = sorted(self._waiting.pop(call, []), key=_PLACE)
        whose = "its order" if call.tool and call.tool.effects else "a call that does not show it"
        self._book(self._due(fills), self._records.now, f"the start of {whose}")

    def _due(self, fills: list[JoinedFill]) -> list[JoinedFill]:
        """Those that can be booked now. The others are set to wait."""
        calls = [self._after(one, fills) for one in fills]
        for one, call in zip(fills, calls, strict=True):
            if call is not None:
                self._waiting[call].append(one)
        return [one for one, call in zip(fills, calls, strict=True) if call is None]

    def _after(self, joined: JoinedFill, peers: list[JoinedFill]) -> Call | None:
        """The call that a fill of the agent's own must follow, though it is stamped before it.

        That is its order, or else a call so soon after the stamp that clocks explain why the answer
        lacks the fill. A fill from outside stays put, as it makes that answer stale either way.
        """
        order, fill = joined.order, joined.fill
        if order is None or self._answers is None:
            return None
        if order.commit_id is None:
            return order.call
        window = max(fill.at, self._records.now), fill.at + slack_of(fill)
        for pointer in () if joined.repeats else fill.effects:
            if found := self._answers.next_showing(pointer, *window):
                call, shown = found
                waiting = (one for some in self._waiting.values() for one in some)
                unbooked = sorted([*peers, *waiting, *self._soon(call)], key=_PLACE)
                included = self._adding_up(unbooked, pointer, shown, call)
                if included is not None and joined not in included:
                    joined.held_back = True
                    return call
        return None

    def _soon(self, call: Call) -> list[JoinedFill]:
        """The fills to come that the call's answer could show."""
        latest = (call.end or call.start) + CLOCK_SLACK
        fills = takewhile(bool, map(self._peek, range(_MOST_TOGETHER)))
        return list(takewhile(lambda one: one.fill.at <= latest, filter(None, fills)))

    def _adding_up(
        self, fills: list[JoinedFill], pointer: str, shown: Decimal, call: Call
    ) -> list[JoinedFill] | None:
        """The first so many fills that take the state to `shown`, with the fewest out of place."""
        end, total = call.end or call.start, held(self._records.value(pointer)) or ZERO
        fills = [
            one
            for one in fills
            if pointer in one.fill.effects and not one.repeats
            if one.order is None or one.order.call.start < end
        ]
        totals = accumulate((one.fill.effects[pointer] for one in fills), EXACT.add, initial=total)
        counts = [count for count, value in enumerate(totals) if self._near(pointer, value, shown)]
        stamped_before = sum(one.fill.at < call.start for one in fills)
        return fills[: min(counts, key=lambda n: abs(n - stamped_before))] if counts else None

    def catch_up(self, call: Call, pointer: str, shown: Decimal, at: int) -> None:
        """Book the fills that the call's answer shows but that are stamped later.

        `at` is its start, or that of an earlier call of its reply. They go before that one only if
        the answer contradicts every stamp, and clocks explain the whole way.
        """
        if self.agrees(pointer, shown):
            return
        proven = self._adding_up(self._soon(call), pointer, shown, call)
        end = call.end or call.start
        if proven and at < call.start:
            stamps = (one.fill.at for one in proven)
            proven = proven if all(end <= stamp <= at + CLOCK_SLACK for stamp in stamps) else None
        if proven and proven[-1].fill.at >= end:
            sent = [one for one in proven if one.order is None or one.order.commit_id]
            self._ahead = deque(one for one in self._ahead if one not in sent)
            self._book(sent, at, "an answer that shows it")

    def agrees(self, pointer: str, shown: Decimal) -> bool:
        return self._near(pointer, held(self._records.value(pointer)), shown)

    def has_held(self, pointer: str, shown: Decimal) -> bool:
        """Whether the state has had this amount there lately."""
        past = self._past.get(pointer, ())
        return self.agrees(pointer, shown) or any(self._near(pointer, one, shown) for one in past)

    def _near(self, pointer: str, value: Decimal | None, shown: Decimal) -> bool:
        slack = self._settings.slack(pointer)
        return value is not None and EXACT.subtract(value, shown).copy_abs() <= slack

    def _peek(self, place: int) -> JoinedFill | None:
        if place >= len(self._ahead):
            self._ahead.extend(islice(self._fills, place + 1 - len(self._ahead)))
        return self._ahead[place] if place < len(self._ahead) else None

    def _book(self, fills: list[JoinedFill], at: int, moved_to: str | None = None) -> None:
        """Buys and sales of one moment share a state: any order of them would be made up."""
        together = len(fills) > 1 and _are_opposed(fills)
        for some in [fills] if together else [[one] for one in fills]:
            ids = [(self._outcome(one, at, moved_to), one) for one in some]
            if new := [(id, one) for id, one in ids if not one.repeats]:
                effects = [pair for _, one in new for pair in one.fill.effects.items()]
                for pointer, _ in effects if self._close_calls else ():
                    self._past[pointer].append(held(self._records.value(pointer)))
                self._records.add(at, effects, [id for id, _ in new])

    def _outcome(self, joined: JoinedFill, at: int, moved_to: str | None) -> str:
        fill, order = joined.fill, joined.order
        self.written, self.repeats = self.written + 1, self.repeats + joined.repeats
        id = f"fill{self.written}"
        meta = {"time_step_s": fill.step} if fill.step > 1 else {}
        inferred = [f"its time, from {moved_to}"] if moved_to else []
        inferred += ["its order, from its size and time"] if joined.guessed else []
        notes: Notes = {}
        if self._close_calls and not joined.repeats:
            now, name = max(at, self._records.now), fill.id or id
            notes["close_call"] = self._close_calls.fill(now, joined)
            notes["unjoined_fill"] = [] if order else [name]
            notes["early_fill"] = [name] if now < self._first_call else []
            notes["guessed_join"] = [name] if joined.guessed else []
            notes["clocks_differ"] = [name] if joined.clock_is_off else []
            if order:
                self.last_fill[order] = now
        self._records.write(
            "outcome",
            id,
            at,
            status="executed" if joined.completes else "partial",
            commit_id=order.commit_id if order else None,
            fill_id=fill.id or None,
            order_id=fill.order_id or None,
            effects=fill.effects,
            filled_at=from_micros(fill.at),
            meta={**meta, "inferred": "; ".join(inferred)} if inferred else meta,
            notes=notes,
        )
        return id


def _are_opposed(fills: list[JoinedFill]) -> bool:
    ways = {(at, size > 0) for one in fills for at, size in one.fill.effects.items()}
    return len(ways) > len({at for at, _ in ways})
