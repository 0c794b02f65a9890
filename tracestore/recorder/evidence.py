"""What one decision has received, and what it made of it: the `uses` of its commit."""

from copy import copy
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

from tracestore.recorder.answers import Delivery, Sent
from tracestore.recorder.calls import CallCore
from tracestore.recorder.questions import superseded
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.history.extracts import OPAQUE
from tracestore.replay.records.models import ANSWERS, Disposition, Role
from tracestore.replay.text.wording import listed

MOST_CARRIED = 32
"""Of the evidence that earlier commits of a decision cited, so much is cited again."""
_FIRST_TIDY = 256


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

    def has_current_claim(self) -> bool:
        return any(self.role(id, acts=True) == "current" for id in claim_ids(self.delivery))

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
        self._cited: set[str] = set()
        """The requests that an earlier commit has cited, and that were not judged since."""
        self.left_out: set[str] = set()
        """In what `citing` gives, the requests that no longer count."""
        self._tidy_at = _FIRST_TIDY

    def asked(self, call: CallCore) -> None:
        self.calls.append(call)
        if len(self.calls) >= self._tidy_at:
            self.forget(self.superseded())
            self._tidy_at = max(2 * len(self.calls), _FIRST_TIDY)

    def superseded(self) -> set[str]:
        """The requests that were asked again, and then got an answer that is not excluded."""
        answered = (
            held.delivery.sent
            for held in self.held.values()
            if held.delivery.status in ANSWERS and not held.is_excluded(None)
        )
        return superseded(self.requests(), answered)

    def citing(self) -> "DecisionEvidence":
        """What a commit would cite now.

        That leaves out what is superseded. Once there is new evidence, it also leaves out what
        earlier commits have cited, but for the latest MOST_CARRIED and the latest of each tool.
        """
        requests, left_out = self.requests(), self.superseded()
        older = [sent for sent in requests if sent.id in self._cited and sent.id not in left_out]
        if len(older) > MOST_CARRIED and not self._cited.issuperset(one.id for one in requests):
            latest = {sent.tool: sent.id for sent in older}
            left_out |= {one.id for one in older[:-MOST_CARRIED] if latest[one.tool] != one.id}
        if not left_out:
            return self
        rest = copy(self)
        rest.forget(left_out)
        if not any(held.has_current_claim() for held in rest.held.values()):
            # Nothing stands in their place, so the record says that they were set aside.
            rest = copy(self)
            rest.excluded_calls = self.excluded_calls | left_out
            rest.held = {
                id: replace(held, excluded={None}) if held.delivery.sent.id in left_out else held
                for id, held in self.held.items()
            }
        rest.left_out = left_out
        return rest

    def committed(self, cited: "DecisionEvidence") -> None:
        """A commit has cited what `citing` gave. The rest is let go."""
        self.forget(cited.left_out)
        self._cited = {sent.id for sent in self.requests()}

    def requests(self) -> list[Sent]:
        """Those that it made, and those of the other answers that it holds, oldest first."""
        own = {call.id: call.sent for call in self.calls}
        held = {one.delivery.sent.id: one.delivery.sent for one in self.held.values()}
        return sorted((own | held).values(), key=attrgetter("serial"))

    def forget(self, request_ids: set[str]) -> None:
        """Each collection is replaced and not changed, as a copy may share it."""
        if request_ids:
            held = {
                k: one for k, one in self.held.items() if one.delivery.sent.id not in request_ids
            }
            self._first_held = {first: id for first, id in self._first_held.items() if id in held}
            self.calls = [call for call in self.calls if call.id not in request_ids]
            self.held = held

    def receive(self, delivery: Delivery) -> Held:
        held = self.held.get(delivery.id)
        self._cited.discard(delivery.sent.id)
        if held is None:
            held = self.held[delivery.id] = Held(delivery)
            if delivery.sent.id in self.excluded_calls:
                held.excluded.add(None)
            self._first_held.setdefault((delivery.first or delivery).id, delivery.id)
        return held

    def twin_of(self, delivery: Delivery) -> Held | None:
        """The same delivery, if the decision received it earlier under another id."""
        twin = self._first_held.setdefault((delivery.first or delivery).id, delivery.id)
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
