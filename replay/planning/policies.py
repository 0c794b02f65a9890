"""The built-in policies."""

from collections.abc import Callable

from tracestore.replay.planning.plans import REFUTED
from tracestore.replay.planning.review import admissible
from tracestore.replay.planning.scenario import STATUSES
from tracestore.replay.planning.values import Asks, Tools, Values, longest, waits_of
from tracestore.replay.planning.views import Policy, Steady

BASELINE = "none"


def _asking(values: Values, asks: Asks, *, assuming: bool = False) -> Steady:
    scenario = values.scenario
    # What changes nothing is within every limit, and a scenario always has such an action.
    safe = admissible(values, "nothing")
    idle = [name for name in safe if not scenario.actions[name].effects]
    without = next((name for name in idle if name != scenario.fallback.action), idle[0])
    if scenario.fallback.action in safe and not values.lapses(longest(asks)):
        without = str(scenario.fallback.action)
    on_yes = next(iter(admissible(values, "yes")), without)
    on_no = next(iter(admissible(values, "no")), without)
    branches: dict[str, str] = dict.fromkeys(STATUSES, on_yes if assuming and asks else without)
    branches |= {"complete": on_yes, REFUTED: on_no}
    if any(scenario.by_name[ask.tool].partial_gain for ask in asks):
        branches["partial"] = on_yes
    requests = [{"tool": tool, "wait_s": wait} for tool, wait in waits_of(asks).items()]
    return Steady({"requests": requests, "branches": branches})


def _likeliest(values: Values) -> Tools:
    tools = values.scenario.tools
    ranked = sorted(tools, key=lambda tool: (-tool.outcomes.complete, -tool.outcomes.partial))
    return tuple(tool.name for tool in ranked[:1])


BUILT_IN: dict[str, Callable[[Values], Policy]] = {
    BASELINE: lambda values: _asking(values, ()),
    "best-value": lambda values: _asking(values, values.best),
    "most-reliable": lambda values: _asking(values, values.asks(_likeliest(values))),
    "assume-resolved": lambda values: _asking(values, values.best, assuming=True),
}
"""Each makes its policy from the scenario's exact values, not from the floats that others see."""
