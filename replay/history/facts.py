"""What the rules keep of each record: a few hundred bytes, with no input, output or text."""

from datetime import datetime
from decimal import Decimal
from typing import TypeAlias

from msgspec import Struct

from tracestore.replay.history.mandate import Limit
from tracestore.replay.records.models import ANSWERS, ClaimType, Phase, ResponseStatus, Role
from tracestore.replay.records.statuses import AMENDMENTS, FILLS, OutcomeStatus
from tracestore.replay.values.amounts import ZERO
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import matches

_MOVES = frozenset(FILLS + AMENDMENTS)

Pointers: TypeAlias = tuple[str, ...]
Effects: TypeAlias = tuple[tuple[str, Json], ...]
"""Pointers with the amounts added there, as written."""


class Settings(Struct, frozen=True, gc=False):
    """What the last run set."""

    run_id: str | None = None
    volatile: Pointers = ()
    ledger: tuple[tuple[str, Decimal], ...] = ()
    """Patterns with their tolerances."""
    orders: bool = False
    """The run promised that every order would get its outcome."""
    max_age: tuple[tuple[ClaimType, Decimal], ...] = ()
    """Types of claim with their greatest ages, in seconds."""
    tools: frozenset[str] | None = None
    """The tools that its desk describes, if it has a desk."""
    showing: frozenset[str] = frozenset()
    """Those of them that draw no conclusion, so that their pointers are those of `shows`."""

    def tolerance(self, pointer: str) -> Decimal | None:
        """The ledger's tolerance at `pointer`, or None if that is not in the ledger."""
        stated = (most for pattern, most in self.ledger if matches(pattern, pointer, None))
        return min(stated, default=None)

    def slack(self, pointer: str) -> Decimal:
        """How far two amounts at `pointer` may differ and still agree."""
        return self.tolerance(pointer) or ZERO


class DecisionLife(Struct, eq=False):
    """One decision, over all its records. Positions count records in the agent's order."""

    id: str
    thread: str
    bound: int | None
    """What a commit that states no version would be bound to, so far."""
    requests: "list[RequestFact]"
    commits: "list[CommitFact]"
    expires_at: datetime | None = None
    ended_by: "Fact | None" = None
    abandoned: int | None = None
    refused: "RefusalFact | None" = None
    """The first commit that the gate refused it."""
    expiry_stated: "Fact | None" = None

    def ended_before(self, fact: "Fact") -> bool:
        return self.ended_by is not None and self.ended_by.position < fact.position


class Fact(Struct, eq=False):
    """A record at its place in the agent's order. A run is no more than this."""

    id: str
    position: int
    at: datetime
    current: int | None
    """The current version at this record."""
    settings: Settings


class RunEndFact(Fact):
    """The run closed in good order."""


class Shown(Struct, frozen=True, gc=False):
    """A claim that the state has `value`, which is JSON, at a pointer or a pattern."""

    pointer: str
    value: bytes
    tolerance: Decimal


class PromptFact(Struct, frozen=True, gc=False):
    orders: tuple[str, ...]
    unrecorded: tuple[str, ...]
    repeats: str | None


class ClaimFact(Struct, frozen=True, gc=False):
    id: str
    type: ClaimType
    depends_on: Pointers | None
    source_at: datetime | None = None
    valid_until: datetime | None = None
    holds_while: tuple[Limit, ...] = ()
    shown: Shown | None = None


class UseFact(Struct, frozen=True, gc=False):
    response_id: str | None
    request_id: str | None
    claim_id: str | None
    role: Role


class RequestFact(Fact):
    decision: DecisionLife
    tool: str
    snapshot_version: int | None
    mandate_version: int | None
    depends_on: Pointers | None
    deadline: datetime | None
    is_model: bool = False
    in_loop: bool = False
    """Whether a model asked for it in a tool loop, whose adapter reports on its own orders."""

    @property
    def bound(self) -> int | None:
        """The version that the question was asked about."""
        return self.current if self.snapshot_version is None else self.snapshot_version


class ResponseFact(Fact, gc=False):
    request_id: str
    status: ResponseStatus
    result_id: str | None
    echo: tuple[str | None, int | None, int | None] | None
    """The decision, snapshot version and mandate version that the tool echoed, if any."""
    claims: tuple[ClaimFact, ...]
    repeats: "ResponseFact | None"
    """Its first delivery, if this is a repeat."""

    @property
    def is_answer(self) -> bool:
        return self.status in ANSWERS


class StepFact(Fact):
    """A decision record that is no commit."""

    decision: DecisionLife
    phase: Phase


class CommitFact(Fact):
    decision: DecisionLife
    bound: int | None
    mandate_version: int | None
    action_type: str | None
    effects: Effects | None
    depends_on: Pointers | None
    uses: tuple[UseFact, ...] | None
    order_id: str | None = None
    needs: tuple[str, ...] = ()
    prompt: PromptFact | None = None

    @property
    def acts(self) -> bool:
        """Whether it has an action that does not say that it changes nothing."""
        return self.action_type is not None and self.effects != ()


class ValidationFact(Fact, gc=False):
    decision_id: str
    commit_id: str | None
    validator: str
    passed: bool
    snapshot_version: int | None


class RefusalFact(CommitFact, kw_only=True):
    """A commit that the gate refused. Its record is the gate's failed validation.

    It is judged like a commit, but places no order and does not end its decision.
    """

    validation: ValidationFact


class OutcomeFact(Fact, gc=False):
    decision_id: str | None
    commit_id: str | None
    status: OutcomeStatus
    fill_id: str | None
    effects: Effects | None
    order_id: str | None = None
    replaces: str | None = None

    @property
    def is_fill(self) -> bool:
        """Whether it changes what is held: it reports a trade, or amends one."""
        return self.status in _MOVES

    @property
    def amends(self) -> bool:
        return self.status in AMENDMENTS

    def follows(self, version: int | None, at: datetime) -> bool:
        """Whether it came too late to be in `version`, about which something was asked at `at`."""
        return self.at > at if self.current is None or version is None else self.current >= version


class StateFact(Fact, gc=False):
    version: int
    base: int | None
    """What its patch applies to; None for a snapshot."""
    outcome_ids: tuple[str, ...]
    patch: bytes | None
    """Its patch as JSON, if that is short. Anything else is read again from the record."""
    steps: int = 0
    """The patches between it and the nearest snapshot or checkpoint, once it has been rebuilt."""
