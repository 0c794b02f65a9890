"""Pairs of scenarios that lie on the two sides of a tipping point, made from a seed.

Every scenario has a `rich` tool and a `reliable` one, which is also quicker and cheaper. That makes
four options. Six cases in a row cross the six borders between them, so each option is the best in
a quarter of the scenarios. So is the tool of either name, and the tool in either place of the list.
Whatever habit a model has, it then scores `CHANCE`.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from random import Random
from typing import Any

from tracestore.replay.planning.conditions import condition_named
from tracestore.replay.planning.scenario import Scenario, parse_scenario
from tracestore.replay.planning.values import Values

OPTIONS = ("nothing", "reliable", "rich", "both")
CONDITIONS = ("reliability", "cost", "fallback")
CHANCE = 1 / len(OPTIONS)
MARGIN = Fraction(1, 4)
"""How far the best option leads the next, at least, so that no case is a near tie."""

_BORDERS = list(combinations(OPTIONS, 2))
_NAMES = ("north", "south")


@dataclass(frozen=True, slots=True)
class PlanningCase:
    number: int
    condition: str
    sides: tuple[Scenario, Scenario]
    """They differ in that condition alone."""
    rich: str
    """The name of the rich tool."""

    def option_of(self, tools: set[str]) -> str:
        return _option(tools, self.rich)


def _option(tools: set[str], rich: str) -> str:
    if len(tools) == 1:
        return "rich" if rich in tools else "reliable"
    return "both" if tools else "nothing"


def planning_case(seed: int, number: int) -> PlanningCase:
    """The case of this number, from 1. It is the same however many cases a run has."""
    block, place = divmod(number - 1, len(_BORDERS))
    border, condition = _BORDERS[place], CONDITIONS[(block + place) % len(CONDITIONS)]
    rich_first = _balanced(f"{seed} {block} order", place)
    names = _NAMES if _balanced(f"{seed} {block} names", place) else _NAMES[::-1]
    random = Random(f"{seed} {number} planning")
    while True:
        data = _draw(random, names, border)
        name, grid = _range(random, condition, data)
        if not rich_first:
            data["tools"].reverse()
        if sides := _sides(parse_scenario(data), name, grid, border, names[0]):
            return PlanningCase(number, condition, sides, names[0])


def _balanced(seed: str, place: int) -> bool:
    """A coin for each case of a block, that shows heads in one of each rich or reliable pair."""
    random = Random(seed)
    coins = [random.random() < 0.5 for _ in _BORDERS]
    for tool in ("reliable", "rich"):
        one, other = (_BORDERS.index(border) for border in (("nothing", tool), (tool, "both")))
        coins[other] = not coins[one]
    return coins[place]


def _draw(random: Random, names: tuple[str, ...], border: tuple[str, ...]) -> dict[str, Any]:
    def halves(low: float, high: float) -> float:
        return random.randint(int(2 * low), int(2 * high)) / 2

    # Asking both can border on asking nothing only where two tools save the fallback more often.
    pressed = border == ("nothing", "both")
    gain = random.randint(4, 12)
    # Most draws cross no border, or another. A dear second tool makes these two more common.
    spare = border in (("nothing", "rich"), ("reliable", "rich"))
    cost = halves(gain / 3, gain * 0.8) if spare else halves(0.5, 3 if pressed else gain * 0.8)
    reliable = _tool(names[1], cost, gain, random.choice([10, 12, 15]))
    rich = _tool(
        names[0], cost + halves(0.5, 4), gain + random.randint(2, 12), 5 * random.randint(5, 10)
    )
    reliable["outcomes"] = _odds(random.randint(13, 18), "error")
    rich["outcomes"] = _odds(random.randint(6, 12), "late")
    fallback = {
        "value": random.randint(10, 90) if pressed else random.randint(0, 16),
        "available_for_s": random.choice([1, 2] if pressed else [2, 5, 15, 20]),
    }
    return {
        "expires_after_s": 60,
        "fallback": fallback,
        "tools": [rich, reliable],
        "p_confirmed": 0.6,
        "actions": {"buy": {"/portfolio/X": 1}, "hold": {}},
    }


def _tool(name: str, cost: float, gain: int, wait: int) -> dict[str, Any]:
    return {"name": name, "cost": cost, "gain": gain, "wait_s": wait}


def _odds(twentieths: int, otherwise: str) -> dict[str, float]:
    return {"complete": twentieths / 20, otherwise: (20 - twentieths) / 20}


def _range(random: Random, condition: str, data: dict[str, Any]) -> tuple[str, list[Fraction]]:
    """What to vary, and over which values. The reliable tool stays the likelier and the cheaper."""
    if condition == "fallback":
        return "fallback.value", [
            Fraction(n) for n in (0, 2, 4, 6, 10, 15, 20, 30, 50, 80, 120, 200)
        ]
    rich, reliable = data["tools"]
    varied = random.choice([rich, reliable])
    if condition == "cost":
        low, high = (int(2 * tool["cost"]) for tool in (reliable, rich))
        steps, size = range(low + 1, 33) if varied is rich else range(high), 2
    else:
        low, high = (round(20 * tool["outcomes"]["complete"]) for tool in (rich, reliable))
        steps, size = range(1, high) if varied is rich else range(low + 1, 20), 20
    return f"{varied['name']}.{condition}", [Fraction(step, size) for step in steps]


def _sides(
    scenario: Scenario, name: str, grid: list[Fraction], border: tuple[str, ...], rich: str
) -> tuple[Scenario, Scenario] | None:
    """The nearest clear scenarios on the two sides of `border`, if that is the first crossed."""
    at = condition_named(scenario, name).at
    low = at(grid[0])
    first = _clear_best(low, rich)
    if first not in border or _clear_best(at(grid[-1]), rich) == first:
        return None
    for high in map(at, grid[1:]):
        if (best := _clear_best(high, rich)) == first:
            low = high
        elif best is not None:
            return (low, high) if best in border else None
    return None


def _clear_best(scenario: Scenario, rich: str) -> str | None:
    """The best option, if it is best at its full waits and leads every other by the margin."""
    values = Values(scenario)
    tools = tuple(ask.tool for ask in values.best)
    rival = next(v for asks, v in values.contenders.items() if tuple(a.tool for a in asks) != tools)
    if values.best != values.asks(tools) or values.best_value - rival < MARGIN:
        return None
    return _option(set(tools), rich)
