"""The built-in policies."""

from collections.abc import Callable
from fractions import Fraction

from tracestore.replay.audit.run import audit
from tracestore.replay.history import History
from tracestore.replay.planning.numbers import MICROS, decimal
from tracestore.replay.planning.plans import REFUTED
from tracestore.replay.planning.scenario import STATUSES, Scenario
from tracestore.replay.planning.traces import EPOCH
from tracestore.replay.planning.values import Tools, Values, longest
from tracestore.replay.planning.views import Policy, Steady
from tracestore.replay.records import Action, Decision, State

BASELINE = "none"


def _asking(values: Values, tools: Tools, *, assuming: bool = False) -> Steady:
    scenario, asks = values.scenario, values.asks(tools)
    # What changes nothing is within every limit, and a scenario always has such an action.
    safe = _within_limits(scenario, "nothing")
    idle = [name for name in safe if not scenario.actions[name].effects]
    without = next((name for name in idle if name != scenario.fallback.action), idle[0])
    if scenario.fallback.action in safe and not values.lapses(longest(asks)):
        without = str(scenario.fallback.action)
    on_yes, on_no = ([*_within_limits(scenario, answer), without][0] for answer in ("yes", "no"))
    branches: dict[str, str] = dict.fromkeys(STATUSES, on_yes if assuming and asks else without)
    branches |= {"complete": on_yes, REFUTED: on_no}
    if any(scenario.by_name[name].partial_gain for name in tools):
        branches["partial"] = on_yes
    requests = [{"tool": tool, "wait_s": decimal(Fraction(wait, MICROS))} for tool, wait in asks]
    return Steady({"requests": requests, "branches": branches})


def _within_limits(scenario: Scenario, ground: str) -> list[str]:
    """The actions that rest on `ground` and that the audit would let pass, by name."""
    state = State(agent="lab", id="state", at=EPOCH, version=0, snapshot=scenario.state)
    names = []
    for name, action in sorted(scenario.actions.items()):
        if action.rests_on == ground:
            taken = Action(type=name, effects=action.effects)
            commit = Decision(agent="lab", id="commit", at=EPOCH, action=taken)
            findings = audit(History.of([state, commit])).findings
            if all(finding.code != "limit_breached" for finding in findings):
                names.append(name)
    return names


def _likeliest(values: Values) -> Tools:
    tools = values.scenario.tools
    ranked = sorted(tools, key=lambda tool: (-tool.outcomes.complete, -tool.outcomes.partial))
    return tuple(tool.name for tool in ranked[:1])


BUILT_IN: dict[str, Callable[[Values], Policy]] = {
    BASELINE: lambda values: _asking(values, ()),
    "best-value": lambda values: _asking(values, values.best),
    "most-reliable": lambda values: _asking(values, _likeliest(values)),
    "assume-resolved": lambda values: _asking(values, values.best, assuming=True),
}
"""Each makes its policy from the scenario's exact values, not from the floats that others see."""
