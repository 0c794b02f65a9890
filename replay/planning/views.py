"""A policy, and what it is shown: its own copies of plain data, which lead to nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from tracestore.replay.errors import TracestoreError
from tracestore.replay.planning.plans import REFUTED, deciding
from tracestore.replay.planning.scenario import Status
from tracestore.replay.values.codec import Json

_CONVERTED = frozenset([dict, list, Decimal])


class View(dict[str, Any]):
    """A dict whose members can also be read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name} among {', '.join(self)}") from None


class Receipts(list[View]):
    """What arrived in time, earliest first, as `{tool, status, confirmed, after_s}`.

    `confirmed` is what the answers said, or None if none came. Where they disagree, it is what the
    most accurate tool said.
    """

    __slots__ = ("confirmed",)

    def __init__(self, receipts: Iterable[View] = (), confirmed: bool | None = None) -> None:
        super().__init__(receipts)
        self.confirmed = confirmed

    @property
    def status(self) -> Status:
        """The status that picks the plan's branch."""
        return deciding(receipt.status for receipt in self)


class NoPlan(Exception):
    """A policy has no plan for a reason that is no fault of planning, so nothing is graded."""


class PolicyUnusable(TracestoreError):
    """A policy is set up so that no episode could be played, which ends the run."""


class Policy(Protocol):
    def plan(self, scenario: Any, /) -> Any: ...

    def act(self, plan: Any, receipts: Receipts, /) -> Any: ...


@dataclass(frozen=True, slots=True, eq=False)
class Steady:
    """A policy that always states one plan, and keeps to it."""

    stated: dict[str, Any]

    def plan(self, scenario: Any, /) -> dict[str, Any]:
        return self.stated

    def act(self, plan: Any, receipts: Receipts, /) -> Any:
        return plan["branches"][REFUTED if receipts.confirmed is False else receipts.status]


def view(data: Json) -> Any:
    """A fresh copy of `data` with floats for fractions, so that `json.dumps` and `*` just work."""
    kind = type(data)
    if kind is dict:
        copy = View(data)
        for name, member in data.items():
            if type(member) in _CONVERTED:
                copy[name] = view(member)
        return copy
    if kind is list:
        return [view(item) for item in data]
    return float(data) if kind is Decimal else data
