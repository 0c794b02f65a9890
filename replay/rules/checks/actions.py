"""Findings on what a commit does: its binding, its limits, its timing and its order."""

from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal

from tracestore.replay.history.facts import CommitFact
from tracestore.replay.rules.blind_spots import blind_spots
from tracestore.replay.rules.cases import CommitCase
from tracestore.replay.rules.checks.declared import finding, unless_lost
from tracestore.replay.rules.exposure import Breach, Exposure
from tracestore.replay.rules.staleness import describe
from tracestore.replay.text.wording import duration, effects_text, listed
from tracestore.replay.values.amounts import totals
from tracestore.replay.values.times import format_time

OVERDUE = timedelta(days=1)


@finding("error", on=CommitFact)
def action_not_rebound(case: CommitCase) -> Iterator[str]:
    if case.drift is not None and case.drift.changed == "yes":
        yield (
            f"{case.fact.id} chose {case.fact.action_type} on a state that no longer held: "
            f"{describe(case.history, case.drift)}."
        )


@finding("error", on=CommitFact, given="breaches")
def limit_breached(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    for breach in case.breaches:
        total = f"{breach.total:f}, {breach.how}"
        if breach.limit.per_order:
            yield f"{commit.id} would move {breach.subject} by {total} for one order."
        elif not breach.pending:
            yield (
                f"{commit.id} would take {breach.subject} from {breach.held:f} to {total} "
                f"(version {commit.current})."
            )
        else:
            parts = [f"{breach.held:f} is held", *breach.pending_text(), _own_part(breach)]
            text = f"{commit.id} would take {breach.subject} to {total}: {_series(parts)}."
            if breach.sources("up", "down") and not commit.settings.orders:
                text += " This is hindsight: later fills prove what was still open."
            yield unless_lost(text, _may_be_loss(case, breach))


def _own_part(breach: Breach) -> str:
    verb = "adds" if breach.effect > 0 else "takes away"
    return f"this order {verb} {breach.effect.copy_abs():f}"


def _series(clauses: list[str]) -> str:
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def _may_be_loss(case: CommitCase, breach: Breach) -> bool:
    """Whether the breach needs what was pending, and the end of that may have been dropped."""
    sources = breach.sources("up", "down", "unbooked", "polled")
    if not any(case.lost_since(case.history.facts.get(id)) for id in sources):
        return False
    limits, effects = case.history.states.limits(case.state), totals(case.fact.effects or ())
    alone, _ = Exposure(case.state).judge(limits, effects)
    return all((one.limit, one.pointer) != (breach.limit, breach.pointer) for one in alone)


@finding("error", on=CommitFact, given="fact.decision.expires_at")
def deadline_missed(case: CommitCase) -> Iterator[str]:
    commit, expiry = case.fact, case.fact.decision.expires_at
    now = case.history.clock(commit, commit.decision.expiry_stated)
    if expiry is not None and commit.acts and now > expiry:
        yield (
            f"{commit.id} chose {commit.action_type} {duration(now - expiry)} after the "
            f"opportunity had ended, at {format_time(expiry)}."
        )


@finding("error", on=CommitFact)
def order_repeated(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    if commit.prompt and commit.prompt.repeats:
        yield f"{commit.id} runs the same tool call as order {commit.prompt.repeats} a second time."
    elif commit.settings.orders and commit.effects and (first := case.links.repeated_by(commit)):
        yield unless_lost(
            f"{commit.id} repeats order {first} ({effects_text(commit.effects)}), which may be "
            "live: its sending was never confirmed, and nothing has closed it.",
            case.lost_since(case.history.facts.get(first)),
        )


@finding("warning", on=CommitFact, refuse=True)
def order_unjudged(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    if commit.prompt and commit.acts and commit.effects is None:
        yield f"Cannot tell whether {commit.id} keeps its limits: its effects are not known."
    if not commit.settings.orders or not commit.effects:
        return
    if case.state is not None:
        pointers = [pointer for pointer, added in commit.effects if Decimal(added)]
        limits, surveys = case.history.states.limits(case.state), case.history.states.surveys
        reasons = [*blind_spots(case.state, limits, pointers, surveys), *map(str, case.doubts)]
    elif commit.current is None:
        reasons = ["no state has been recorded"]
    else:
        reasons = [case.history.states.fault(commit.current) or ""]
    if reasons:
        yield f"Cannot tell whether {commit.id} keeps its limits: {listed(dict.fromkeys(reasons))}."


@finding("warning", on=CommitFact)
def unverifiable(case: CommitCase) -> Iterator[str]:
    commit = case.fact
    for name, cause, reason in case.relied_on("unverifiable"):
        if cause not in ("crossed", "future"):
            yield f"{commit.id} relied on {name}, which cannot be checked: {reason}."
    if case.drift is not None and case.drift.changed == "unknown":
        why = describe(case.history, case.drift)
        yield f"Cannot tell whether {commit.id} acted on an outdated state: {why}."
    if commit.settings.orders:
        return
    if commit.effects and commit.current is not None and case.state is None:
        why = case.history.states.fault(commit.current) or ""
        yield f"Cannot tell whether {commit.id} kept its limits: {why}."
    for doubt in case.doubts:
        if not doubt.is_price:
            why = f"{doubt} (version {commit.current})"
            yield f"Cannot tell whether {commit.id} kept its limit: {why}."


@finding("warning", on=CommitFact, given="fact.settings.orders")
def order_overdue(case: CommitCase) -> Iterator[str]:
    commit, history = case.fact, case.history
    if not commit.settings.orders or not commit.effects:
        return
    last = next(reversed(history.facts.values()))
    if last.at - commit.at < OVERDUE or (order := case.links.order(commit)) is None:
        return
    silence = history.elapsed([commit, *case.links.fills_of(commit)][-1], last)
    if (rest := order.remaining()) and silence is not None and silence >= OVERDUE:
        yield (
            f"{commit.id} still has {effects_text(rest.items())} open, with no fill or close for "
            f"{duration(silence)}. It counts against the limits until an outcome closes it."
        )
