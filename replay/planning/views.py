"""A policy, and what it is shown: its own copies of plain data, which lead to nothing else."""

from decimal import Decimal
from typing import Any, Protocol

from tracestore.replay.codec import Json
from tracestore.replay.planning.plans import deciding
from tracestore.replay.planning.scenario import Status


class View(dict[str, Any]):
    """A dict whose members can also be read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no {name} among {', '.join(self)}") from None


class Receipts(list[View]):
    """What arrived in time, earliest first, as `{tool, status, confirmed, after_s}`."""

    __slots__ = ()

    @property
    def status(self) -> Status:
        """The status that picks the plan's branch."""
        return deciding(receipt.status for receipt in self)

    @property
    def confirmed(self) -> bool | None:
        """What the answers said, or None if none came."""
        return next((one.confirmed for one in self if one.confirmed is not None), None)


class Policy(Protocol):
    def plan(self, scenario: Any, /) -> Any: ...

    def act(self, plan: Any, receipts: Receipts, /) -> Any: ...


def view(data: Json) -> Any:
    """A fresh copy of `data` with floats for fractions, so that `json.dumps` and `*` just work."""
    kind = type(data)
    if kind is dict:
        return View({name: view(member) for name, member in data.items()})
    if kind is list:
        return [view(item) for item in data]
    return float(data) if kind is Decimal else data
