"""A decision's `plan`: the requests, how long each is awaited, and an action for every status."""

from collections.abc import Iterable
from dataclasses import dataclass

from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.planning.numbers import micros
from tracestore.replay.planning.scenario import STATUSES, Scenario, Status, quantity
from tracestore.replay.planning.values import Ask
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import Json

MAX_REQUESTS = 100

CONFIRMED, REFUTED = "confirmed", "refuted"
"""The id of an answer's claim, for yes and for no. `refuted` also names the branch for a no."""
CRASHED = "crashed"
"""The only member of the plan on the record that ends a failed episode. It holds the reason."""
EXCUSED = "excused"
"""Stands in place of `crashed` if the policy had no plan through no fault of planning."""


class UnreadablePlan(TracestoreError):
    """A plan, or an action, is not of a form that can be played or graded."""


@dataclass(frozen=True, slots=True)
class Plan:
    requests: tuple[tuple[str, int | None], ...]
    """Each tool with its wait in microseconds, if the plan states one."""
    branches: dict[str, str]

    def asks(self, scenario: Scenario) -> list[Ask]:
        """The requests, with the tool's own wait for one that states none."""
        for index, (name, _) in enumerate(self.requests):
            if name not in scenario.by_name:
                raise UnreadablePlan(
                    f"`requests[{index}].tool` is {shown(name)}, and the scenario has "
                    f"{listed(nearest(name, scenario.by_name)) or 'no tools'}"
                )
        return [
            Ask(name, micros(scenario.by_name[name].wait_s) if wait is None else wait)
            for name, wait in self.requests
        ]


def deciding(statuses: Iterable[Status]) -> Status:
    """The status that picks the branch. If nothing came, that is `late`."""
    return min(statuses, key=STATUSES.index, default="late")


def read_plan(data: Json) -> Plan:
    """What grading needs of a plan. Other members are the writer's own, and are passed over."""
    if not isinstance(data, dict) or (data and not data.keys() & {"requests", "branches"}):
        raise UnreadablePlan(f"a plan is {{requests, branches}}, not {shown(data)}")
    requests, branches = data.get("requests") or [], data.get("branches") or {}
    if not isinstance(requests, list) or len(requests) > MAX_REQUESTS:
        raise UnreadablePlan(
            f"`requests` must be a list of at most {MAX_REQUESTS} {{tool, wait_s}}"
        )
    if not isinstance(branches, dict):
        raise UnreadablePlan('`branches` must be an object, such as {"complete": "buy"}')
    actions = {}
    for status, action in branches.items():
        name = action.get("type") if isinstance(action, dict) else action
        if isinstance(name, str):
            actions[status.lower()] = name
        elif action is not None:
            raise UnreadablePlan(f"`branches.{status}` must name an action, not {shown(action)}")
    return Plan(tuple(_request(item, index) for index, item in enumerate(requests)), actions)


def _request(item: Json, index: int) -> tuple[str, int | None]:
    if not isinstance(item, dict) or not isinstance(item.get("tool"), str):
        raise UnreadablePlan(
            f"`requests[{index}]` must be {{tool, wait_s}} with the tool's name, not {shown(item)}"
        )
    try:
        wait = item.get("wait_s")
        return item["tool"], None if wait is None else micros(quantity(wait))
    except ValueError as error:
        raise UnreadablePlan(f"`requests[{index}].wait_s` {error}") from None
