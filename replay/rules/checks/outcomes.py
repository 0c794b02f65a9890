"""Findings on validations and outcomes. Each rule yields a sentence for each instance."""

from collections.abc import Iterator

from tracestore.replay.history.facts import CommitFact, OutcomeFact, ValidationFact
from tracestore.replay.history.links import Links
from tracestore.replay.rules.staleness import describe, drift, with_mandate


def stale_validation(validation: ValidationFact, links: Links) -> Iterator[str]:
    if not validation.passed or validation.snapshot_version is None:
        return
    commit = links.commit_of(validation)
    if commit and commit.acts:
        pointers = with_mandate(commit.depends_on)
        found = drift(links.history, pointers, validation.snapshot_version, validation)
        if found.changed == "yes":
            yield (
                f"{validation.id} passed {commit.id} on a state that no longer held: "
                f"{describe(links.history, found)}."
            )


def rejected_action_executed(outcome: OutcomeFact, links: Links) -> Iterator[str]:
    if not outcome.is_fill:
        return
    if commit := links.commit_of(outcome):
        for verdict in links.objections(commit, outcome.position):
            validator = f"validator {verdict.validator}" if verdict.validator else "its validator"
            yield f"{outcome.id} filled {commit.id} after {validator} had failed it ({verdict.id})."
    elif outcome.decision_id in links.history.decisions:
        abandoned = links.history.decisions[outcome.decision_id].abandoned
        if abandoned is not None and abandoned < outcome.position:
            yield f"{outcome.id} filled decision {outcome.decision_id} after it had been abandoned."


def duplicate_fill(outcome: OutcomeFact, links: Links) -> Iterator[str]:
    if outcome.is_fill and (first := links.first_report(outcome)) is not outcome:
        yield f"{outcome.id} reports fill {outcome.fill_id} again, after {first.id}."


def dangling_reference(fact: ValidationFact | OutcomeFact, links: Links) -> Iterator[str]:
    if fact.decision_id is not None and fact.decision_id not in links.history.decisions:
        yield f"{fact.id} names decision {fact.decision_id}, which is not in the log."
    if fact.commit_id is not None and not links.history.find(fact.commit_id, CommitFact):
        yield f"{fact.id} names commit {fact.commit_id}, but the log has no such commit."


VALIDATION_RULES = (stale_validation, dangling_reference)
OUTCOME_RULES = (rejected_action_executed, duplicate_fill, dangling_reference)
