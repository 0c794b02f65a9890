"""The rows of `calls`, `claims` and `claim_uses`."""

from collections.abc import Iterator, Sequence

from tracestore.analytics.columns import CallRow, ClaimRow, ClaimUseRow
from tracestore.analytics.replayed import Replayed
from tracestore.replay.history.facts import CommitFact, RequestFact, ResponseFact
from tracestore.replay.rules.admission import admit_claim, lateness
from tracestore.replay.rules.cases import Case
from tracestore.replay.rules.checks.calls import unanswered_request
from tracestore.replay.rules.evidence import Evidence, evidence


def calls(agent: Replayed) -> Iterator[CallRow]:
    for request in agent.each(RequestFact):
        deliveries = agent.history.deliveries.get(request.id, ())
        reply = _reply(deliveries)
        late = lateness(agent.history, reply) if reply else {}
        call_type, upstream, cost = agent.kept["calls"][request.id]
        build, model = agent.run(request)
        yield CallRow(
            *agent.place(request),
            request_id=request.id,
            decision_id=request.decision.id,
            tool=request.tool,
            call_type=call_type,
            upstream=upstream,
            call_cost=cost,
            bound_version=request.bound,
            deadline=request.deadline,
            response_id=reply.id if reply else None,
            response_seq=agent.seq(reply) if reply else None,
            response_ts=reply.at if reply else None,
            status=reply.status if reply else None,
            latency_ms=agent.milliseconds(request, reply) if reply and reply.is_answer else None,
            deliveries=sum(one.status != "timeout" for one in deliveries),
            duplicates=sum(one.status != "timeout" and bool(one.repeats) for one in deliveries),
            unanswered=any(unanswered_request(Case(agent.links, request))),
            late=bool(late),
            late_reasons=list(late),
            late_detail="; ".join(late.values()) or None,
            build=build,
            model=model,
        )


def _reply(deliveries: Sequence[ResponseFact]) -> ResponseFact | None:
    """The first answer, or else the tool's first word, or else the runtime's note of a timeout."""
    return min(
        deliveries, key=lambda one: (not one.is_answer, one.status == "timeout"), default=None
    )


def claims(agent: Replayed) -> Iterator[ClaimRow]:
    for response in agent.each(ResponseFact):
        request = agent.history.find(response.request_id, RequestFact)
        stated = agent.kept["claims"][response.id] or [(None, None)]
        for claim, (text, value) in zip(response.claims, stated, strict=False):
            admitted = admit_claim(agent.history, claim, response)
            yield ClaimRow(
                *agent.place(response),
                response_id=response.id,
                request_id=response.request_id,
                decision_id=request.decision.id if request else None,
                tool=request.tool if request else None,
                claim_id=claim.id,
                claim_type=claim.type,
                claim_text=text,
                claim_value=value,
                depends_on=admitted.depends_on,
                source_ts=claim.source_at,
                valid_until=claim.valid_until,
                disposition=admitted.disposition,
                reason=admitted.reason,
            )


def claim_uses(agent: Replayed) -> Iterator[ClaimUseRow]:
    for commit in agent.each(CommitFact):
        stated = agent.kept["claim_uses"][commit.id]
        for item, disposition in zip(evidence(agent.history, commit), stated, strict=True):
            yield from _uses(agent, commit, item, disposition)


def _uses(
    agent: Replayed, commit: CommitFact, item: Evidence, stated: str | None
) -> Iterator[ClaimUseRow]:
    """A row for each claim that one `uses` entry cites, or one row if it is unanswered."""
    history, response = agent.history, item.response
    # A response that came after the commit resolves nothing, but it still tells who was asked.
    named = response or history.find(item.use.response_id, ResponseFact)
    request_id = named.request_id if named else item.use.request_id
    request = history.find(request_id, RequestFact)
    for claim in item.claims or (None,):
        admitted = admit_claim(history, claim, response, commit) if claim and response else None
        yield ClaimUseRow(
            *agent.place(commit),
            commit_id=commit.id,
            decision_id=commit.decision.id,
            response_id=response.id if response else item.use.response_id,
            request_id=request_id,
            tool=request.tool if request else None,
            claim_id=claim.id if claim else item.use.claim_id,
            claim_type=claim.type if claim else None,
            use_role=item.use.role,
            unanswered=claim is None,
            disposition=admitted.disposition if admitted else None,
            reason=admitted.reason if admitted else None,
            stated_disposition=stated,
            age_ms=agent.milliseconds(response, commit) if response else None,
        )
