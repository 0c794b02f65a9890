"""The rows of `decisions`, `validations`, `outcomes`, `findings` and `runs`."""

from collections.abc import Iterator
from itertools import pairwise

from tracestore.analytics.columns import (
    DecisionRow,
    DecisionRunRow,
    FindingRow,
    JsonText,
    OutcomeRow,
    RunRow,
    ValidationRow,
    json_text,
)
from tracestore.analytics.replayed import Replayed
from tracestore.replay.history.facts import (
    CommitFact,
    DecisionLife,
    Effects,
    Fact,
    OutcomeFact,
    RefusalFact,
    RequestFact,
    RunEndFact,
    StepFact,
    ValidationFact,
)
from tracestore.replay.rules.findings import Finding


def decisions(agent: Replayed) -> Iterator[DecisionRow]:
    for fact, start in _decided(agent):
        yield _decision(agent, fact, start, agent.error_codes.get(fact.id, []))


def decision_runs(agent: Replayed) -> Iterator[DecisionRunRow]:
    for fact, _ in _decided(agent):
        yield DecisionRunRow(*agent.place(fact), fact.decision.id, *agent.run(fact))


def _decided(agent: Replayed) -> Iterator[tuple[RequestFact | StepFact | CommitFact, Fact]]:
    """Each commit, and the first record of each decision that has none, with that first record."""
    starts: dict[str, Fact] = {}
    for fact in agent.history.facts.values():
        if isinstance(fact, RequestFact | StepFact | CommitFact) and type(fact) is not RefusalFact:
            start = starts.setdefault(fact.decision.id, fact)
            if isinstance(fact, CommitFact) or (fact is start and not fact.decision.commits):
                yield fact, start


def _decision(
    agent: Replayed, fact: RequestFact | StepFact | CommitFact, start: Fact, errors: list[str]
) -> DecisionRow:
    life, commit = fact.decision, fact if isinstance(fact, CommitFact) else None
    params, rationale = agent.kept["decisions"][fact.id] if commit else (None, None)
    build, model = agent.run(fact)
    return DecisionRow(
        *agent.place(fact),
        decision_id=life.id,
        commit_id=commit.id if commit else None,
        thread=life.thread,
        status=_status(life),
        started_ts=start.at,
        expires_ts=life.expires_at,
        bound_version=commit.bound if commit else life.bound,
        current_version=fact.current,
        requests=len(life.requests),
        action_type=commit.action_type if commit else None,
        params=params,
        effects=_effects(commit.effects) if commit else None,
        rationale=rationale,
        execution=agent.links.execution(commit) if commit else None,
        error_codes=errors,
        build=build,
        model=model,
    )


def _status(life: DecisionLife) -> str:
    if life.commits:
        return "committed"
    if life.abandoned is not None:
        return "abandoned"
    return "open" if life.ended_by is None else "superseded"


def _effects(effects: Effects | None) -> JsonText | None:
    return None if effects is None else json_text(dict(effects))


def validations(agent: Replayed) -> Iterator[ValidationRow]:
    for fact in agent.history.facts.values():
        validation = fact.validation if type(fact) is RefusalFact else fact
        if type(validation) is not ValidationFact:
            continue
        commit = agent.links.commit_of(validation) if validation is fact else None
        yield ValidationRow(
            *agent.place(validation),
            validation_id=validation.id,
            decision_id=validation.decision_id,
            commit_id=commit.id if commit else validation.commit_id,
            validator_name=validation.validator,
            verdict="pass" if validation.passed else "fail",
            failed_rules=agent.kept["validations"][validation.id],
            snapshot_version=validation.snapshot_version,
            current_version=validation.current,
        )


def outcomes(agent: Replayed) -> Iterator[OutcomeRow]:
    links = agent.links
    for outcome in agent.each(OutcomeFact):
        commit = links.commit_of(outcome)
        first = links.first_report(outcome) if outcome.is_fill else outcome
        booking = links.booking(outcome) if outcome.is_fill else None
        yield OutcomeRow(
            *agent.place(outcome),
            outcome_id=outcome.id,
            decision_id=decision_of(agent, outcome),
            commit_id=commit.id if commit else outcome.commit_id,
            status=outcome.status,
            is_fill=outcome.is_fill,
            fill_id=outcome.fill_id,
            effects=_effects(links.effects_of(outcome)) if outcome.is_fill else None,
            duplicate_of=None if first is outcome else first.id,
            booked_version=booking.version if booking else None,
            order_id=outcome.order_id,
            filled_ts=agent.kept["outcomes"][outcome.id],
        )


def decision_of(agent: Replayed, outcome: OutcomeFact) -> str | None:
    """The decision that `outcome` names, or else that of the commit that it names."""
    if outcome.decision_id is None and (commit := agent.links.commit_of(outcome)):
        return commit.decision.id
    return outcome.decision_id


def findings(agent: Replayed) -> Iterator[FindingRow]:
    for finding in agent.findings:
        fact = agent.history.facts[finding.record_id]
        yield finding_row(finding, (agent.seq(fact), *agent.run(fact)))


def finding_row(finding: Finding, source: tuple[int, str | None, str | None]) -> FindingRow:
    """`source` is the log position of its record, and the build and the model of its run."""
    seq, build, model = source
    return FindingRow(
        finding.agent,
        finding.at,
        seq,
        code=finding.code,
        severity=finding.severity,
        record_id=finding.record_id,
        message=finding.message,
        incident=finding.incident,
        execution=finding.execution,
        build=build,
        model=model,
    )


def runs(agent: Replayed) -> Iterator[RunRow]:
    ends = {end.settings.run_id: end.at for end in agent.each(RunEndFact)}
    for run, following in pairwise([*agent.each(Fact), None]):
        assert run is not None
        settings = following.settings if following else agent.history.settings
        build, model = agent.run(run)
        yield RunRow(
            *agent.place(run),
            run_id=run.id,
            build=build,
            model=model,
            volatile_paths=list(settings.volatile),
            ledger_paths=[path for path, _ in settings.ledger],
            until_ts=following.at if following else None,
            promised=settings.orders,
            closed_ts=ends.get(run.id),
        )
