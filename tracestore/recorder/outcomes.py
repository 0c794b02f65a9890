"""Outcomes, and the booking of each fill exactly once."""

import logging
import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from tracestore.recorder import booked_fills
from tracestore.recorder.answers import WINDOW
from tracestore.recorder.commit_results import Commit
from tracestore.recorder.current_state import CurrentState
from tracestore.recorder.journal import Journal
from tracestore.recorder.values import plain, stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.models import Outcome
from tracestore.replay.records.statuses import FILLS

_COMMIT_ID = re.compile(r"([0-9a-z]{11}-d\d+)\.commit\d*").fullmatch

logger = logging.getLogger("tracestore")


class Outcomes:
    """These calls may read the store, and take the journal's lock only after that."""

    def __init__(self, journal: Journal, book: CurrentState, booked: booked_fills.Booked) -> None:
        self._journal, self._book, self._booked = journal, book, booked
        self._commits: OrderedDict[str, tuple[str, dict[str, Any]]] = OrderedDict()

    def remember(self, commit: Commit) -> None:
        self._commits[commit.id] = commit.decision_id, dict(commit.effects)
        if len(self._commits) > WINDOW:
            self._commits.popitem(last=False)

    def commit(
        self, commit: Commit | str, *, with_effects: bool = False
    ) -> tuple[str, str | None, Mapping[str, Any] | None]:
        """A commit's id, decision and effects. None is what the store cannot tell just now."""
        if isinstance(commit, Commit):
            return commit.id, commit.decision_id, commit.effects
        if not isinstance(commit, str):
            raise TracestoreError(
                f"Name the commit by its id or by what `commit` returned, not by a "
                f"{type(commit).__name__}. Pass a fill's amounts as `effects=`."
            )
        if recent := self._commits.get(commit):
            return commit, *recent
        ours = _COMMIT_ID(commit)
        if ours and not with_effects:
            return commit, ours[1], None
        try:
            record = self._journal.sink.find(commit)
        except TracestoreError as error:
            so = ", so its fill is recorded but not booked" if with_effects else ""
            logger.error("Agent %s cannot look up %s%s: %s", self._journal.agent, commit, so, error)
            return commit, ours[1] if ours else None, None
        if record is not None and record.kind == "decision" and record.phase == "committed":
            return commit, record.decision_id, (record.action and record.action.effects) or {}
        if with_effects:
            raise TracestoreError(
                f"Agent {self._journal.agent} has no commit {commit}. Check the id, or say what "
                "the fill added with `effects=`."
            )
        return commit, None, None

    def record(
        self,
        commit: Commit | str | None,
        effects: Mapping[str, Any] | None,
        fill_id: Any,
        status: str,
        decision_id: str | None,
        details: Any,
    ) -> str | None:
        journal, commit_id = self._journal, None
        is_fill = str(status).lower() in FILLS
        if is_fill and effects is None and (commit is None or status.lower() != "executed"):
            raise TracestoreError(
                'Say what this fill added, as in effects={"/portfolio/X": 5}. Only a commit '
                "that was executed in full can leave that out."
            )
        if commit is not None:
            whole = is_fill and effects is None
            commit_id, decided_in, planned = self.commit(commit, with_effects=whole)
            decision_id, effects = decided_in or decision_id, planned if whole else effects
        added, id = plain(effects), None
        fill_id = None if fill_id is None else str(fill_id)
        if is_fill and added is not None and fill_id is not None:
            id = booked_fills.id_of(decision_id, fill_id)
        if id and self._booked.has(id, journal.sink):
            return None
        with journal.lock:
            if id and self._booked.is_recent(id):
                return None
            outcome = journal.make(
                Outcome,
                id or journal.new_id("x"),
                None,
                status=status,
                decision_id=decision_id,
                commit_id=commit_id,
                fill_id=fill_id,
                effects=stored(added),
                details=stored(details),
            )
            if is_fill and added:
                self._book.book(outcome, added)
            else:
                journal.record(outcome)
            if id:
                self._booked.add_recent(id)
            return outcome.id
