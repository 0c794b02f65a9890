"""One record with everything that is linked to it."""

from dataclasses import dataclass

from tracestore.replay.explain.neighbours import linked_facts
from tracestore.replay.explain.timeline import Event, event
from tracestore.replay.history.facts import CommitFact, Fact, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Record, Role
from tracestore.replay.rules.admission import Admission, ClaimAdmission, admit, admit_claim
from tracestore.replay.rules.evidence import evidence


@dataclass(frozen=True, slots=True)
class Citation:
    """A claim that a commit cites, as it stood at that commit."""

    commit_id: str
    response_id: str
    role: Role
    claim: ClaimAdmission


@dataclass(frozen=True, slots=True)
class Dossier:
    """A record, and the decisions that it belongs to or fed."""

    seq: int
    record: Record
    linked: list[Event]
    """In order, the record itself included."""
    admissions: list[Admission]
    citations: list[Citation]


def citations(history: History, commit: CommitFact) -> list[Citation]:
    return [
        Citation(
            commit.id,
            item.response.id,
            item.use.role,
            admit_claim(history, claim, item.response, commit),
        )
        for item in evidence(history, commit)
        if item.response
        for claim in item.claims
    ]


def dossier(links: Links, fact: Fact, seq: int) -> Dossier:
    history, facts = links.history, linked_facts(links, fact)
    return Dossier(
        seq,
        history.prompts().whole(history.record(fact.id)),
        [event(links, one) for one in facts],
        [admit(history, one) for one in facts if isinstance(one, ResponseFact)],
        [
            cited
            for one in facts
            if isinstance(one, CommitFact)
            for cited in citations(history, one)
        ],
    )
