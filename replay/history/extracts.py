"""What a fact takes from its own record, with no regard to the records around it."""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from sys import intern
from typing import Any, TypeAlias, TypeVar

from tracestore.replay.history.facts import (
    ClaimFact,
    Effects,
    OutcomeFact,
    Pointers,
    Settings,
    Shown,
)
from tracestore.replay.history.mandate import Limit
from tracestore.replay.records.fields import external_id
from tracestore.replay.records.models import (
    Claim,
    Outcome,
    Range,
    Record,
    Run,
)
from tracestore.replay.records.parsing import data_of
from tracestore.replay.values.amounts import ZERO, amount
from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.comparison import fingerprint
from tracestore.replay.values.pointers import stem

OPAQUE = ClaimFact("output", "conclusion", ("",))
"""The one claim of an answer that states none."""
UNREAD = "unread"
"""The id of the observation that stands for an output in which a desk's `shows` found nothing."""

Place: TypeAlias = tuple[str, int, datetime, int | None, Settings]
"""The fields that every fact begins with."""

_MOST_SHARED = 10_000
_Shared = TypeVar("_Shared", bound=tuple[Any, ...])


class Extracts:
    """Makes the parts of facts. Equal parts share one object, which keeps a long history small."""

    def __init__(self) -> None:
        self._shared: dict[Any, Any] = {}

    def shared(self, value: _Shared) -> _Shared:
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        shared: _Shared = self._shared.setdefault(value, value)
        return shared

    def pointers(self, pointers: list[str] | None) -> Pointers | None:
        return None if pointers is None else self.shared(tuple(pointers))

    def claims(self, claims: list[Claim]) -> tuple[ClaimFact, ...]:
        facts, unique = [], False
        for claim in claims:
            times = claim.source_at, claim.valid_until
            ranges = _ranges(claim.holds_while) if claim.holds_while else ()
            pointers, shown = self.pointers(claim.depends_on), None
            if claim.shows is not None:
                slack = amount(claim.tolerance) or ZERO
                shown = Shown(intern(claim.shows), encode(claim.value), slack)
                pointers = self.pointers([stem(claim.shows)])
            id = intern(claim.id)
            facts.append(ClaimFact(id, claim.type, pointers, *times, ranges, shown))
            # A range up to 5 equals one up to 5.0, which a message would spell differently.
            unique = unique or any(times) or bool(ranges)
        return tuple(facts) if unique else self.shared(tuple(facts))

    def effects(self, effects: Mapping[str, Json] | None) -> Effects | None:
        if effects is None:
            return None
        pairs = tuple([(intern(pointer), added) for pointer, added in effects.items()])
        # 5 equals 5.0, which a message would spell differently.
        return pairs if Decimal in map(type, effects.values()) else self.shared(pairs)

    def outcome(
        self, record: Outcome, place: Place, decision_id: str | None, commit_id: str | None
    ) -> OutcomeFact:
        """The two ids are the record's own, which a history may already hold as other objects."""
        return OutcomeFact(
            *place,
            decision_id,
            commit_id,
            record.status,
            external_id(record.fill_id),
            self.effects(record.effects),
            record.order_id,
            record.replaces,
        )


def _ranges(stated: list[Range]) -> tuple[Limit, ...]:
    return tuple(Limit(one.path, amount(one.min), amount(one.max)) for one in stated)


def outcome_fact(record: Outcome, settings: Settings) -> OutcomeFact:
    """An outcome by itself, for a caller that tracks orders and keeps no history."""
    place = record.id, 0, record.at, None, settings
    return Extracts().outcome(record, place, record.decision_id, record.commit_id)


def is_whole_answer(id: str, type: str) -> bool:
    """Whether a claim stands for a plain answer. The recorder states OPAQUE's twin for one."""
    return id == OPAQUE.id and type == OPAQUE.type


def settings_of(run: Run) -> Settings:
    ledger = [(entry.path, amount(entry.tolerance) or ZERO) for entry in run.ledger or ()]
    ages = [(type, Decimal(seconds)) for type, seconds in (run.max_age or {}).items()]
    tools, showing = None, frozenset[str]()
    if run.desk is not None:
        entries = run.desk.get("tools")
        entries = entries if type(entries) is dict else {}
        tools = frozenset(filter(entries.get, entries))
        stated = ((name, one) for name, one in entries.items() if type(one) is dict)
        showing = frozenset(name for name, one in stated if "depends_on" not in one)
    own = tuple(run.volatile or ()), tuple(ledger), run.orders, tuple(ages)
    return Settings(run.id, *own, tools, showing)


def content_of(response: Record) -> tuple[str, bytes]:
    """What a repeat has in common with its first delivery."""
    data = data_of(response)
    return data["request_id"], fingerprint(
        [data.get(key) for key in ("status", "output", "claims")]
    )
