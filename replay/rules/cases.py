"""What every check is given: one record's fact, with what several checks need of it."""

from decimal import Decimal
from functools import lru_cache, partial
from typing import Generic, TypeVar

from tracestore.replay.history.extracts import is_whole_answer
from tracestore.replay.history.facts import (
    ClaimFact,
    CommitFact,
    Fact,
    OutcomeFact,
    RequestFact,
    ResponseFact,
    StateFact,
)
from tracestore.replay.history.links import Links
from tracestore.replay.records.models import Disposition
from tracestore.replay.rules import sources
from tracestore.replay.rules.admission import STALE, admit_claim, rule_on
from tracestore.replay.rules.evidence import Evidence, evidence, request_of, supersedes
from tracestore.replay.rules.exposure import Breach, Exposure, Unreadable
from tracestore.replay.rules.staleness import Drift, drift, with_mandate
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, tokens

_Fact = TypeVar("_Fact", bound=Fact, covariant=True)
Cited = tuple[ResponseFact, ClaimFact]


class Case(Generic[_Fact]):
    __slots__ = ("fact", "history", "links")

    def __init__(self, links: Links, fact: _Fact) -> None:
        self.links, self.history, self.fact = links, links.history, fact

    def lost_since(self, earlier: Fact | None, until: Fact | None = None) -> bool:
        """Whether the writer dropped records after `earlier`, up to this record or `until`.

        The live gate has seen every record, so for it none is lost.
        """
        if self.links.is_live:
            return False
        start = earlier.position if earlier else None
        return self.history.loses_between(start, (until or self.fact).position)


class OutcomeCase(Case[OutcomeFact]):
    __slots__ = ("report",)

    def __init__(self, links: Links, fact: OutcomeFact) -> None:
        self.links, self.history, self.fact = links, links.history, fact
        self.report = links.report(fact)


class StateCase(Case[StateFact]):
    """A state version beside its predecessor. Either is None where it cannot be rebuilt."""

    __slots__ = ("after", "before", "is_broken", "may_matter", "previous")

    def __init__(self, links: Links, fact: StateFact) -> None:
        self.links, self.history, self.fact = links, links.history, fact
        states = links.history.states
        self.previous = states.predecessor(fact.version)
        self.before, self.after = states.get(self.previous), states.get(fact.version)
        self.is_broken = self.after is None
        self.may_matter = bool(fact.outcome_ids) or not self._is_tick()
        """False if it books nothing, and moves nothing under the ledger, a limit or the mandate."""

    def _is_tick(self) -> bool:
        before, after = self.before, self.after
        if before is None or after is None:
            return False
        for root in _roots(self.history.states.limits(after).roots, self.fact.settings.ledger):
            if root == "*" or before.get(root, MISSING) is not after.get(root, MISSING):
                return False
        return True


@lru_cache(maxsize=64)
def _roots(guarded: frozenset[str], ledger: tuple[tuple[str, Decimal], ...]) -> frozenset[str]:
    return guarded.union((*tokens(pattern), "*")[0] for pattern, _ in ledger)


class CommitCase(Case[CommitFact]):
    __slots__ = (
        "breaches",
        "cited",
        "current",
        "doubts",
        "drift",
        "entries",
        "has_unadmitted",
        "state",
    )

    def __init__(self, links: Links, fact: CommitFact) -> None:
        self.links, self.history, self.fact = links, links.history, fact
        self.entries = evidence(self.history, fact)
        self.current: list[Evidence] = []
        """The entries that it relies on, less the faulty ones that a later answer supersedes."""
        self.cited: dict[Cited, Disposition] = {}
        """The disposition of each claim in those."""
        self.has_unadmitted = False
        for item in self.entries:
            if item.use.role == "current":
                self._rely_on(item)
        if len(self.current) > 1:
            self._drop_superseded()
        self.drift: Drift | None = None
        if fact.acts:
            pointers = with_mandate(fact.depends_on)
            self.drift = drift(self.history, pointers, fact.bound, fact, fact.mandate_version)
        self.hold_to(self.history.states.get(fact.current) if fact.effects else None)

    def _rely_on(self, item: Evidence) -> None:
        self.current.append(item)
        if (response := item.response) is not None:
            for claim in item.claims:
                ruled = rule_on(self.history, claim, response, self.fact)[0]
                self.cited[response, claim] = ruled
                self.has_unadmitted |= ruled != "admit"

    def hold_to(self, state: Json) -> None:
        """Judge the effects against the values and limits of `state`, or of none."""
        self.state = state
        self.breaches: list[Breach] = []
        self.doubts: list[Unreadable] = []
        if state is None:
            return
        limits = self.history.states.limits(state)
        effects = {
            at: number for at, added in self.fact.effects or () if (number := Decimal(added))
        }
        pending, surveys = partial(self.links.pending, self.fact), self.history.states.surveys
        self.breaches, self.doubts = Exposure(state, pending, surveys).judge(limits, effects)
        if self.breaches and not self.links.is_live and any(one.pending for one in self.breaches):
            exposure = Exposure(state, partial(pending, exact=True), surveys)
            self.breaches, self.doubts = exposure.judge(limits, effects)

    def relied_on(self, *dispositions: Disposition) -> list[tuple[str, str, str]]:
        """For each cited claim with one of these dispositions: its name, the cause, and why."""
        if not self.has_unadmitted:
            return []
        return [
            (
                self.name(response, claim),
                rule_on(self.history, claim, response, self.fact)[1],
                admit_claim(self.history, claim, response, self.fact).reason,
            )
            for (response, claim), disposition in self.cited.items()
            if disposition in dispositions
        ]

    def name(self, response: ResponseFact, claim: ClaimFact) -> str:
        request = self.history.find(response.request_id, RequestFact)
        source = f"{response.id} from {request.tool}" if request else response.id
        name, said = f"claim {claim.id} of {source}", sources.stated(self.history, claim, response)
        if is_whole_answer(claim.id, claim.type):
            name = f"the answer {source}"
        return f"{shown(said.text, 120)} ({name})" if said and said.text else name

    def _drop_superseded(self) -> None:
        faulty = [item for item in self.current if self._is_faulty(item)]
        if not faulty:
            return
        answered: dict[str, dict[RequestFact, None]] = {}
        for item in self.current:
            if item.claims and (request := request_of(self.history, item)):
                answered.setdefault(request.tool, {})[request] = None
        dropped = set()
        for item in faulty:
            request = request_of(self.history, item)
            later = reversed(answered.get(request.tool, {})) if request else iter(())
            if request and any(supersedes(self.history, one, request) for one in later):
                dropped.add(request.id)
        self.current = [item for item in self.current if item.request_id not in dropped]
        self.cited = {
            key: one for key, one in self.cited.items() if key[0].request_id not in dropped
        }

    def _is_faulty(self, item: Evidence) -> bool:
        if item.response is None or not item.claims:
            return True
        return any(self.cited[item.response, claim] in STALE for claim in item.claims)
