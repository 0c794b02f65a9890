"""What a decision may believe of its answers: each claim's disposition, and text for a prompt.

Hold the journal's lock around every call. `evidence` must have received the deliveries.
"""

from collections.abc import Sequence
from dataclasses import replace

from tracestore.recorder import prompts
from tracestore.recorder.answers import Delivery
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.gate import Gate, Verdict
from tracestore.recorder.questions import superseded
from tracestore.replay.records.models import ANSWERS, Role
from tracestore.replay.rules.admission import ClaimAdmission

_ROLES: dict[str, Role] = {"admit": "current", "historical": "historical"}


def judge(gate: Gate, evidence: DecisionEvidence, delivery: Delivery) -> list[ClaimAdmission]:
    """Each claim's disposition. `evidence` notes that the agent has been told."""
    claims = gate.claims(delivery)
    for place, claim in enumerate(claims):
        if claim.disposition == "admit" and (twin := _repeats(evidence, delivery, claim)):
            reason = f"{delivery.id} repeats {twin.id}, which this decision already has"
            claims[place] = replace(claim, disposition="duplicate", reason=reason)
    evidence.held[delivery.id].verdicts = {c.id: c.disposition for c in claims}
    return claims


def verdict(gate: Gate, evidence: DecisionEvidence, delivery: Delivery) -> Verdict:
    claims = judge(gate, evidence, delivery)
    if delivery.status not in ANSWERS:
        return Verdict(False, f"it is no answer: its status is {delivery.status}", claims)
    faults = [f"{c.id}: {c.reason}" for c in claims if c.disposition != "admit"]
    return Verdict(not faults, "; ".join(faults) or "every claim is admitted", claims)


def context(gate: Gate, evidence: DecisionEvidence, deliveries: Sequence[Delivery]) -> str:
    """Text for a prompt. `evidence` notes the role that each claim has in it."""
    texts: dict[Delivery, list[str]] = {}
    shown = set()
    answers = (one for one in deliveries if one.status in ANSWERS)
    counted = (one.sent for one in answers if not evidence.held[one.id].is_excluded(None))
    outdated = superseded([one.sent for one in deliveries], counted)
    # Newest first, so that a correction takes the place of what it corrects.
    for delivery in sorted(set(deliveries), key=Delivery.order, reverse=True):
        held, kept = evidence.held[delivery.id], []
        held.roles[None] = "excluded"
        if delivery.sent.id in outdated:
            texts[delivery], held.roles = [], {None: "excluded"}
            continue
        for place, claim in enumerate(judge(gate, evidence, delivery)):
            role, key = _ROLES.get(claim.disposition), (gate.result(delivery), claim.id)
            repeated = key in shown or _repeats(evidence, delivery, claim)
            if role is None or repeated or held.is_excluded(claim.id):
                role = "excluded"
            else:
                shown.add(key)
                kept.append((place, claim, role))
            held.roles[claim.id] = role
        texts[delivery] = [] if held.is_excluded(None) else prompts.lines(delivery, kept)
    return "\n".join(line for delivery in dict.fromkeys(deliveries) for line in texts[delivery])


def _repeats(
    evidence: DecisionEvidence, delivery: Delivery, claim: ClaimAdmission
) -> Delivery | None:
    """The earlier delivery through which the decision already counts this claim."""
    twin = evidence.twin_of(delivery)
    return twin.delivery if twin and not twin.is_excluded(claim.id) else None
