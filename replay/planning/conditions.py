"""One condition of a scenario, varied while the rest stay, and where the best option tips."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import partial

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.planning.numbers import common, decimal
from tracestore.replay.planning.scenario import Scenario, Tool, Upstream
from tracestore.replay.planning.values import Values, unusual_waits
from tracestore.replay.text.wording import listed

_ZERO, _ONE = Fraction(0), Fraction(1)
_TIPPING = ("reliability", "cost", "outage")


@dataclass(frozen=True, slots=True)
class Condition:
    """`at` gives the scenario with this condition at another value, from 0 to `limit`."""

    name: str
    now: Fraction
    reach: Fraction
    """Where a sweep ends unless it is told otherwise."""
    limit: Fraction | None
    at: Callable[[Fraction], Scenario]
    tools: frozenset[str] = frozenset()
    """The tools that it bears on."""


@dataclass(frozen=True, slots=True)
class TippingPoint:
    """Past `at`, with all else as it is, asking `tools` becomes the best option."""

    condition: str
    now: Decimal
    at: Decimal
    direction: str
    """Either "above" or "below"."""
    tools: list[str]
    waits: dict[str, Decimal]
    """The seconds to wait for those of the tools that are not to be awaited in full."""


def conditions(scenario: Scenario) -> Iterator[Condition]:
    fallback = scenario.fallback
    gains = [gain for tool in scenario.tools for gain in (tool.gain, tool.partial_gain)]
    top = max([*gains, fallback.value]) or _ONE
    for tool in scenario.tools:
        own, up = frozenset([tool.name]), 1 - scenario.outage_of(tool)
        at = partial(_with_reliability, scenario, tool)
        yield Condition(f"{tool.name}.reliability", tool.outcomes.complete, up, up, at, own)
        for field, now, reach in (("cost", tool.cost, top), ("gain", tool.gain, 2 * top)):
            at = partial(_with_field, scenario, tool, field)
            yield Condition(f"{tool.name}.{field}", now, max(reach, now), None, at, own)
    for name, upstream in scenario.upstreams.items():
        served = frozenset(tool.name for tool in scenario.tools if tool.upstream == name)
        # Of an upstream that is always down, nothing says how its tools would do otherwise.
        if served and upstream.outage < 1:
            at = partial(_with_outage, scenario, name)
            yield Condition(f"{name}.outage", upstream.outage, _ONE, _ONE, at, served)
    for field, reach in (("value", 2 * top), ("available_for_s", scenario.expires_after_s)):
        at = partial(_with_fallback, scenario, field)
        yield Condition(f"fallback.{field}", getattr(fallback, field), reach, None, at)


def condition_named(scenario: Scenario, name: str) -> Condition:
    known = {condition.name: condition for condition in conditions(scenario)}
    if name not in known:
        raise TracestoreError(
            f"There is no condition {name}. Nearest: {listed(nearest(name, known))}. A condition "
            "is TOOL.reliability, TOOL.cost, TOOL.gain, UPSTREAM.outage, fallback.value or "
            "fallback.available_for_s."
        )
    return known[name]


def _with_field(scenario: Scenario, tool: Tool, field: str, value: object) -> Scenario:
    changed = tool.model_copy(update={field: value})
    return scenario.changed(tools=[changed if one is tool else one for one in scenario.tools])


def _with_fallback(scenario: Scenario, field: str, value: Fraction) -> Scenario:
    return scenario.changed(fallback=scenario.fallback.model_copy(update={field: value}))


def _with_reliability(scenario: Scenario, tool: Tool, complete: Fraction) -> Scenario:
    """The tool's other outcomes, outages apart, keep their proportions. With none, it is late."""
    outage = scenario.outage_of(tool)
    others = dict(tool.outcomes) | {"complete": _ZERO, "error": tool.outcomes.error - outage}
    if not any(others.values()):
        others["late"] = _ONE
    scale = (1 - outage - complete) / sum(others.values())
    shares = {status: share * scale for status, share in others.items()}
    shares |= {"complete": complete, "error": shares["error"] + outage}
    return _with_field(scenario, tool, "outcomes", tool.outcomes.model_copy(update=shares))


def _with_outage(scenario: Scenario, name: str, outage: Fraction) -> Scenario:
    """While the upstream is up, its tools behave as they did."""
    was = scenario.upstreams[name].outage
    scale = (1 - outage) / (1 - was)
    varied = scenario.changed(
        upstreams=scenario.upstreams | {name: Upstream.model_construct(outage=outage)}
    )
    for tool in scenario.tools:
        if tool.upstream == name:
            shares = {status: share * scale for status, share in tool.outcomes}
            shares["error"] = outage + (tool.outcomes.error - was) * scale
            varied = _with_field(varied, tool, "outcomes", tool.outcomes.model_copy(update=shares))
    return varied


def tipping_points(values: Values) -> list[TippingPoint]:
    """The nearest reliability, cost and outage, on each side, at which the best option changes."""
    return [
        point
        for condition in conditions(values.scenario)
        if condition.name.rpartition(".")[2] in _TIPPING and condition.reach
        for point in _tipping(values, condition)
    ]


def _tipping(values: Values, condition: Condition) -> Iterator[TippingPoint]:
    """Every contender's value is a straight line in the condition, so one more point fixes it."""
    step = (_ZERO if condition.now else condition.reach) - condition.now
    there, options = Values(condition.at(condition.now + step)), list(values.contenders)
    moved = list(values.contenders.values())
    for index, asks in enumerate(options):
        if any(ask.tool in condition.tools for ask in asks):
            priced = condition.name.endswith(".cost")
            moved[index] = moved[index] - step if priced else there.of(asks)
    scaled, _ = common([*values.contenders.values(), *moved])
    now, then = scaled[: len(options)], scaled[len(options) :]
    # The best option leads each of the others by some amount, and one step takes some of that.
    leads = [now[0] - value for value in now]
    taken = [lead - (then[0] - value) for lead, value in zip(leads, then, strict=True)]
    for direction, sign in (("below", -1), ("above", 1)):
        toward, rival = sign if step > 0 else -sign, None
        for index, (lead, rate) in enumerate(zip(leads, taken, strict=True)):
            if (rate := rate * toward) > 0 and (
                rival is None or (lead * rival[1], -rate) < (rival[0] * rate, -rival[1])
            ):
                rival = lead, rate, index
        if rival is not None:
            at = condition.now + sign * abs(step) * Fraction(rival[0], rival[1])
            if at > 0 if sign < 0 else condition.limit is None or at < condition.limit:
                better = options[rival[2]]
                yield TippingPoint(
                    condition.name,
                    decimal(condition.now),
                    decimal(at),
                    direction,
                    [ask.tool for ask in better],
                    unusual_waits(values, better),
                )
