"""What asking is worth: E[best gain] - cost - P(no gain) x fallback, if the wait loses that."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from itertools import combinations, pairwise
from math import lcm
from operator import mul
from typing import NamedTuple, TypeAlias

from tracestore.replay.planning.numbers import MICROS, common, decimal, micros, quotient
from tracestore.replay.planning.scenario import Scenario

Tools: TypeAlias = tuple[str, ...]
_Curve: TypeAlias = tuple[list[int], int]
"""P(best gain <= level) at each level, as numerators over one denominator. Fractions would do,
but reducing them at every step takes ten times as long."""

_MOST_CURVES = 2048


class Ask(NamedTuple):
    """One request: the tool, and how many microseconds it is awaited."""

    tool: str
    wait: int


Asks: TypeAlias = tuple[Ask, ...]


@dataclass(frozen=True, slots=True)
class GainChance:
    gain: Decimal
    probability: Decimal


@dataclass(frozen=True, slots=True)
class PlanOption:
    """Tools asked at once, each awaited in full.

    `value` is `expected_gain` less `cost` and `fallback_loss`.
    """

    tools: list[str]
    value: Decimal
    expected_gain: Decimal
    cost: Decimal
    wait_s: Decimal
    p_no_gain: Decimal
    fallback_loss: Decimal
    best_gain: list[GainChance]
    """Each gain that can be the best one received, highest first."""
    best_waits: dict[str, Decimal]
    """The seconds to wait for each tool that make the most of this option."""
    best_value: Decimal
    """Its value with those waits. It exceeds `value` if giving up early saves the fallback."""


class Values:
    """The exact values of one scenario's options and plans."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        gains = {gain for tool in scenario.tools for gain in (tool.gain, tool.partial_gain)}
        self._levels = sorted(gains | {Fraction(0)})
        self._gains = list(map(decimal, self._levels))
        # Amounts are held as whole numbers of one unit, for the same reason as curves are.
        amounts = [*gains, scenario.fallback.value, *(tool.cost for tool in scenario.tools)]
        self._unit = unit = lcm(*(amount.denominator for amount in amounts))
        self._rises = [int((high - low) * unit) for low, high in pairwise(self._levels)]
        self._top, self._fallback = sum(self._rises), int(scenario.fallback.value * unit)
        self._costs = {tool.name: int(tool.cost * unit) for tool in scenario.tools}
        self._waits = {tool.name: micros(tool.wait_s) for tool in scenario.tools}
        self._expiry = micros(scenario.expires_after_s)
        self._available = micros(scenario.fallback.available_for_s)
        self._upstream = {tool.name: tool.upstream for tool in scenario.tools}
        self._group = lru_cache(_MOST_CURVES)(self._group_curve)
        self._while_up = lru_cache(_MOST_CURVES)(self._curve_while_up)

    def asks(self, tools: Tools) -> Asks:
        """The option of these tools: each is awaited for as long as its answer is of use."""
        return tuple(Ask(name, self._waits[name]) for name in tools)

    def hurried(self, tools: Tools) -> Asks:
        """The same tools, each awaited for no longer than the fallback lasts."""
        return tuple(Ask(name, min(self._waits[name], self._available)) for name in tools)

    def subsets(self) -> Iterator[Tools]:
        """Every option, those with fewer tools first."""
        for size in range(len(self._waits) + 1):
            yield from combinations(self._waits, size)

    @cached_property
    def ranked(self) -> dict[Tools, Fraction]:
        """Every option's value at its full waits, best first. Of equals, the smaller leads."""
        values = [(tools, self.of(self.asks(tools))) for tools in self.subsets()]
        return dict(sorted(values, key=lambda item: item[1], reverse=True))

    @cached_property
    def contenders(self) -> dict[Asks, Fraction]:
        """The value of every set of requests that could be the best, best first.

        A longer wait never lowers a value, except at the moment when the fallback goes. So an
        option is best either with its full waits or with hurried ones. Of equals, full waits lead.
        """
        values = {self.asks(tools): value for tools, value in self.ranked.items()}
        for asks in map(self.hurried, self.subsets()):
            if asks not in values:
                values[asks] = self.of(asks)
        return dict(sorted(values.items(), key=lambda item: item[1], reverse=True))

    @cached_property
    def best(self) -> Asks:
        """No other tools and waits are worth more than these."""
        return next(iter(self.contenders))

    @property
    def best_value(self) -> Fraction:
        return self.contenders[self.best]

    def regret(self, value: Fraction) -> Fraction:
        return max(self.best_value - value, Fraction(0))

    def lapses(self, wait: int) -> bool:
        """Whether the fallback is gone after this wait."""
        return min(wait, self._expiry) > self._available

    def cost(self, asks: Sequence[Ask]) -> Fraction:
        return Fraction(sum(self._costs[ask.tool] for ask in asks), self._unit)

    def of(self, asks: Sequence[Ask]) -> Fraction:
        """The incremental value of these requests over asking nothing."""
        gain, cost, loss, whole = self._terms(asks, self._curve(asks))
        return Fraction(gain - cost - loss, whole)

    def unheeded(self, asks: Sequence[Ask]) -> Fraction:
        """The value of these requests to a plan that acts on none of their answers."""
        lost = self.scenario.fallback.value if self.lapses(longest(asks)) else 0
        return -self.cost(asks) - lost

    def option(self, tools: Tools) -> PlanOption:
        """An option with its arithmetic."""
        asks = self.asks(tools)
        curve = below, certain = self._curve(asks)
        gain, cost, loss, whole = self._terms(asks, curve)
        steps = zip(self._gains, pairwise([0, *below]), strict=True)
        best = max(asks, self.hurried(tools), key=self.contenders.__getitem__)
        return PlanOption(
            list(tools),
            value=quotient(gain - cost - loss, whole),
            expected_gain=quotient(gain, whole),
            cost=quotient(cost, whole),
            wait_s=quotient(longest(asks), MICROS),
            p_no_gain=quotient(below[0], certain),
            fallback_loss=quotient(loss, whole),
            best_gain=[
                GainChance(level, quotient(upto - under, certain))
                for level, (under, upto) in reversed(list(steps))
                if upto != under
            ],
            best_waits=waits_of(best),
            best_value=decimal(self.contenders[best]),
        )

    def _terms(self, asks: Sequence[Ask], curve: _Curve) -> tuple[int, int, int, int]:
        """The expected best gain, the cost, the fallback's expected loss, and their divisor."""
        below, whole = curve
        gain = self._top * whole - sum(map(mul, below, self._rises))
        cost = sum([self._costs[ask.tool] for ask in asks]) * whole
        loss = below[0] * self._fallback if self.lapses(longest(asks)) else 0
        return gain, cost, loss, whole * self._unit

    def _curve(self, asks: Sequence[Ask]) -> _Curve:
        """Upstreams are independent of one another."""
        groups: dict[str | None, tuple[tuple[str, int], ...]] = {}
        # A tool that is asked twice meets one fate, so only its longest wait counts.
        for ask in dict(sorted(asks)).items():
            upstream = self._upstream[ask[0]]
            groups[upstream] = (*groups.get(upstream, ()), ask)
        if not groups:
            return [1] * len(self._levels), 1
        return reduce(_both, map(self._group, groups.values()))

    def _group_curve(self, asks: tuple[tuple[str, int], ...]) -> _Curve:
        """The curve of the tools on one upstream, which gain nothing while it is down."""
        below, whole = self._while_up(asks)
        down, parts = self.scenario.outage_of(self.scenario.by_name[asks[0][0]]).as_integer_ratio()
        return [down * whole + (parts - down) * share for share in below], whole * parts

    def _curve_while_up(self, asks: tuple[tuple[str, int], ...]) -> _Curve:
        if len(asks) > 1:
            return _both(self._while_up(asks[:-1]), self._while_up(asks[-1:]))
        [(name, wait)] = asks
        tool, useful = self.scenario.by_name[name], self._waits[name]
        # Receipts are spread evenly over a tool's own wait, so a shorter one loses its share.
        caught = Fraction(wait, useful) if wait < useful else Fraction(1)
        up = 1 - self.scenario.outage_of(tool)
        scale = caught / up if up else Fraction(0)
        (complete, partial), whole = common(
            [tool.outcomes.complete * scale, tool.outcomes.partial * scale]
        )
        below = [
            whole - complete * (tool.gain > level) - partial * (tool.partial_gain > level)
            for level in self._levels
        ]
        return below, whole


def longest(asks: Sequence[Ask]) -> int:
    """How long a policy waits before it acts."""
    return max((ask.wait for ask in asks), default=0)


def waits_of(asks: Sequence[Ask]) -> dict[str, Decimal]:
    """The seconds for which each tool is awaited."""
    return {ask.tool: quotient(ask.wait, MICROS) for ask in asks}


def unusual_waits(values: Values, asks: Sequence[Ask]) -> dict[str, Decimal]:
    """The waits among `asks` that are not their tool's own."""
    return waits_of([ask for ask in asks if (ask,) != values.asks((ask.tool,))])


def named(tools: Sequence[str], waits: Mapping[str, Decimal] | None = None) -> str:
    """An option as a table or a sentence names it, such as "deep for 25 s + quick"."""
    names = [f"{tool} for {waits[tool]:f} s" if waits and tool in waits else tool for tool in tools]
    return " + ".join(names) or "nothing"


def described(values: Values, asks: Sequence[Ask]) -> str:
    """Requests by name, with each wait that is not the tool's own."""
    return named([ask.tool for ask in asks], unusual_waits(values, asks))


def _both(one: _Curve, other: _Curve) -> _Curve:
    return list(map(mul, one[0], other[0])), one[1] * other[1]
