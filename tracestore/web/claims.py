"""Each claim of an episode's responses, with its disposition on arrival and at the commit."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tracestore.replay.history.facts import ClaimFact, CommitFact, Fact, RequestFact, ResponseFact
from tracestore.replay.history.fold import History, is_whole_answer
from tracestore.replay.records.models import Response
from tracestore.replay.rules.admission import ClaimAdmission, admit_claim, rule_on
from tracestore.replay.rules.evidence import evidence
from tracestore.replay.text.wording import shown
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
    pairs = list(dict.fromkeys([*roles, *stated]))

    def urgency(pair: tuple[ResponseFact, ClaimFact]) -> tuple[bool, bool]:
        relied_on = roles.get(pair) == "current"
        return not relied_on, relied_on and rule_on(history, pair[1], pair[0], commit)[0] == "admit"

    by_response: dict[ResponseFact, list[ClaimFact]] = {}
    for response, claim in islice(sorted(pairs, key=urgency), most):
        by_response.setdefault(response, []).append(claim)
    rows = []
    for response, claims in by_response.items():
        request = history.find(response.request_id, RequestFact)
        for claim, says in zip(claims, _sayings(history, response, claims), strict=True):
            role = roles.get((response, claim))
            cited = role not in (None, "excluded")
            at_commit = admit_claim(history, claim, response, commit) if cited else None
            on_arrival = admit_claim(history, claim, response)
            tool = request.tool if request else None
            rows.append(ClaimLine(says, response.id, tool, on_arrival, at_commit, role))
    return rows, len(pairs) - len(rows)


def _sayings(history: History, response: ResponseFact, claims: list[ClaimFact]) -> Iterator[str]:
    record = history.record(response.id)
    assert isinstance(record, Response)
    stated = {claim.id: claim for claim in record.claims or ()}
    for claim in claims:
        if claim.id in stated and (text := stated[claim.id].text):
            yield cut(text, 240)
        elif is_whole_answer(claim.id, claim.type):
            yield "The whole answer" if record.output is None else shown(record.output, 100)
        else:
            value = stated[claim.id].value
            yield claim.id if value is None else f"{claim.id}: {shown(value, 160)}"
