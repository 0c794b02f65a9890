from decimal import Decimal
from fractions import Fraction
from itertools import product
from math import prod

import pytest
from hypothesis import given, settings

from tests.planning.scenarios import earnings, scenarios, ten_tools, tool
from tracestore.replay.planning.conditions import condition_named, tipping_points
from tracestore.replay.planning.numbers import Mean, decimal, figure, rate
from tracestore.replay.planning.scenario import parse_scenario
from tracestore.replay.planning.values import Ask, Values


def values_of(data):
    return Values(parse_scenario(data))


def by_enumeration(scenario, names):
    """The value of an option, from every combination of outages and statuses."""
    tools = [scenario.by_name[name] for name in names]
    lapses = any(one.wait_s > scenario.fallback.available_for_s for one in tools)
    total = -sum(one.cost for one in tools)
    for downs in product([True, False], repeat=len(scenario.upstreams)):
        down = dict(zip(scenario.upstreams, downs, strict=True))
        weight = prod(u.outage if down[n] else 1 - u.outage for n, u in scenario.upstreams.items())
        if not weight:
            continue
        fates = []
        for one in (one for one in tools if not down.get(one.upstream)):
            up = 1 - scenario.outage_of(one)
            full, part = one.outcomes.complete / up, one.outcomes.partial / up
            fates.append([(one.gain, full), (one.partial_gain, part), (0, 1 - full - part)])
        for fate in product(*fates):
            best = max((gain for gain, _ in fate), default=0)
            worth = best or -scenario.fallback.value * lapses
            total += weight * prod(chance for _, chance in fate) * worth
    return total


@given(scenarios(most=4))
def test_values_equal_a_full_enumeration(data):
    values = values_of(data)
    assert len(values.ranked) == 2 ** len(data["tools"])
    assert values.ranked == {
        names: by_enumeration(values.scenario, names) for names in values.ranked
    }
    assert list(values.ranked.values()) == sorted(values.ranked.values(), reverse=True)


@given(scenarios())
def test_no_waits_at_all_beat_the_best(data):
    values = values_of(data)
    waits = [None, *(seconds * 10**6 for seconds in (3, 5, 20, 20.5, 21, 40, 60))]
    worth = [
        values.of(
            [Ask(one["name"], int(w)) for one, w in zip(data["tools"], each, strict=True) if w]
        )
        for each in product(waits, repeat=len(data["tools"]))
    ]
    assert max(worth) == values.best_value == values.of(values.best)
    assert max(values.option(tools).best_value for tools in values.ranked) == decimal(max(worth))


def test_an_option_shows_its_arithmetic():
    option = values_of(earnings()).option(("transcript",))
    terms = option.expected_gain, option.cost, option.p_no_gain, option.fallback_loss, option.value
    assert list(map(str, terms)) == ["6.1", "1.5", "0.3", "0.6", "4"]
    assert [(str(one.gain), str(one.probability)) for one in option.best_gain] == [
        ("10", "0.55"),
        ("4", "0.15"),
        ("0", "0.3"),
    ]


@pytest.mark.parametrize(("available", "value"), [(45, "4.6"), (44.999, "4")])
def test_the_fallback_is_lost_only_by_a_longer_wait(available, value):
    values = values_of(earnings(fallback={"value": 2, "available_for_s": available}))
    assert values.ranked["transcript",] == Fraction(value)


def test_large_and_fine_amounts_stay_exact():
    fine = tool("t", "0.000000000000000000001", 10**24, 1, {"complete": 0.1, "late": 0.9})
    assert values_of(earnings(tools=[fine])).option(("t",)).value == Decimal(
        "99999999999999999999999.999999999999999999999"
    )


def test_of_equal_options_the_smaller_leads():
    free = tool("idle", 0, 0, 1, {"complete": 1})
    assert list(values_of(earnings(tools=[free])).ranked) == [(), ("idle",)]


def test_ten_tools():
    values = values_of(ten_tools())
    assert len(values.ranked) == 1024
    first = next(iter(values.ranked))
    assert values.ranked[first] == by_enumeration(values.scenario, first)


def test_a_tipping_cost_is_the_lead_over_the_best_option_without_the_tool():
    points = {(p.condition, p.direction): p for p in tipping_points(values_of(earnings()))}
    point = points["transcript.cost", "above"]
    assert (point.at, point.tools) == (Decimal("3.4"), ["headline"])


@settings(max_examples=25)
@given(scenarios())
def test_the_best_option_holds_up_to_each_tipping_point_and_no_further(data):
    values, step = values_of(data), Fraction(1, 10**12)
    points = {(point.condition, point.direction): point for point in tipping_points(values)}
    names = [f"{one['name']}.{kind}" for one in data["tools"] for kind in ("cost", "reliability")]
    used = {one["upstream"] for one in data["tools"]} - {None}
    names += [f"{name}.outage" for name in used if data["upstreams"][name]["outage"] < 1]
    for name, (direction, sign) in product(names, [("below", -1), ("above", 1)]):
        condition = condition_named(values.scenario, name)
        point = points.get((name, direction))
        end = 0 if sign < 0 else 1000 if condition.limit is None else condition.limit
        edge = Values(condition.at(Fraction(point.at if point else end)))
        assert edge.regret(edge.of(values.best)) < step
        if point:
            past = Values(condition.at(Fraction(point.at) + sign * step))
            asks = past.hurried if point.waits else past.asks
            assert past.of(asks(tuple(point.tools))) == past.best_value
            assert past.regret(past.of(values.best)) > 0


def test_a_varied_scenario_still_adds_up():
    scenario = parse_scenario(earnings())
    varied = condition_named(scenario, "vendor.outage").at(Fraction("0.525"))
    assert varied.by_name["headline"].outcomes.complete == Fraction("0.45")
    for changed in (varied, condition_named(scenario, "headline.reliability").at(Fraction(0))):
        for one in changed.tools:
            assert sum(share for _, share in one.outcomes) == 1
            assert one.outcomes.error >= changed.outage_of(one)


def test_numbers_as_people_read_them():
    assert str(decimal(Fraction(1, 3))) == "0." + "3" * 34
    assert [str(decimal(Fraction(n))) for n in (0, 100, "-0.125")] == ["0", "100", "-0.125"]
    numbers = 0, "3.8", "1/3", "0.0000123456", 1200
    assert [figure(Fraction(n)) for n in numbers] == [
        "0.00",
        "3.80",
        "0.3333",
        "0.0000123",
        "1200.00",
    ]


def test_intervals_match_the_tables():
    found = rate(20, 100)
    assert (found.low, found.high) == pytest.approx((0.1334, 0.2888), abs=1e-4)
    assert (rate(0, 30).low, rate(30, 30).high) == (0, 1)
    mean = Mean()
    for value in range(1, 11):
        assert mean.interval() is None
        mean.add(Fraction(value))
    assert mean.interval() == pytest.approx((3.334, 7.666), abs=0.005)
