"""What asking is worth: E[best gain] - cost - P(no gain) x fallback, if the wait loses that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import combinations, pairwise
from math import lcm
from operator import mul
from typing import NamedTuple, TypeAlias

from tracestore.replay.planning.numbers import MICROS, decimal, micros
from tracestore.replay.planning.scenario import Scenario, Tool

Tools: TypeAlias = tuple[str, ...]
_Curve: TypeAlias = tuple[list[int], int]
"""P(best gain <= level) at each level, as numerators over one denominator. Fractions would do,
but reducing them at every step takes ten times as long."""


class Ask(NamedTuple):
    """One request: the tool, and how many microseconds it is awaited."""

    tool: str
    wait: int


@dataclass(frozen=True, slots=True)
class Chance:
    gain: Decimal
    probability: Decimal


@dataclass(frozen=True, slots=True)
class Option:
    """Tools asked at once. `value` is `expected_gain` less `cost` and `fallback_loss`."""

    tools: list[str]
    value: Decimal
    expected_gain: Decimal
    cost: Decimal
    wait_s: Decimal
    p_no_gain: Decimal
    fallback_loss: Decimal
    best_gain: list[Chance]
    """Each gain that can be the best one received, highest first."""


class Values:
    """The exact values of one scenario's options and plans."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        gains = {gain for tool in scenario.tools for gain in (tool.gain, tool.partial_gain)}
        self._levels = sorted(gains | {Fraction(0)})
        self._weights, self._unit = _common(self._levels)
        self._waits = {tool.name: micros(tool.wait_s) for tool in scenario.tools}
        self._expiry = micros(scenario.expires_after_s)
        self._available = micros(scenario.fallback.available_for_s)
        self._in_full = {t.name: self._alone(t, Fraction(1)) for t in scenario.tools}

    def asks(self, tools: Tools) -> list[Ask]:
        """The option of these tools: each is awaited for as long as its answer is of use."""
        return [Ask(name, self._waits[name]) for name in tools]

    def subsets(self) -> Iterator[Tools]:
        """Every option, those with fewer tools first."""
        for size in range(len(self._waits) + 1):
            yield from combinations(self._waits, size)

    @cached_property
    def ranked(self) -> dict[Tools, Fraction]:
        """Every option's value, best first. Of equals, the one with fewer tools leads."""
        values = [(tools, self.of(self.asks(tools))) for tools in self.subsets()]
        return dict(sorted(values, key=lambda item: item[1], reverse=True))

    @cached_property
    def best(self) -> Tools:
        return next(iter(self.ranked))

    def regret(self, value: Fraction) -> Fraction:
        return max(self.ranked[self.best] - value, Fraction(0))

    def lapses(self, wait: int) -> bool:
        """Whether the fallback is gone after this wait."""
        return min(wait, self._expiry) > self._available

    def cost(self, asks: Sequence[Ask]) -> Fraction:
        return sum((self.scenario.by_name[ask.tool].cost for ask in asks), Fraction(0))

    def of(self, asks: Sequence[Ask]) -> Fraction:
        """The incremental value of these requests over asking nothing."""
        gain, loss = self._terms(asks, self._curve(asks))
        return gain - self.cost(asks) - loss

    def option(self, tools: Tools) -> Option:
        """An option with its arithmetic."""
        asks = self.asks(tools)
        curve = below, whole = self._curve(asks)
        gain, loss = self._terms(asks, curve)
        chances = [
            Chance(decimal(level), decimal(Fraction(upto - under, whole)))
            for level, (under, upto) in zip(self._levels, pairwise([0, *below]), strict=True)
            if upto != under
        ]
        terms = self.ranked[tools], gain, self.cost(asks), Fraction(longest(asks), MICROS)
        value, expected_gain, cost, wait_s = map(decimal, terms)
        nothing = decimal(Fraction(below[0], whole))
        return Option(
            list(tools), value, expected_gain, cost, wait_s, nothing, decimal(loss), chances[::-1]
        )

    def _terms(self, asks: Sequence[Ask], curve: _Curve) -> tuple[Fraction, Fraction]:
        """The expected best gain, and the expected loss of the fallback."""
        below, whole = curve
        chances = (upto - under for under, upto in pairwise([0, *below]))
        gain = Fraction(sum(map(mul, chances, self._weights)), whole * self._unit)
        if not self.lapses(longest(asks)):
            return gain, Fraction(0)
        return gain, Fraction(below[0], whole) * self.scenario.fallback.value

    def _curve(self, asks: Sequence[Ask]) -> _Curve:
        """Upstreams are independent of one another, and so are the tools of one that is up."""
        certain: _Curve = [1] * len(self._levels), 1
        groups: dict[str | None, _Curve] = {}
        # A tool that is asked twice meets one fate, so only its longest wait counts.
        for name, wait in dict(sorted(asks)).items():
            tool, useful = self.scenario.by_name[name], self._waits[name]
            # Receipts are spread evenly over a tool's own wait, so a shorter one loses its share.
            own = self._alone(tool, Fraction(wait, useful)) if wait < useful else None
            group = groups.get(tool.upstream, certain)
            groups[tool.upstream] = _both(group, own or self._in_full[name])
        curve = groups.pop(None, certain)
        for upstream, (below, whole) in groups.items():
            down, parts = self.scenario.upstreams[str(upstream)].outage.as_integer_ratio()
            mixed = [down * whole + (parts - down) * share for share in below]
            curve = _both(curve, (mixed, whole * parts))
        return curve

    def _alone(self, tool: Tool, caught: Fraction) -> _Curve:
        """One tool's curve while its upstream is up, if this share of its receipts is awaited."""
        up = 1 - self.scenario.outage_of(tool)
        scale = caught / up if up else Fraction(0)
        complete, partial = tool.outcomes.complete * scale, tool.outcomes.partial * scale
        return _common(
            [
                1 - complete * (tool.gain > level) - partial * (tool.partial_gain > level)
                for level in self._levels
            ]
        )


def longest(asks: Sequence[Ask]) -> int:
    """How long a policy waits before it acts."""
    return max((ask.wait for ask in asks), default=0)


def named(tools: Sequence[str]) -> str:
    """An option as a table or a sentence names it."""
    return " + ".join(tools) or "nothing"


def _common(numbers: list[Fraction]) -> _Curve:
    whole = lcm(*(number.denominator for number in numbers))
    return [int(number * whole) for number in numbers], whole


def _both(one: _Curve, other: _Curve) -> _Curve:
    return list(map(mul, one[0], other[0])), one[1] * other[1]
