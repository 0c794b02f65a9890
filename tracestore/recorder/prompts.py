"""Evidence as text for a model's prompt."""

from tracestore.recorder.answers import Delivery
from tracestore.replay.records.models import ANSWERS, Claim, Role
from tracestore.replay.rules.admission import ClaimAdmission
from tracestore.replay.values.codec import Json, dumps
from tracestore.replay.values.times import format_time


def lines(delivery: Delivery, kept: list[tuple[int, ClaimAdmission, Role]]) -> list[str]:
    """A line for each kept claim, given by its place in the answer.

    A tool's own line breaks are indented, so that its text cannot pass for a line of ours.
    """
    tool, status = delivery.sent.tool, delivery.status
    found = [] if status in ANSWERS else [f"[no answer] {tool}: {status}"]
    claims = delivery.noted.given.claims or []
    for place, admission, role in kept:
        notes = ["partial"] if status == "partial" else []
        if admission.source_at is not None:
            notes.append(f"as of {format_time(admission.source_at)}")
        if role == "historical":
            notes.append("worked out for an earlier decision")
        source = f"{tool} ({', '.join(notes)})" if notes else tool
        claim = claims[place] if place < len(claims) else None
        found.append(f"[{role}] {source}: {_said(claim, delivery.noted.given.output, len(claims))}")
    return ["\n  ".join(line.splitlines()) for line in found]


def _said(claim: Claim | None, output: Json, among: int) -> str:
    if claim is None or (claim.text is None and claim.value is None and among == 1):
        return _text(output)
    if claim.value is None:
        return claim.text or claim.id
    return f"{claim.text or claim.id} = {_text(claim.value)}"


def _text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value)
