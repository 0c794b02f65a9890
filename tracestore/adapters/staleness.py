"""What the model is told of stale results: a mark in its prompt, or the refusal of its order."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import cast

from tracestore.adapters.memory import Reading, Recorded
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.versions import Version
from tracestore.replay.desk.evidence import Result, uses_of
from tracestore.replay.desk.model import Arguments, Desk, Tool
from tracestore.replay.desk.orders import REFUSED
from tracestore.replay.rules.checks.declared import is_refused
from tracestore.replay.rules.findings import Finding
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import diff
from tracestore.replay.values.pointers import MISSING, moved, value_at

_REPLACED = "[STALE: a later result takes the place of this one.]"
_TOLD_APART = ("obsolete_claim_used", "needed_answer_missing")


def stale_results(
    decision: DecisionCore,
    cited: Sequence[tuple[Result, list[str]]],
    orders: list[str],
    action: Json = None,
) -> dict[Recorded, str]:
    """Those of `cited` that a commit of `action` would find stale now, with why. Hold the lock."""
    cited = [(result, claims) for result, claims in cited if claims]
    if not cited:
        return {}
    decision.rebind()
    fields = {"uses": uses_of(cited), "prompt": {"orders": orders}, "action": action}
    results = [(cast(Recorded, result), set(claims)) for result, claims in cited]
    deliveries = [result.delivery for result, _ in results if result.delivery]
    gate, found = decision.gate(decision.step("committed", "commit", **fields), deliveries), {}
    for (result, claims), delivery in zip(results, deliveries, strict=True):
        if reasons := gate.stale(delivery, claims):
            found[result] = listed(dict.fromkeys(reasons), 3)
    return found


def marks(
    decision: DecisionCore, reading: Reading, results: Sequence[Recorded | None]
) -> dict[int, str]:
    """The mark for each stale result of a prompt, by its place among them. Hold the lock.

    One that a later result has replaced keeps a mark, whose words never change again.
    """
    answers = reading.evidence.answers()
    current, now = decision.core.state.current, decision.journal.real(decision.journal.now())
    doubtful = [one for one in answers if not _is_untouched(cast(Recorded, one[0]), current, now)]
    stale = stale_results(decision, doubtful, reading.evidence.orders) if doubtful else {}
    counting, found = {result for result, _ in answers}, {}
    for place, result in enumerate(results):
        if result is not None and result in stale:
            again = call_text(result.tool, result.arguments)
            found[place] = f"[STALE: {stale[result]}. Call {again} again before you act on this.]"
            result.marked = True
        elif result is not None and result.marked and result not in counting:
            found[place] = _REPLACED
    return found


def _is_untouched(result: Recorded, current: Version, now: datetime) -> bool:
    """Whether the state is plainly as the result has it, so that the gate need not be asked."""
    assert result.delivery is not None
    bound, state = result.delivery.sent.bound, current.state
    for claim in result.delivery.stored.claims or ():
        if claim.valid_until is not None and claim.valid_until < now:
            return False
        if claim.shows is None:
            same = bound is not None and bound.number == current.number
        elif "*" in claim.shows:
            same = all(at in result.claims for at, _, _ in moved(claim.shows, MISSING, state))
        else:
            said = amount(claim.value)
            same = said is not None and said == amount(value_at(state, claim.shows))
        if not same:
            return False
    return True


def amendments(current: Version, result: Result) -> list[str]:
    """Where the mandate has changed since `result` was asked for. A new version alone is all."""
    delivery = cast(Recorded, result).delivery
    then = delivery.sent.bound.state() if delivery and delivery.sent.bound else None
    before, after = (value_at(state, "/mandate") for state in (then, current.state))
    changed = [change.path for change in diff(before, after, "/mandate")]
    return [at for at in changed if at != "/mandate/version"] or ["/mandate"] * bool(changed)


def refusal(
    stale: dict[Recorded, str], missing: Sequence[str], findings: Iterable[Finding], said: str
) -> str:
    """The result that the model gets. `said` is the gate's own message, for want of a finding."""
    lines = [f"{call_text(one.tool, one.arguments)} is stale: {why}." for one, why in stale.items()]
    lines += [f"It needs a new answer from {call}, and has none." for call in missing]
    lines += [one.message for one in findings if is_refused(one) and one.code not in _TOLD_APART]
    calls = [*(call_text(one.tool, one.arguments) for one in stale), *missing]
    advice = "Do not send the same order again unless that has changed."
    if calls:
        advice = f"Call {listed(calls, None)} now, and then decide again."
    return "\n".join([REFUSED, *(lines or [said]), advice])


def needed_call(desk: Desk, tool: Tool, order: Arguments) -> str:
    """A call of `tool` about the same thing as an order."""
    names = {name for pointer in tool.pointers() for name in pointer.names}
    known = {name: value for name, value in desk.subject(order).items() if name in names}
    return call_text(tool.name, known) if known else tool.name


def call_text(tool: str, arguments: Arguments) -> str:
    return f"{tool}({', '.join(f'{name}={shown(value)}' for name, value in arguments.items())})"
