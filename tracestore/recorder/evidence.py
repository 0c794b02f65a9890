"""What one decision has received, and what it made of it: the `uses` of its commit."""

from dataclasses import dataclass, field
from typing import Any

from tracestore.recorder.answers import Delivery
from tracestore.recorder.calls import CallCore
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.history.fold import OPAQUE
from tracestore.replay.records.models import ANSWERS, Disposition, Role
from tracestore.replay.text.wording import listed


@dataclass(slots=True)
class Held:
    """One received answer. The keys are its claims' ids, and None stands for all of it."""

    delivery: Delivery
    verdicts: dict[str, Disposition] = field(default_factory=dict)
    roles: dict[str | None, Role] = field(default_factory=dict)
    """What `context` did with each claim."""
    excluded: set[str | None] = field(default_factory=set)

    def is_excluded(self, claim_id: str | None) -> bool:
        return None in self.excluded or claim_id in self.excluded

    def role(self, claim_id: str | None, acts: bool) -> Role:
        if self.is_excluded(claim_id):
            return "excluded"
        role = self.roles.get(claim_id) or self.roles.get(None, "current")
        if acts or role != "current":
            return role
        # Only a commit that does nothing shows that the verdict was heeded.
        verdict = self.verdicts.get(claim_id, "admit") if claim_id is not None else "admit"
        if self.delivery.status not in ANSWERS or verdict not in ("admit", "historical"):
            return "excluded"
        return "historical" if verdict == "historical" else "current"


def claim_ids(delivery: Delivery) -> list[str]:
    """The ids of an answer's claims, as the log has them."""
    if delivery.stored.claims:
        return [claim.id for claim in delivery.stored.claims]
    return [OPAQUE.id] if delivery.stored.status in ANSWERS else []


class DecisionEvidence:
    """Hold the journal's lock around every call."""

    def __init__(self, serial: int) -> None:
        self.serial, self.ended = serial, False
        self.calls: list[CallCore] = []
        self.held: dict[str, Held] = {}
        self.excluded_calls: set[str] = set()
        self._first_held: dict[str, str] = {}

    def receive(self, delivery: Delivery) -> Held:
        held = self.held.get(delivery.id)
        if held is None:
            held = self.held[delivery.id] = Held(delivery)
            if delivery.sent.id in self.excluded_calls:
                held.excluded.add(None)
            self._first_held.setdefault((delivery.first or delivery).id, delivery.id)
        return held

    def twin_of(self, delivery: Delivery) -> Held | None:
        """The same delivery, if the decision received it earlier under another id."""
        twin = self._first_held[(delivery.first or delivery).id]
        return None if twin == delivery.id else self.held[twin]

    def exclude_claims(self, delivery: Delivery, names: list[str]) -> None:
        known = claim_ids(delivery)
        if unknown := sorted(set(names).difference(known)):
            raise TracestoreError(
                f"Answer {delivery.id} has no claim {unknown[0]!r}. "
                f"Its claims: {listed(nearest(unknown[0], known)) or 'none'}."
            )
        self.receive(delivery).excluded.update(names)

    def exclude_call(self, request_id: str) -> None:
        self.excluded_calls.add(request_id)
        for held in self.held.values():
            if held.delivery.sent.id == request_id:
                held.excluded.add(None)

    def exclude_unanswered(self, tool: str) -> None:
        calls = [call for call in self.calls if call.tool == tool]
        if not calls:
            asked = listed(dict.fromkeys(call.tool for call in self.calls)) or "nothing"
            raise TracestoreError(f"This decision has not asked {tool}. It has asked {asked}.")
        answered = self._answered()
        for call in calls:
            if call.id not in answered:
                self.exclude_call(call.id)

    def _answered(self) -> set[str]:
        deliveries = (held.delivery for held in self.held.values())
        return {delivery.sent.id for delivery in deliveries if delivery.status in ANSWERS}

    def silent_calls(self) -> list[CallCore]:
        """The decision's own requests for which nothing has come, not even a timeout."""
        return [call for call in self.calls if call.answer is None]

    def uses(self, acts: bool) -> list[dict[str, Any]]:
        answered = self._answered()
        uses: list[dict[str, Any]] = []
        for id, held in self.held.items():
            claims = claim_ids(held.delivery)
            for claim in claims:
                role, verdict = held.role(claim, acts), held.verdicts.get(claim)
                uses.append(
                    {"response_id": id, "claim_id": claim, "role": role, "disposition": verdict}
                )
            if not claims:
                # By its own id: the request's would resolve to a late answer that nobody read.
                superseded = held.delivery.sent.id in answered
                role = "excluded" if superseded else held.role(None, acts)
                uses.append({"response_id": id, "role": role})
        for call in self.silent_calls():
            counts = acts and call.id not in self.excluded_calls
            uses.append({"request_id": call.id, "role": "current" if counts else "excluded"})
        return uses
