"""Findings on requests and responses. Each rule yields a sentence for each instance."""

from collections.abc import Iterator

from tracestore.replay.history.facts import RequestFact, ResponseFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.admission import lateness
from tracestore.replay.text.wording import duration

_ECHOED = ("decision_id", "snapshot_version", "mandate_version")


def unanswered_request(request: RequestFact, links: Links) -> Iterator[str]:
    deliveries = links.history.deliveries.get(request.id, ())
    if request.decision.ended_by and all(reply.status == "timeout" for reply in deliveries):
        fate = "timed out and was never answered" if deliveries else "was never answered"
        yield f"{request.id} to {request.tool} {fate}; decision {request.decision.id} has ended."


def binding_mismatch(response: ResponseFact, links: Links) -> Iterator[str]:
    if response.echo and (request := links.history.find(response.request_id, RequestFact)):
        stated = request.decision.id, request.snapshot_version, request.mandate_version
        for name, echoed, asked in zip(_ECHOED, response.echo, stated, strict=True):
            if echoed is not None and asked is not None and echoed != asked:
                yield (
                    f"{response.id} echoes {name} {echoed}, but its request {request.id} "
                    f"states {asked}."
                )


def result_id_split(response: ResponseFact, links: Links) -> Iterator[str]:
    first = response.repeats
    if first and None not in (ids := {first.result_id, response.result_id}) and len(ids) > 1:
        yield (
            f"{response.id} repeats {first.id} under another result_id ({response.result_id}, not "
            f"{first.result_id}), so one result looks like two."
        )


def dangling_reference(response: ResponseFact, links: Links) -> Iterator[str]:
    if not links.history.find(response.request_id, RequestFact):
        yield f"{response.id} answers request {response.request_id}, which is not in the log."


def late_response(response: ResponseFact, links: Links) -> Iterator[str]:
    if reasons := lateness(links.history, response):
        request = links.history.find(response.request_id, RequestFact)
        assert request is not None
        yield (
            f"{response.id} from {request.tool} came late, {duration(response.at - request.at)} "
            f"after {request.id}: {'; '.join(reasons.values())}."
        )


REQUEST_RULES = (unanswered_request,)
RESPONSE_RULES = (binding_mismatch, result_id_split, dangling_reference, late_response)
