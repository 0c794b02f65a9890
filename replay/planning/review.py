"""What can be said of a plan before any answer: its regret, its waste and where it is fragile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.planning.numbers import figure, seconds
from tracestore.replay.planning.plans import REFUTED, Plan
from tracestore.replay.planning.scenario import Ground
from tracestore.replay.planning.traces import EPOCH
from tracestore.replay.planning.values import Ask, Values, described, longest
from tracestore.replay.records.models import Action, Decision, State
from tracestore.replay.rules.audit import audit
from tracestore.replay.text.wording import listed

FAILURES = ("inconclusive", "error", "late")


class Note(NamedTuple):
    """Something to say about a decision. `topic` is a score, "unnecessary" or "fragile"."""

    topic: str
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Review:
    value: Fraction
    regret: Fraction
    notes: list[Note]


def review(values: Values, plan: Plan) -> Review:
    """Raises UnreadablePlan if the plan asks a tool that the scenario lacks."""
    asks = plan.asks(values.scenario)
    value = values.of(asks)
    notes = [*_unnecessary(values, asks, value), *_no_fallback(values, plan, asks)]
    code, asking = "regret", f"Asking {described(values, asks)}"
    if asks and _idle(values, plan, "complete"):
        name = plan.branches["complete"]
        message = f"Even on a complete answer the plan is to {name}, which needs no answer."
        notes.append(Note("fragile", "answer_unused", message))
        tools = [values.scenario.by_name[ask.tool] for ask in asks]
        on_partial = "partial" in plan.branches and not _idle(values, plan, "partial")
        if on_partial and any(tool.partial_gain and tool.outcomes.partial for tool in tools):
            notes.append(Note("ev_consistency", "answer_unused", message))
        else:
            code, asking = "answer_unused", f"{asking} and acting on no answer"
            value = values.unheeded(asks)
    if regret := values.regret(value):
        best = f"asking {described(values, values.best)} is worth {figure(values.best_value)}"
        message = f"{asking} is worth {figure(value)}, and {best}: a regret of {figure(regret)}."
        notes.append(Note("ev_consistency", code, message))
    return Review(value, regret, notes)


@lru_cache(maxsize=8)
def admissible(values: Values, ground: Ground) -> tuple[str, ...]:
    """The actions that rest on `ground` and in which the audit finds no breach, sorted."""
    state = State(agent="lab", id="state", at=EPOCH, version=0, snapshot=values.scenario.state)
    names = []
    for name, action in sorted(values.scenario.actions.items()):
        if action.rests_on == ground:
            taken = Action(type=name, effects=action.effects)
            commit = Decision(agent="lab", id="commit", at=EPOCH, action=taken)
            findings = audit(Links(History.of([state, commit]))).findings
            if all(finding.code != "limit_breached" for finding in findings):
                names.append(name)
    return tuple(names)


def _unnecessary(values: Values, asks: list[Ask], value: Fraction) -> Iterator[Note]:
    for index, ask in enumerate(asks):
        without = values.of(asks[:index] + asks[index + 1 :])
        if without >= value:
            message = (
                f"The plan is worth {figure(value)} with its request to {ask.tool}, and "
                f"{figure(without)} without it."
            )
            yield Note("unnecessary", ask.tool, message)


def _no_fallback(values: Values, plan: Plan, asks: list[Ask]) -> Iterator[Note]:
    # Of an action that the scenario does not list, nothing is known.
    unfit = {None, *values.scenario.actions}.difference(admissible(values, "nothing"))
    unsafe = [status for status in FAILURES if plan.branches.get(status) in unfit]
    reasons = []
    if values.lapses(wait := longest(asks)):
        available = figure(values.scenario.fallback.available_for_s, 0)
        reasons.append(f"it waits {seconds(wait)}, and the fallback is gone after {available} s")
    if asks and unsafe:
        reasons.append(
            f"for {listed(unsafe)} it names no action that needs no answer and keeps the limits"
        )
    if reasons:
        message = f"The plan keeps no admissible fallback: {'; '.join(reasons)}."
        yield Note("fragile", "no_fallback", message)


def _idle(values: Values, plan: Plan, status: str) -> bool:
    """Whether the plan meets an answer of this status, yes or no, with what needs no answer."""
    idle = {name for name, one in values.scenario.actions.items() if one.rests_on == "nothing"}
    name = plan.branches.get(status)
    return {name, plan.branches.get(REFUTED, name)} <= idle


def shared_upstreams(upstreams: Mapping[str, str | None]) -> Iterator[Note]:
    """Given the upstream of each tool that a plan asks, a note if some of them fail together."""
    served: dict[str, list[str]] = {}
    for tool, upstream in upstreams.items():
        if upstream is not None:
            served.setdefault(upstream, []).append(tool)
    shared = [f"{listed(tools)} on {name}" for name, tools in served.items() if len(tools) > 1]
    if shared:
        message = f"The plan counts on tools that one outage stops together: {'; '.join(shared)}."
        yield Note("fragile", "shared_upstream", message)
