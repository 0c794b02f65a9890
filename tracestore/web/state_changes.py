"""A change of state in words, with its fills under the names that the broker gave them."""

from tracestore.replay.explain.narration import summary
from tracestore.replay.history.facts import OutcomeFact, StateFact
from tracestore.replay.history.fold import History
from tracestore.replay.text.wording import listed


def fill_name(history: History, outcome_id: str) -> str:
    outcome = history.find(outcome_id, OutcomeFact)
    return f"fill {outcome.fill_id}" if outcome and outcome.fill_id else outcome_id


def change_text(history: History, state: StateFact, *, with_fills: bool = True) -> str:
    text, ids = summary(history, state).partition(": ")[2], state.outcome_ids
    names = listed([fill_name(history, id) for id in ids], 3)
    return text.replace(f", booking {listed(ids, 3)}", f", booking {names}" if with_fills else "")
