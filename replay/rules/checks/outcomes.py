"""Findings on validations and outcomes."""

from collections.abc import Iterator

from tracestore.replay.history.facts import OutcomeFact, ValidationFact
from tracestore.replay.history.fills import Report
from tracestore.replay.history.links import Links
from tracestore.replay.history.order import Mismatch
from tracestore.replay.history.polls import REPORT_LAG
from tracestore.replay.records.statuses import FILLS
from tracestore.replay.rules.cases import Case, OutcomeCase
from tracestore.replay.rules.checks.declared import finding, unless_lost
from tracestore.replay.rules.staleness import describe, drift, with_mandate
from tracestore.replay.text.wording import duration, effects_text
from tracestore.replay.values.amounts import totals


@finding("warning", on=ValidationFact)
def stale_validation(case: Case[ValidationFact]) -> Iterator[str]:
    validation = case.fact
    if not validation.passed or validation.snapshot_version is None:
        return
    commit = case.links.commit_of(validation)
    if commit and commit.acts:
        pointers = with_mandate(commit.depends_on)
        found = drift(case.history, pointers, validation.snapshot_version, validation)
        if found.changed == "yes":
            yield (
                f"{validation.id} passed {commit.id} on a state that no longer held: "
                f"{describe(case.history, found)}."
            )


@finding("error", on=OutcomeFact)
def rejected_action_executed(case: Case[OutcomeFact]) -> Iterator[str]:
    fill, links = case.fact, case.links
    if fill.status not in FILLS:
        return
    if commit := links.commit_of(fill):
        for verdict in links.objections(commit, fill.position):
            validator = f"validator {verdict.validator}" if verdict.validator else "its validator"
            text = f"{fill.id} filled {commit.id} after {validator} had failed it ({verdict.id})."
            yield unless_lost(text, case.lost_since(verdict))
    elif decision := case.history.decisions.get(fill.decision_id or ""):
        refused = None if decision.commits else decision.refused
        if decision.abandoned is not None and decision.abandoned < fill.position:
            text = f"{fill.id} filled decision {decision.id} after it had been abandoned."
            yield unless_lost(text, fill.commit_id is not None and case.lost_since(None))
        elif refused and refused.position < fill.position:
            text = f"{fill.id} filled decision {decision.id} after the gate had refused its order."
            yield unless_lost(text, case.lost_since(refused))


@finding("error", on=OutcomeFact)
def fill_mismatch(case: OutcomeCase) -> Iterator[str]:
    fill, report = case.fact, case.report
    if report.order is None or (found := mismatch_of(report)) is None:
        return
    order, total = report.order, f"{found.total:+f}"
    if found.kind == "something_else":
        wanted = effects_text(order.planned.items())
        text = (
            f"{fill.id} trades {found.pointer} {total}, but its order {order.id} was for {wanted}."
        )
    else:
        way = "the wrong way, " if found.kind == "wrong_way" else ""
        text = (
            f"{fill.id} takes the fills of {order.id} at {found.pointer} {way}to {total}, but that "
            f"order was for {order.planned[found.pointer]:+f}."
        )
    # Without a `commit_id`, the fill may be that of another order, which was dropped.
    guessed = fill.commit_id is None and fill.order_id is None
    yield unless_lost(text, guessed and case.lost_since(case.history.facts[order.id]))


def mismatch_of(report: Report) -> Mismatch | None:
    """How a fill or a correction departs from its order, unless a later one put that right."""
    order = report.order
    if order is None or not report.certain or report.first:
        return None
    if report.target is not None:
        return None if report.target.mismatch else order.mismatch(report.amounts)
    return report.mismatch if report.mismatch and order.mismatch(report.amounts) else None


@finding("error", on=OutcomeFact)
def fill_not_booked(case: OutcomeCase) -> Iterator[str]:
    fill = case.fact
    for pointer, rest, state in case.links.lag.overdue.get(fill.id, ()) if _is_late(case) else ():
        took = case.history.elapsed(fill, state)
        if took is not None:
            booking = case.links.booking(fill)
            end = f"Version {booking.version} booked it." if booking else "No state books it."
            yield unless_lost(
                f"{fill.id}, a fill of {rest:+f} at {pointer}, was still not in the state at "
                f"version {state.version}, {duration(took)} later. {end}",
                booking is None and case.lost_since(fill, state),
            )


def _is_late(case: OutcomeCase) -> bool:
    fill = case.fact
    if not fill.is_fill or not fill.settings.ledger or case.report.first:
        return False
    booking = case.links.booking(fill)
    return booking is None or booking.at - fill.at >= REPORT_LAG


@finding("warning", on=OutcomeFact, given="report.first")
def duplicate_fill(case: Case[OutcomeFact]) -> Iterator[str]:
    fill = case.fact
    if fill.is_fill and (first := case.links.first_report(fill)) is not fill:
        differs = _differs(case.links, fill, first)
        yield f"{fill.id} reports fill {fill.fill_id} again, after {first.id}{differs}."


def _differs(links: Links, fill: OutcomeFact, first: OutcomeFact) -> str:
    now, then = (totals(links.effects_of(one) or ()) for one in (fill, first))
    if all(now[pointer] == then[pointer] for pointer in now.keys() & then.keys()):
        return ""
    return f", with other amounts: {effects_text(now.items())}, not {effects_text(then.items())}"


@finding("warning", on=OutcomeFact, given="report.after")
def fill_after_close(case: OutcomeCase) -> Iterator[str]:
    report = case.report
    if report.after and report.order and not report.mismatch:
        close = case.history.find(report.after, OutcomeFact)
        how = f" as {close.status}" if close else ""
        yield f"{case.fact.id} filled {report.order.id} after {report.after} had closed it{how}."
