"""What the log knows of an outcome's order and of its `fill_id`, once memory has let go of them."""

from operator import attrgetter

from tracestore.recorder import fill_ids
from tracestore.recorder.fill_ids import StoredFills
from tracestore.recorder.notices import Notice
from tracestore.recorder.order_entries import Entry, Placed, placed, reported
from tracestore.recorder.sink import Sink
from tracestore.recorder.tally import Tally
from tracestore.replay.history.facts import Settings
from tracestore.replay.history.fills import Report
from tracestore.replay.records.models import Decision, Outcome
from tracestore.replay.values.codec import exact


def lacks_order(notice: Notice, tally: Tally) -> bool:
    """Whether the notice cannot be booked without a commit that is not in memory."""
    draft, commit = notice.draft, notice.commit
    if (
        draft.commit_id is None
        or draft.commit_id in tally.placed
        or (commit and not commit.effects)
    ):
        return False
    return notice.books_the_rest or draft.decision_id is None


def lacks_fills(notice: Notice, report: Report, tally: Tally, stored: StoredFills) -> bool:
    """Whether the log may hold a report of the same fill that is not in memory."""
    fill_id, decision_id = notice.draft.fill_id, report.decision_id
    if fill_id is None or not notice.trades or report.first or report.target:
        return False
    key = fill_ids.fill_key(fill_id)
    keys = (
        [fill_ids.decision_key(key, one) for one in (decision_id, None)] if decision_id else [key]
    )
    keys += fill_ids.older_ids(fill_id, decision_id)
    if any(stored.count(one) > tally.fill_keys[one] for one in keys):
        return True
    return not all(map(tally.has_outcome, stored.others_with(fill_id)))


def recall_fills(
    sink: Sink, notice: Notice, decision_id: str | None, stored: StoredFills, settings: Settings
) -> list[Entry]:
    """The earlier reports with the notice's `fill_id`, oldest first. This reads the store."""
    if (fill_id := notice.draft.fill_id) is None or not notice.trades:
        return []
    key = fill_ids.fill_key(fill_id)
    # Redaction may have changed the `fill_id` of an older record, but not its id.
    by_id = fill_ids.older_ids(fill_id, decision_id)
    found = filter(None, map(sink.find, dict.fromkeys([*by_id, *stored.others_with(fill_id)])))
    same = (one for one in found if one.id in by_id or getattr(one, "fill_id", None) == fill_id)
    older = sorted(same, key=attrgetter("at"))
    entries: list[Entry] = []
    for record in [*older, *sink.starting_with(f"{key}-")]:
        if record.kind == "outcome":
            entry = reported(record, settings, key)
            if record.commit_id is None:
                entry.outcome.order_id = None  # Or it could be taken for some open order's.
            entries.append(entry)
    return entries


def recall_order(
    sink: Sink, notice: Notice, settings: Settings
) -> tuple[Decision | None, list[Entry]]:
    """The notice's commit, and the entries of its order. This reads the store."""
    id, known = notice.draft.commit_id or "", notice.commit
    commit = sink.find(id)
    if commit is None or commit.kind != "decision" or commit.phase != "committed":
        if known is None:
            return None, []
        effects = tuple(exact(known.effects).items())
        at = notice.draft.at
        return None, [Placed(id, known.decision_id, effects, None, settings, at, known.effects)]
    order = placed(commit, settings, known.effects if known else None)
    if order is None:
        return commit, []
    outcomes = [one for one in sink.outcomes_after(id) if _may_belong(one, commit)]
    ids = {order.order_id, *(one.order_id for one in outcomes if one.commit_id or one.decision_id)}
    own = [one for one in outcomes if one.commit_id or one.decision_id or one.order_id in ids]
    return commit, [order, *(reported(one, settings) for one in own)]


def _may_belong(outcome: Outcome, commit: Decision) -> bool:
    if outcome.commit_id is not None:
        return outcome.commit_id == commit.id
    if outcome.decision_id is not None:
        return outcome.decision_id == commit.decision_id
    return outcome.order_id is not None
