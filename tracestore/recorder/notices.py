"""What `rec.fill` was told, checked and made into a record that is not yet booked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from tracestore.recorder.commit_results import Commit
from tracestore.recorder.journal import Journal
from tracestore.recorder.lookups import Lookup
from tracestore.recorder.steps import Step
from tracestore.recorder.values import plain, stored
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.fields import external_id
from tracestore.replay.records.models import Outcome
from tracestore.replay.records.statuses import AMENDMENTS, FILLS
from tracestore.replay.values.codec import dumps

_COMMIT_ID = re.compile(r"([0-9a-z]{11}-d\d+)\.commit\d*").fullmatch


@dataclass(eq=False, slots=True)
class Notice:
    """One report from a venue, on its way into the books."""

    draft: Outcome
    """Its id is not yet the one that it is stored under."""
    given: Mapping[str, Any] | None
    """Its effects in the types that the agent used."""
    commit: Commit | None
    id: str | None = None
    """Fixed when first needed, as the caller may be given it before the record is written."""
    step: Step | None = None
    """The step that booked it, or that found it to be a repeat."""
    is_repeat: bool = False
    lookup: Lookup | None = None
    """Set if it has had to wait for the store. So are the next two."""
    serial: int = 0
    set_since: Mapping[str, int] = field(default_factory=dict)
    """Paths that the agent has set, each with the serial number of the latest such change."""

    def is_overtaken(self, pointer: str) -> bool:
        """Whether the agent set this value while the notice waited, so that it already shows it."""
        while self.set_since and pointer:
            if self.set_since.get(pointer, 0) > self.serial:
                return True
            pointer = pointer.rpartition("/")[0]
        return False

    @property
    def trades(self) -> bool:
        """Whether it is a fill, or changes one."""
        return self.draft.status in FILLS + AMENDMENTS

    @property
    def books_the_rest(self) -> bool:
        return self.draft.status in FILLS and self.given is None

    def names(self) -> set[tuple[str, str | None]]:
        """What it has in common with any other report whose meaning depends on it."""
        draft = self.draft
        names = {("fill", draft.fill_id), ("commit", draft.commit_id), ("order", draft.order_id)}
        return {name for name in names if name[1] is not None}

    def __str__(self) -> str:
        draft = self.draft
        order = draft.commit_id or draft.order_id
        return (
            f"the outcome {draft.status}{f' of {order}' if order else ''}, with fill_id "
            f"{draft.fill_id!r} and effects {dumps(draft.effects)}"
        )


def notice_of(
    journal: Journal,
    commit: Commit | str | None,
    effects: Mapping[str, Any] | None,
    *,
    status: Any,
    decision_id: str | None,
    fill_id: Any,
    order_id: Any,
    replaces: Any,
    filled_at: datetime | str | None,
    details: Any,
) -> Notice:
    """Raises for what could never be booked, whatever the books say."""
    commit_id, decided_in = (None, None) if commit is None else names_of(commit)
    given = plain(effects)
    draft = journal.make(
        Outcome,
        "outcome",
        None,
        status=stored(status),
        decision_id=decided_in or decision_id,
        commit_id=commit_id,
        fill_id=id_text(fill_id),
        order_id=id_text(order_id),
        replaces=id_text(replaces),
        filled_at=filled_at,
        effects=stored(given),
        details=stored(details),
    )
    names_order = commit_id is not None or draft.order_id is not None
    whole = draft.status == "executed" and names_order
    if given is None and draft.status in (*FILLS, "corrected") and not whole:
        raise TracestoreError(
            'Say what this fill added, as in effects={"/portfolio/X": 5}. Only a commit '
            "that was executed in full can leave that out."
        )
    if draft.status in AMENDMENTS and draft.fill_id is None:
        raise TracestoreError(f"Say which fill was {draft.status}, with `fill_id=`.")
    return Notice(draft, given, commit if isinstance(commit, Commit) else None)


def names_of(commit: Commit | str) -> tuple[str, str | None]:
    """A commit's id, and its decision's if that can be told without a look-up."""
    if isinstance(commit, Commit):
        return commit.id, commit.decision_id
    if not isinstance(commit, str):
        raise TracestoreError(
            f"Name the commit by its id or by what `commit` returned, not by a "
            f"{type(commit).__name__}. Pass a fill's amounts as `effects=`."
        )
    ours = _COMMIT_ID(commit)
    return commit, ours[1] if ours else None


def id_text(id: Any) -> str | None:
    """A venue's id, which may be a number or a UUID. An empty one is none."""
    return None if id is None else external_id(str(id))
