"""Passes a venue's reports to a recorder, in each of the ways in which users wire that up.

It passes on every report as it comes, repeats included, and keeps no books.
"""

from dataclasses import dataclass
from decimal import Decimal

from tests.simulator.oracle import pointer
from tests.simulator.venue import AMENDMENTS, FILLS

LINKS = ("commit", "client_id", "venue_id")
LEGS = ("none", "in_fill", "own_id", "same_id")


@dataclass(frozen=True)
class Wiring:
    link: str = "client_id"
    """How a report names its order: by the commit, by an id that the commit states, or by the
    venue's id, which the recorder learns from an acknowledgement that may come after the fills."""
    legs: str = "none"
    """Cash and fees go unrecorded, in the fill's effects, or in an outcome of their own, which has
    an id of its own or the fill's."""
    names_cash: bool = False
    """Whether an order's effects hold an estimate of its cost."""
    number: type = Decimal
    """What amounts are passed as: Decimal, float or str."""

    def effects(self, symbol, quantity, price):
        """The effects of an order."""
        effects = {pointer(symbol): quantity}
        if self.names_cash and self.legs != "none":
            effects["/cash"] = -quantity * price
        return self.amounts(effects)

    def amounts(self, effects):
        return {where: self.number(amount) for where, amount in effects.items()}

    def calls(self, report, commit_id=None):
        """The keywords of each `Recorder.fill` that this report calls for."""
        link = self._link(report, commit_id)
        if not report.fill_id:
            return [{**link, "status": report.status}]
        link["filled_at"] = report.at
        quantity = {pointer(report.symbol): report.quantity}
        legs = {"/cash": -report.quantity * report.price - report.fee, "/fees": report.fee}
        parts = [(report.fill_id, quantity | (legs if self.legs == "in_fill" else {}))]
        if self.legs == "own_id":
            parts.append((f"{report.symbol} {report.fill_id} cash", legs))
        elif self.legs == "same_id":
            parts.append((report.fill_id, legs))
        calls = [
            {**link, "status": report.status, "fill_id": id, "effects": self.amounts(effects)}
            for id, effects in parts
        ]
        if report.status in FILLS and len(calls) > 1:
            del calls[1]["status"]  # Nobody thinks of a fee as a partial fill.
        if report.status == AMENDMENTS[0]:
            for call in calls:
                del call["effects"]
        return calls

    def _link(self, report, commit_id):
        if self.link == "commit":
            return {"commit_id": commit_id}
        if self.link == "venue_id" or report.client_id is None:
            return {"order_id": report.order_id, "replaces": report.replaces}
        ids = [report.client_id + "+" * n for n in range(report.revision + 1)]
        return {"order_id": ids[-1], "replaces": ids[-2] if report.replaces else None}
