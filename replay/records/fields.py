"""The types of records' fields: what each accepts, and the one form that it is kept in."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo
from pydantic_core import PydanticUseDefault

from tracestore.replay.records.exact_json import AS_NUMBERS, AS_TIME, warn_of_floats
from tracestore.replay.values import patches
from tracestore.replay.values.amounts import MAX_DIGITS, amount
from tracestore.replay.values.codec import InvalidJson, exact
from tracestore.replay.values.pointers import tokens
from tracestore.replay.values.times import parse_time

MAX_AGENT_LENGTH = 200
MAX_ID_LENGTH = 400
MAX_INTEGER = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Reading:
    """The context in which fields are validated."""

    decoded: bool = False
    """The data comes straight from `codec.loads`, so it is exact and needs no copy."""
    timezone: tzinfo | None = None


def _json(value: Any, info: ValidationInfo) -> Any:
    if (reading := info.context) is not None and reading.decoded:
        return value
    if info.mode == "json":
        warn_of_floats(value)
    try:
        return exact(value)
    except InvalidJson as error:
        raise ValueError(str(error)) from None


def _object(value: Any, info: ValidationInfo) -> Any:
    value = _json(value, info)
    if type(value) is not dict:
        raise ValueError("must be an object")
    return value


def _operation(value: Any, info: ValidationInfo) -> patches.Operation:
    return patches.checked(_json(value, info))


def _time(value: Any, info: ValidationInfo) -> datetime:
    reading = info.context
    return parse_time(value, reading and reading.timezone)


def _amount(value: Any, info: ValidationInfo) -> Any:
    if type(value) is int and abs(value) <= MAX_INTEGER:
        return value
    value = _json(value, info)
    if amount(value) is None:
        raise ValueError(
            f'must be a number or a numeric string, such as 5 or "-0.25", with at most '
            f"{MAX_DIGITS} digits on each side of the point"
        )
    return value


def _not_negative(value: Any) -> Any:
    if (amount(value) or 0) < 0:
        raise ValueError("must not be negative")
    return value


def external_id(value: str | None) -> str | None:
    """An id that a venue or a client gave. A blank one is no id."""
    return value if value and not value.isspace() else None


def _integer(value: Any) -> int:
    if type(value) is int:
        return value
    number = amount(exact(value) if isinstance(value, float) else value)
    if number is None or number != int(number):
        raise ValueError("must be a whole number")
    return int(number)


def _pointer(value: str) -> str:
    tokens(value)
    return value


def _default_for_null(value: Any) -> Any:
    if value is None:
        raise PydanticUseDefault
    return value


def _word(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else _default_for_null(value)


OrDefault = BeforeValidator(_default_for_null)
"""`null` means the field's default."""
Word = BeforeValidator(_word)
"""A fixed word in any letter case; `null` means the field's default."""

_NO_NUL = r"^[^\x00]*$"
AgentName = Annotated[str, Field(min_length=1, max_length=MAX_AGENT_LENGTH, pattern=_NO_NUL)]
RecordId = Annotated[str, Field(min_length=1, max_length=MAX_ID_LENGTH, pattern=_NO_NUL)]
Pointer = Annotated[str, AfterValidator(_pointer)]
Time = Annotated[datetime, PlainValidator(_time, json_schema_input_type=datetime), AS_TIME]
Integer = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER), BeforeValidator(_integer)]
Natural = Annotated[int, Field(ge=0, le=MAX_INTEGER), BeforeValidator(_integer)]
Amount = Annotated[
    int | Decimal | str, PlainValidator(_amount, json_schema_input_type=float | str), AS_NUMBERS
]
NotNegative = Annotated[Amount, AfterValidator(_not_negative)]
ExternalId = Annotated[str | None, AfterValidator(external_id)]
AnyJson = Annotated[Any, PlainValidator(_json), AS_NUMBERS]
JsonObject = Annotated[
    dict[str, Any], PlainValidator(_object, json_schema_input_type=dict[str, Any]), AS_NUMBERS
]
Operation = Annotated[
    patches.Operation, PlainValidator(_operation, json_schema_input_type=dict[str, Any]), AS_NUMBERS
]
