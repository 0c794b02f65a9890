"""A commit before it is recorded: what the caller proposed, and what the gate makes of that."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from tracestore.recorder.answers import Delivery
from tracestore.recorder.decision_core import DecisionCore
from tracestore.recorder.evidence import DecisionEvidence
from tracestore.recorder.gate import Gate
from tracestore.recorder.notices import id_text
from tracestore.recorder.numbers import closing_exactly
from tracestore.recorder.requests import name_of
from tracestore.recorder.values import plain, pointers, stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Decision
from tracestore.replay.rules.checks.declared import is_refused
from tracestore.replay.rules.findings import Finding

Tool: TypeAlias = str | Callable[..., Any]
Tools: TypeAlias = Tool | Iterable[Tool]


class Citations(NamedTuple):
    """A commit's `uses` and `prompt`, with the answers that those name."""

    uses: list[dict[str, Any]]
    prompt: dict[str, Any]
    answers: list[Delivery]


class Prompted(Protocol):
    """An order whose evidence is a model's prompt. The journal's lock is held around each call."""

    def cite(self) -> Citations: ...

    def placed(self, commit_id: str) -> None: ...


@dataclass(slots=True)
class Proposal:
    """An action that a decision would commit, as the caller gave it."""

    type: str
    effects: Mapping[str, Any]
    params: Any = None
    depends_on: Iterable[str] | None = None
    rationale: str | None = None
    meta: Mapping[str, Any] | None = None
    evidence: DecisionEvidence | None = None
    """What it rests on, if that is not everything that the decision has received."""
    order_id: object = None
    needs: Tools | None = None
    prompted: Prompted | None = None
    """With this, it is bound to the current state, and its `effects` may be None for unknown."""

    def action(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The action as it is stored, and its effects in the agent's own types."""
        if not isinstance(self.effects, Mapping) and self.prompted is None:
            raise TracestoreError(
                '`effects` must say what the action adds to the state, as in {"/portfolio/X": 5}, '
                "or be {} if it changes nothing."
            )
        given, needs = plain(self.effects), self.needs or ()
        tools = [needs] if isinstance(needs, str) or callable(needs) else needs
        return {
            "type": stored(self.type),
            "params": stored(self.params),
            "effects": stored(given),
            "depends_on": pointers(self.depends_on),
            "order_id": id_text(self.order_id),
            "needs": [name_of(one) if callable(one) else stored(one) for one in tools] or None,
        }, given or {}


@dataclass(slots=True)
class CommitDraft:
    """A commit with its findings."""

    record: Decision
    safe: Decision | None
    """The record after redaction."""
    effects: dict[str, Any]
    evidence: DecisionEvidence
    """What it cites."""
    gate: Gate
    findings: list[Finding]

    def faults(self) -> dict[str, str]:
        """The message for each rule by which an enforcing gate refuses it."""
        return {one.code: one.message for one in self.findings if is_refused(one)}


def drafted(
    decision: DecisionCore,
    proposal: Proposal,
    action: tuple[dict[str, Any], dict[str, Any]],
    earlier: int,
) -> CommitDraft:
    """The commit that `decision` would make now, after `earlier` others. Hold the lock."""
    stated, given = action
    if (exact := closing_exactly(given, decision.core.state.current.state)) is not given:
        stated = stated | {"effects": stored(exact)}
    if proposal.prompted is None:
        evidence = (proposal.evidence or decision.evidence).citing()
        uses, prompt = evidence.uses(acts=bool(given)), None
        answers = [held.delivery for held in evidence.held.values()]
    else:
        decision.rebind()
        evidence, (uses, prompt, answers) = DecisionEvidence(0), proposal.prompted.cite()
    record = decision.step(
        "committed",
        f"commit{earlier + 1}" if earlier else "commit",
        action=stated,
        uses=uses,
        prompt=prompt,
        rationale=proposal.rationale,
        meta=stored(proposal.meta),
    )
    safe = decision.journal.redacted(record)
    gate = decision.gate(safe or record, answers, (call.sent for call in evidence.silent_calls()))
    return CommitDraft(record, safe, given, evidence, gate, gate.findings())
