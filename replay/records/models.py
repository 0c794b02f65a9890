"""The seven kinds of record."""

from collections import Counter
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tracestore.replay.errors import Fault
from tracestore.replay.records import limit_kinds
from tracestore.replay.records.base import Model
from tracestore.replay.records.fields import (
    AgentName,
    Amount,
    AnyJson,
    ExternalId,
    Integer,
    JsonObject,
    Natural,
    NotNegative,
    Operation,
    OrDefault,
    Pointer,
    RecordId,
    Time,
    Word,
)
from tracestore.replay.records.shares import Shares
from tracestore.replay.records.statuses import FORMAT_1_STATUSES, OutcomeStatus, our_status
from tracestore.replay.values.amounts import amount

FORMAT = 2
"""The newest record format that this release reads."""

ClaimType: TypeAlias = Literal["rule", "observation", "conclusion"]
Disposition: TypeAlias = Literal[
    "admit", "historical", "recompute", "refresh", "duplicate", "unverifiable"
]
Role: TypeAlias = Literal["current", "historical", "excluded"]
ResponseStatus: TypeAlias = Literal["complete", "partial", "inconclusive", "error", "timeout"]
Phase: TypeAlias = Literal["opened", "committed", "abandoned", "proposed", "ended"]

ANSWERS = ("complete", "partial")
"""The statuses of a response that is an answer."""


class Range(Model):
    """The amounts from `min` to `max` at a pattern. Either end may be open."""

    path: Pointer
    min: Amount | None = None
    max: Amount | None = None

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        low, high = amount(self.min), amount(self.max)
        if low is not None and high is not None and low > high:
            raise ValueError("has a `min` above its `max`. Swap them")
        return self


class Claim(Model):
    """One thing that a response asserts."""

    id: str
    type: Annotated[ClaimType, Word]
    text: str | None = None
    value: AnyJson = None
    depends_on: list[Pointer] | None = None
    source_at: Time | None = None
    valid_until: Time | None = None
    holds_while: list[Range] | None = None
    shows: Pointer | None = None
    tolerance: NotNegative | None = None


class Action(Model):
    """What a commit does. `effects` maps pointers to the amounts that it would add there."""

    type: str
    params: AnyJson = None
    effects: dict[Pointer, Amount] | None = None
    depends_on: list[Pointer] | None = None
    order_id: ExternalId = None
    needs: list[str] | None = None


class Use(Model):
    """What a commit made of one piece of evidence."""

    response_id: str | None = None
    request_id: str | None = None
    claim_id: str | None = None
    role: Annotated[Role, Word] = "current"
    disposition: Annotated[Disposition | None, Word] = None

    @model_validator(mode="after")
    def _names_evidence(self) -> Self:
        if self.response_id is None and self.request_id is None:
            raise ValueError("needs a `response_id` or a `request_id`")
        return self


class CommitPrompt(Model):
    """What else stood in the prompt from which a model's commit took its evidence."""

    request_id: str | None = None
    orders: list[str] | None = None
    unrecorded: list[str] | None = None
    repeats: str | None = None


class Check(Model):
    """One rule that a validator tried."""

    rule: str
    passed: bool
    detail: AnyJson = None


class LedgerEntry(Model):
    """A pattern whose every change must be booked to a fill."""

    path: Pointer
    tolerance: Annotated[NotNegative, OrDefault] = 0


class _Record(Model):
    kind: str
    agent: AgentName
    id: RecordId
    at: Time
    format: Annotated[Natural, OrDefault] = 1
    at_inferred: Annotated[bool, OrDefault] = False
    lost_before: Annotated[Natural, OrDefault] = 0
    meta: JsonObject | None = None
    clock_at: Time | None = None
    erased: Literal["payloads", "facts"] | None = None

    @field_validator("format")
    @classmethod
    def _known_format(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError(f"is {value}, and this release reads {FORMAT}. Upgrade tracestore")
        if value < 1:
            raise ValueError("must be at least 1")
        return value

    def _normalised(self) -> dict[str, Any]:
        fields = Model._normalised(self)
        if self.clock_at is not None or self.erased or self._needs_format_2():
            fields["format"] = 2
        return fields

    def _needs_format_2(self) -> bool:
        """Whether it says something that a reader of format 1 would refuse or misread."""
        return False


class Request(_Record):
    """A question put to a tool or a model."""

    kind: Literal["request"] = "request"
    decision_id: str
    tool: str
    type: Annotated[Literal["tool", "model"], Word] = "tool"
    thread: Annotated[str, OrDefault] = ""
    input: AnyJson = None
    snapshot_version: Natural | None = None
    mandate_version: Integer | None = None
    depends_on: list[Pointer] | None = None
    deadline: Time | None = None
    cost: Amount | None = None
    upstream: str | None = None
    call_id: str | None = None
    commit_id: str | None = None
    shares: Shares | None = None

    @model_validator(mode="after")
    def _holds_the_rest(self) -> Self:
        if self.shares:
            self.shares.check(self.input)
        return self

    def _needs_format_2(self) -> bool:
        return self.shares is not None or self.call_id is not None or self.commit_id is not None


class Response(_Record):
    """One delivery of a reply to a request."""

    kind: Literal["response"] = "response"
    request_id: str
    status: Annotated[ResponseStatus, Word] = "complete"
    result_id: str | None = None
    decision_id: str | None = None
    snapshot_version: Natural | None = None
    mandate_version: Integer | None = None
    output: AnyJson = None
    claims: list[Claim] | None = None

    @field_validator("claims")
    @classmethod
    def _distinct_claims(cls, claims: list[Claim] | None) -> list[Claim] | None:
        if claims and len({claim.id for claim in claims}) < len(claims):
            [(twice, _)] = Counter(claim.id for claim in claims).most_common(1)
            raise ValueError(f"holds the id {twice!r} twice. Give each claim its own")
        return claims or None

    def _needs_format_2(self) -> bool:
        stated = ((one.holds_while, one.shows, one.tolerance) for one in self.claims or ())
        return any(members != (None, None, None) for members in stated)


class Decision(_Record):
    """One step in a decision's life. A `committed` one is a commit."""

    kind: Literal["decision"] = "decision"
    decision_id: Annotated[str, OrDefault] = Field(default_factory=lambda data: data.get("id"))
    phase: Annotated[Phase, Word] = "committed"
    thread: Annotated[str, OrDefault] = ""
    snapshot_version: Natural | None = None
    mandate_version: Integer | None = None
    expires_at: Time | None = None
    plan: JsonObject | None = None
    action: Action | None = None
    uses: list[Use] | None = None
    rationale: str | None = None
    prompt: CommitPrompt | None = None

    def _normalised(self) -> dict[str, Any]:
        fields = _Record._normalised(self)
        if self.decision_id == self.id:
            del fields["decision_id"]
        return fields

    def _needs_format_2(self) -> bool:
        action = self.action
        if self.prompt is not None or self.phase in ("proposed", "ended"):
            return True
        return action is not None and (action.order_id, action.needs) != (None, None)


class Validation(_Record):
    """A validator's verdict on a commit."""

    kind: Literal["validation"] = "validation"
    decision_id: str
    verdict: Annotated[Literal["pass", "fail"], Word]
    commit_id: str | None = None
    validator: Annotated[str, OrDefault] = ""
    snapshot_version: Natural | None = None
    checks: list[Check] | None = None


class Outcome(_Record):
    """What came of an action, or a change from outside such as a deposit."""

    kind: Literal["outcome"] = "outcome"
    status: Annotated[OutcomeStatus, BeforeValidator(our_status)]
    decision_id: str | None = None
    commit_id: str | None = None
    fill_id: str | None = None
    effects: dict[Pointer, Amount] | None = None
    details: AnyJson = None
    order_id: ExternalId = None
    replaces: ExternalId = None
    filled_at: Time | None = None

    def _needs_format_2(self) -> bool:
        stated = self.order_id or self.replaces or self.filled_at
        return stated is not None or self.status not in FORMAT_1_STATUSES


class State(_Record):
    """A new version of the agent's state, whole or as a patch."""

    kind: Literal["state"] = "state"
    version: Natural
    snapshot: JsonObject | None = None
    patch: list[Operation] | None = None
    base_version: Natural | None = None
    outcome_ids: list[str] | None = None
    polled: dict[Pointer, Amount] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.snapshot is None) == (self.patch is None):
            raise ValueError(
                Fault("needs exactly one of {} and {}", mentions=("snapshot", "patch"))
            )
        if self.base_version is not None and self.base_version >= self.version:
            raise ValueError(f"needs a `base_version` lower than its `version`, {self.version}")
        return self

    def _normalised(self) -> dict[str, Any]:
        fields = _Record._normalised(self)
        if self.base_version == self.version - 1:
            del fields["base_version"]
        return fields

    def _needs_format_2(self) -> bool:
        if self.polled is not None:
            return True
        if self.patch is not None:
            return limit_kinds.in_patch(self.patch)
        return limit_kinds.in_snapshot(self.snapshot)


class Run(_Record):
    """The agent's process started, or with `closed` ended. Settings hold until the next start."""

    kind: Literal["run"] = "run"
    build: str | None = None
    model: str | None = None
    volatile: list[Pointer] | None = None
    ledger: list[LedgerEntry] | None = None
    orders: Annotated[bool, OrDefault] = False
    max_age: dict[Annotated[ClaimType, Word], NotNegative] | None = None
    closed: Annotated[bool, OrDefault] = False
    desk: JsonObject | None = None

    def _needs_format_2(self) -> bool:
        return self.orders or self.closed or self.max_age is not None or self.desk is not None


Record: TypeAlias = Request | Response | Decision | Validation | Outcome | State | Run

KINDS: dict[str, type[Record]] = {
    "request": Request,
    "response": Response,
    "decision": Decision,
    "validation": Validation,
    "outcome": Outcome,
    "state": State,
    "run": Run,
}
