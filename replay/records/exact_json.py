"""Keeping numbers exact on the ways to and from JSON that users take.

pydantic writes a `Decimal` as text and reads a fraction as a float. A record's own methods go round
both. Where pydantic has the last word, as for a record inside a user's model, a warning says so.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from json import dumps as ascii_json
from typing import Any, Self

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializerFunctionWrapHandler,
    WrapSerializer,
)

from tracestore.replay.errors import TracestoreError
from tracestore.replay.values.codec import MAX_DEPTH, InvalidJson, Json, dumps, exact, loads
from tracestore.replay.values.times import format_time

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """JSON for a record, a result, or a list, dict or iterator of those. Numbers keep every digit.

    A record is written as `export` writes it, and a result as its command's `--json` does.
    """
    try:
        plain = msgspec.to_builtins(value, builtin_types=[Decimal], enc_hook=_simpler)
        return dumps(exact(plain, 2 * MAX_DEPTH), indent=indent)
    except InvalidJson as error:
        raise TracestoreError(f"The value {error}.") from None


def _simpler(value: Any) -> Any:
    if isinstance(value, ExactJsonModel):
        return loads(dumps(value))
    if isinstance(value, Iterator):
        return list(value)
    if hasattr(value, "__fspath__"):
        return value.__fspath__()
    raise InvalidJson(f"holds a {type(value).__name__}, which JSON cannot. Convert it first")


class ExactJsonModel(BaseModel):
    """A model whose JSON text holds each number with the digits that it has."""

    model_config = ConfigDict(defer_build=True)

    def model_dump_json(
        self, *, indent: int | None = None, ensure_ascii: bool = False, **options: Any
    ) -> str:
        text = dumps(self.model_dump(**options), indent=indent)
        return _NOT_ASCII.sub(lambda run: ascii_json(run[0])[1:-1], text) if ensure_ascii else text

    @classmethod
    def model_validate_json(
        cls, json_data: str | bytes | bytearray, *, strict: bool | None = None, **options: Any
    ) -> Self:
        try:
            data = loads(json_data if isinstance(json_data, str) else bytes(json_data))
        except InvalidJson:
            # pydantic has its own error for this, which callers catch.
            return super().model_validate_json(json_data, strict=strict, **options)
        if strict:
            # Strict mode takes an object for a model only from JSON. This pass only checks, so
            # it has the fractions as text, which every field that takes a fraction takes too.
            quoted = dumps(_each(data, Decimal, str))
            super().model_validate_json(quoted, strict=True, **options)
        return cls.model_validate(data, **options)


def _each(value: Json, kind: type, change: Callable[[Any], Any]) -> Json:
    """A copy of `value`, with `change` applied to whatever is of that kind."""
    if type(value) is dict:
        return {key: _each(member, kind, change) for key, member in value.items()}
    if type(value) is list:
        return [_each(item, kind, change) for item in value]
    return change(value) if type(value) is kind else value


def _as_plain_number(number: Decimal) -> int | float | str:
    if number.as_tuple().exponent == 0:
        return int(number)
    if Decimal(repr(float(number))) == number:
        return float(number)
    warnings.warn(
        "A record holds a number with more digits than a float can, so it is given as text. "
        "The record's model_dump_json() and tracestore.to_json() keep it a number.",
        stacklevel=1,
    )
    return str(number)


def _serialise(value: Json, handler: SerializerFunctionWrapHandler) -> Any:
    return handler(_each(value, Decimal, _as_plain_number))


AS_NUMBERS = WrapSerializer(_serialise, return_type=Any, when_used="json")
"""For a field that may hold fractions: in pydantic's JSON mode they are numbers, and not text."""
AS_TIME = PlainSerializer(format_time, return_type=str, when_used="json")


def warn_of_floats(value: Json) -> None:
    """For a value from pydantic's JSON parser, which leaves no sign of the digits that it drops."""
    _each(value, float, _warn_of_float)


def _warn_of_float(number: float) -> None:
    warnings.warn(
        "pydantic read a record's fractions as floats, which keep about 16 digits. Use the "
        "record's model_validate_json(), or validate json.loads(text, parse_float=Decimal).",
        stacklevel=1,
    )
