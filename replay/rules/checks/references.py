"""The finding on a record that names another which is not in the log."""

from collections.abc import Iterator
from functools import partial

from tracestore.replay.history.facts import (
    CommitFact,
    OutcomeFact,
    RequestFact,
    ResponseFact,
    StateFact,
    ValidationFact,
)
from tracestore.replay.records.refusals import GATE
from tracestore.replay.rules.cases import Case
from tracestore.replay.rules.checks.declared import finding

_dangling = partial(finding, "warning", code="dangling_reference")


@_dangling(on=ResponseFact)
def _of_response(case: Case[ResponseFact]) -> Iterator[str]:
    if not case.history.find(request_id := case.fact.request_id, RequestFact):
        yield f"{case.fact.id} answers request {request_id}, which is not in the log."


@_dangling(on=CommitFact)
def _of_commit(case: Case[CommitFact]) -> Iterator[str]:
    for use in case.fact.uses or ():
        if use.response_id is not None and not case.history.find(use.response_id, ResponseFact):
            yield f"{case.fact.id} names response {use.response_id}, which is not in the log."
        if use.request_id is not None and not case.history.find(use.request_id, RequestFact):
            yield f"{case.fact.id} names request {use.request_id}, which is not in the log."


@_dangling(on=ValidationFact)
@_dangling(on=OutcomeFact)
def _of_sequel(case: Case[ValidationFact | OutcomeFact]) -> Iterator[str]:
    fact = case.fact
    if fact.decision_id is not None and fact.decision_id not in case.history.decisions:
        yield f"{fact.id} names decision {fact.decision_id}, which is not in the log."
    if isinstance(fact, ValidationFact):
        if fact.validator == GATE and not fact.passed:
            return  # It names a commit that the gate kept from being made.
    elif fact.amends and case.links.report(fact).target is None:
        yield f"{fact.id} amends fill {fact.fill_id}, which is not in the log before it."
    if fact.commit_id is not None and not case.history.find(fact.commit_id, CommitFact):
        yield f"{fact.id} names commit {fact.commit_id}, but the log has no such commit."


@_dangling(on=StateFact, given="fact.outcome_ids")
def _of_state(case: Case[StateFact]) -> Iterator[str]:
    for id in case.fact.outcome_ids:
        if not case.history.find(id, OutcomeFact):
            yield f"{case.fact.id} books outcome {id}, which is not in the log."
