"""A scenario: an opportunity, the tools that could be asked about it, and how they fail."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from tracestore.replay.errors import TracestoreError
from tracestore.replay.history.mandate import Limits, stated_limits
from tracestore.replay.planning.numbers import decimal
from tracestore.replay.records.fields import Amount, JsonObject, OrDefault, Pointer, Word
from tracestore.replay.records.parsing import faults_in
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import InvalidJson, Json, exact

Status: TypeAlias = Literal["complete", "partial", "inconclusive", "error", "late"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""Of several requests' statuses, the one that stands first here decides."""
Ground: TypeAlias = Literal["yes", "no", "nothing"]

MAX_TOOLS = 10
MAX_DIGITS = 40
_SLACK = Fraction(1, 10**9)
"""Probabilities that a program wrote as floats miss 1 by about this much at most."""


def _signed(value: Any) -> Fraction:
    number = amount(exact(value)) if isinstance(value, float) else amount(value)
    if number is None:
        raise ValueError(f"must be a number, such as 5 or 0.25, not {shown(value)}")
    fraction = Fraction(number)
    if max(abs(fraction), fraction.denominator) > 10**MAX_DIGITS:
        raise ValueError(f"has more than {MAX_DIGITS} digits on one side of the point. Round it")
    return fraction


def quantity(value: Any) -> Fraction:
    """A number that is not negative. Raises ValueError, reading on from the field's name."""
    if (number := _signed(value)) < 0:
        raise ValueError(f"must not be negative, and is {decimal(number)}")
    return number


def _probability(value: Any) -> Fraction:
    if (number := quantity(value)) > 1:
        raise ValueError(f"is a probability, so it must be from 0 to 1, not {value}")
    return number


Signed = Annotated[Fraction, PlainValidator(_signed)]
Quantity = Annotated[Fraction, PlainValidator(quantity)]
Probability = Annotated[Fraction, PlainValidator(_probability)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class Part(BaseModel):
    """What the lab's files are made of: frozen, and with no unknown field."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )


class StatusOdds(Part):
    """How a request ends, outages included."""

    complete: Annotated[Probability, OrDefault] = Fraction(0)
    partial: Annotated[Probability, OrDefault] = Fraction(0)
    inconclusive: Annotated[Probability, OrDefault] = Fraction(0)
    error: Annotated[Probability, OrDefault] = Fraction(0)
    late: Annotated[Probability, OrDefault] = Fraction(0)

    @model_validator(mode="after")
    def _sum_to_one(self) -> Self:
        total = sum((share for _, share in self), Fraction(0))
        if abs(total - 1) > _SLACK:
            raise ValueError(f"must sum to 1, and they sum to {decimal(total)}")
        return self


class Tool(Part):
    name: Name
    cost: Quantity
    gain: Quantity
    partial_gain: Annotated[Quantity, OrDefault] = Fraction(0)
    wait_s: Quantity
    upstream: Name | None = None
    outcomes: StatusOdds
    accuracy: Probability | None = None
    """The chance that an answer tells the truth. Left out, every answer does."""

    @property
    def p_wrong(self) -> Fraction:
        return Fraction(0) if self.accuracy is None else 1 - self.accuracy

    def gain_of(self, status: Status) -> Fraction:
        if status == "complete":
            return self.gain
        return self.partial_gain if status == "partial" else Fraction(0)


class Upstream(Part):
    outage: Probability


class Fallback(Part):
    value: Quantity
    available_for_s: Quantity
    action: Name | None = None


class Payoff(Part):
    """What an action earns if the truth is yes, and if it is no. A loss is negative."""

    yes: Signed
    no: Signed


class ScenarioAction(Part):
    """Something that a policy may do. `rests_on` is the answer that it takes for granted."""

    effects: Annotated[dict[Pointer, Amount], OrDefault] = {}
    rests_on: Annotated[Ground | None, Word] = None
    payoff: Payoff | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_effects(cls, data: Any) -> Any:
        bare = isinstance(data, dict) and any(key.startswith("/") for key in data)
        return {"effects": data} if bare else data


class Scenario(Part):
    name: Annotated[Name, OrDefault] = "scenario"
    description: str | None = None
    expires_after_s: Quantity
    fallback: Fallback
    upstreams: Annotated[dict[Name, Upstream], OrDefault] = {}
    tools: list[Tool]
    p_confirmed: Annotated[Probability, OrDefault] = Fraction(1)
    actions: Annotated[dict[Name, ScenarioAction], OrDefault] = Field(
        {"buy": {"/portfolio/X": 1}, "fallback": {}, "hold": {}},
        validate_default=True,
    )
    state: Annotated[JsonObject, OrDefault] = {"portfolio": {"X": 0}}

    @field_validator("tools", mode="before")
    @classmethod
    def _few_tools(cls, tools: Any) -> Any:
        if isinstance(tools, list) and len(tools) > MAX_TOOLS:
            raise ValueError(f"holds {len(tools)} tools, and the limit is {MAX_TOOLS}. Drop some")
        return tools

    @field_validator("actions", mode="before")
    @classmethod
    def _listed_actions(cls, actions: Any) -> Any:
        """A list of `{name, effects}`, as tools are written, serves too."""
        if not isinstance(actions, list):
            return actions
        named = {}
        for action in actions:
            name = action.get("name", action.get("type")) if isinstance(action, dict) else None
            if not isinstance(name, str) or name in named:
                raise ValueError('needs one name for each, as in {"buy": {"/portfolio/X": 5}}')
            named[name] = {key: action[key] for key in action if key not in ("name", "type")}
        return named

    @cached_property
    def by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    @property
    def has_payoffs(self) -> bool:
        return any(action.payoff for action in self.actions.values())

    def outage_of(self, tool: Tool) -> Fraction:
        return Fraction(0) if tool.upstream is None else self.upstreams[tool.upstream].outage

    def changed(self, **fields: Any) -> "Scenario":
        """A copy with other fields, which are taken on trust."""
        return Scenario.model_construct(**{n: getattr(self, n) for n in _FIELDS} | fields)


_FIELDS = tuple(Scenario.model_fields)
_ONLY_IF_GIVEN = ("accuracy", "payoff")
"""The first release refuses these fields, so a scenario that has none is written without them."""


def parse_scenario(data: Any) -> Scenario:
    """Validate a scenario and fill in its defaults. The error's message names the field."""
    try:
        scenario = Scenario.model_validate(exact(data))
    except InvalidJson as error:
        raise TracestoreError(f"the scenario {error}.") from None
    except ValidationError as error:
        raise TracestoreError(*faults_in(error, Scenario, "a scenario")) from None
    if not scenario.expires_after_s:
        raise TracestoreError("`expires_after_s` must be more than 0.")
    for index, tool in enumerate(scenario.tools):
        _check_tool(scenario, tool, f"tools[{index}]")
    for name, count in Counter(tool.name for tool in scenario.tools).items():
        if count > 1:
            raise TracestoreError(f"`tools` holds the `name` {name} twice. Give each its own.")
    for entry in Limits(stated_limits(scenario.state)).passed_over:
        raise TracestoreError(
            f"`state.mandate.limits` must be a list of {{path, min, max}}, and {shown(entry)} "
            "does not fit that."
        )
    _check_payoffs(scenario := _with_actions(scenario))
    return scenario


def _check_tool(scenario: Scenario, tool: Tool, where: str) -> None:
    if tool.wait_s > scenario.expires_after_s:
        raise TracestoreError(
            f"`{where}.wait_s` of {tool.name} is {decimal(tool.wait_s)}, past the expiry: "
            f"`expires_after_s` is {decimal(scenario.expires_after_s)}. Shorten the wait."
        )
    if tool.upstream is not None and tool.upstream not in scenario.upstreams:
        raise TracestoreError(
            f"`{where}.upstream` of {tool.name} is {tool.upstream}, and `upstreams` holds "
            f"{listed(scenario.upstreams) or 'none'}. Add it there, with its `outage`."
        )
    if tool.outcomes.error < (outage := scenario.outage_of(tool)):
        raise TracestoreError(
            f"`{where}.outcomes.error` of {tool.name} is {decimal(tool.outcomes.error)}, below "
            f"the `outage` of {tool.upstream}, {decimal(outage)}. Count outages among its errors."
        )


def _check_payoffs(scenario: Scenario) -> None:
    for name, action in scenario.actions.items() if scenario.has_payoffs else ():
        if action.rests_on != "nothing" and action.payoff is None:
            raise TracestoreError(
                f"`actions.{name}.payoff` is missing. Once one action has a payoff, each that "
                'rests on an answer needs its own, such as {"yes": 8, "no": -12}.'
            )


def _with_actions(scenario: Scenario) -> Scenario:
    """There is always a way to do nothing, a fallback action, and a `rests_on` for each action."""
    actions = dict(scenario.actions)
    idle = [name for name, action in actions.items() if not (action.effects or action.rests_on)]
    idle += [name for name, act in actions.items() if not act.effects and act.rests_on == "nothing"]
    if not idle:
        if "hold" in actions:
            raise TracestoreError("`actions` needs one with no effects that rests on nothing.")
        actions["hold"], idle = ScenarioAction(), ["hold"]
    fallback = scenario.fallback.action or ("fallback" if "fallback" in actions else idle[0])
    if fallback not in actions:
        raise TracestoreError(
            f"`fallback.action` is {fallback}, and `actions` holds {listed(actions)}. Add it there."
        )
    if actions[fallback].rests_on not in (None, "nothing"):
        raise TracestoreError(f"`actions.{fallback}.rests_on` must be nothing: it is the fallback.")
    for name, action in actions.items():
        ground = action.rests_on or ("yes" if action.effects and name != fallback else "nothing")
        actions[name] = action.model_copy(update={"rests_on": ground})
    return scenario.changed(
        actions=actions, fallback=scenario.fallback.model_copy(update={"action": fallback})
    )


def data_of(part: Any) -> Json:
    """A scenario, or a part of one, as exact JSON with its defaults in place."""
    if isinstance(part, Part):
        fields = {name: data_of(getattr(part, name)) for name in type(part).model_fields}
        return {n: one for n, one in fields.items() if one is not None or n not in _ONLY_IF_GIVEN}
    if isinstance(part, Mapping):
        return {name: data_of(member) for name, member in part.items()}
    if isinstance(part, list):
        return [data_of(item) for item in part]
    if isinstance(part, Fraction):
        return part.numerator if part.denominator == 1 else decimal(part)
    return part
