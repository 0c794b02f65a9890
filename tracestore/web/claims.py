"""Each claim of an episode's responses, with its disposition on arrival and at the commit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tracestore.replay.history.extracts import is_whole_answer
from tracestore.replay.history.facts import ClaimFact, CommitFact, Fact, RequestFact, ResponseFact
from tracestore.replay.history.fold import History
from tracestore.replay.records.models import Request, Response
from tracestore.replay.rules.admission import ClaimAdmission, admit_claim, dependencies, rule_on
from tracestore.replay.rules.evidence import evidence, logical_result
from tracestore.replay.text.wording import shown
from tracestore.replay.values.pointers import MISSING, tokens, value_at
from tracestore.web.pages import cut


@dataclass(frozen=True)
class ClaimLine:
    says: str
    response_id: str
    tool: str | None
    on_arrival: ClaimAdmission
    at_commit: ClaimAdmission | None
    """None where the commit does not cite it, or excludes it."""
    role: str | None
    checked_on_arrival: bool
    checked_at_commit: bool
    """Whether there was anything that could have shown the claim to be stale."""
    counted_twice: bool


def claim_rows(
    history: History, facts: list[Fact], commit: CommitFact | None, most: int
) -> tuple[list[ClaimLine], int]:
    """The rows, and how many more there are. The claims that `commit` cites are kept first."""
    roles: dict[tuple[ResponseFact, ClaimFact], str] = {}
    for item in evidence(history, commit) if commit else ():
        for claim in item.claims:
            if item.response and roles.get((item.response, claim)) != "current":
                roles[item.response, claim] = item.use.role
    stated = [
        (fact, one) for fact in facts if isinstance(fact, ResponseFact) for one in fact.claims
    ]
    pairs = [
        pair
        for pair in dict.fromkeys([*roles, *stated])
        if _is_telling(history, *pair, commit if pair in roles else None)
    ]

    def urgency(pair: tuple[ResponseFact, ClaimFact]) -> tuple[bool, bool]:
        relied_on = roles.get(pair) == "current"
        return not relied_on, relied_on and rule_on(history, pair[1], pair[0], commit)[0] == "admit"

    by_response: dict[ResponseFact, list[ClaimFact]] = {}
    for response, claim in islice(sorted(pairs, key=urgency), most):
        by_response.setdefault(response, []).append(claim)
    rows = []
    relied_on = (pair for pair, role in roles.items() if role == "current")
    support = Counter((logical_result(history, one), claim.id) for one, claim in relied_on)
    for response, claims in by_response.items():
        request = history.find(response.request_id, RequestFact)
        for claim, says in zip(claims, _sayings(history, response, claims), strict=True):
            role = roles.get((response, claim))
            cited = role not in (None, "excluded")
            at_commit = admit_claim(history, claim, response, commit) if cited else None
            on_arrival = admit_claim(history, claim, response)
            tool = request.tool if request else None
            checked = (_checkable(history, claim, request, at) for at in (response, commit))
            twice = role == "current" and support[logical_result(history, response), claim.id] > 1
            early, late = checked
            rows.append(
                ClaimLine(says, response.id, tool, on_arrival, at_commit, role, early, late, twice)
            )
    return rows, len(pairs) - len(rows)


def _is_telling(
    history: History, response: ResponseFact, claim: ClaimFact, cited_by: CommitFact | None
) -> bool:
    """A plain answer states no claim, so it is listed only if there is something to say of it.

    A model's reply is listed if it was cited and did not hold, and a tool's if either is so.
    """
    if not is_whole_answer(claim.id, claim.type):
        return True
    signs = cited_by is not None, rule_on(history, claim, response, cited_by)[0] != "admit"
    request = history.find(response.request_id, RequestFact)
    record = history.record(request.id) if request and any(signs) else None
    return all(signs) if isinstance(record, Request) and record.type == "model" else any(signs)


def _checkable(
    history: History, claim: ClaimFact, request: RequestFact | None, at: Fact | None
) -> bool:
    if at is None:
        return False
    if claim.valid_until or claim.type in dict(at.settings.max_age):
        return True
    if (state := history.states.get(at.current)) is None:
        return False
    rests_on = dependencies(claim, request)
    known = any(value_at(state, pointer) is not MISSING for pointer in rests_on)
    return known or bool(claim.holds_while or claim.shown)


def _sayings(history: History, response: ResponseFact, claims: list[ClaimFact]) -> Iterator[str]:
    record = history.record(response.id)
    assert isinstance(record, Response)
    stated = {claim.id: claim for claim in record.claims or ()}
    for claim in claims:
        if claim.id in stated and (text := stated[claim.id].text):
            yield cut(text, 240)
        elif is_whole_answer(claim.id, claim.type):
            yield "The whole answer" if record.output is None else shown(record.output, 100)
        elif "*" in tokens(place := stated[claim.id].shows or ""):
            yield f"Any other {place}: {shown(stated[claim.id].value, 160)}"
        else:
            value = stated[claim.id].value
            yield claim.id if value is None else f"{claim.id}: {shown(value, 160)}"
