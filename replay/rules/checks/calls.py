"""Findings on requests and responses."""

from collections.abc import Iterator

from tracestore.replay.history.facts import RequestFact, ResponseFact
from tracestore.replay.rules.admission import lateness
from tracestore.replay.rules.cases import Case
from tracestore.replay.rules.checks.declared import finding
from tracestore.replay.text.wording import duration

_ECHOED = ("decision_id", "snapshot_version", "mandate_version")


@finding("info", on=RequestFact)
def unanswered_request(case: Case[RequestFact]) -> Iterator[str]:
    request = case.fact
    deliveries = case.history.deliveries.get(request.id, ())
    for reply in deliveries:
        if reply.status != "timeout":
            return
    if request.decision.ended_by:
        fate = "timed out and was never answered" if deliveries else "was never answered"
        yield f"{request.id} to {request.tool} {fate}; decision {request.decision.id} has ended."


@finding("warning", on=ResponseFact, given="fact.echo")
def binding_mismatch(case: Case[ResponseFact]) -> Iterator[str]:
    response = case.fact
    if response.echo and (request := case.history.find(response.request_id, RequestFact)):
        stated = request.decision.id, request.snapshot_version, request.mandate_version
        for name, echoed, asked in zip(_ECHOED, response.echo, stated, strict=True):
            if echoed is not None and asked is not None and echoed != asked:
                yield (
                    f"{response.id} echoes {name} {echoed}, but its request {request.id} "
                    f"states {asked}."
                )


@finding("warning", on=ResponseFact, given="fact.repeats")
def result_id_split(case: Case[ResponseFact]) -> Iterator[str]:
    response, first = case.fact, case.fact.repeats
    if first and None not in (ids := {first.result_id, response.result_id}) and len(ids) > 1:
        yield (
            f"{response.id} repeats {first.id} under another result_id ({response.result_id}, not "
            f"{first.result_id}), so one result looks like two."
        )


@finding("info", on=ResponseFact)
def late_response(case: Case[ResponseFact]) -> Iterator[str]:
    response = case.fact
    if reasons := lateness(case.history, response):
        request = case.history.find(response.request_id, RequestFact)
        assert request is not None
        took = case.history.elapsed(request, response)
        when = f"for {request.id}" if took is None else f"{duration(took)} after {request.id}"
        yield f"{response.id} from {request.tool} came late, {when}: {'; '.join(reasons.values())}."
