"""From data to records, and from records to the bodies that the log stores."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tracestore.replay.errors import InvalidRecord, NewerFormat
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import FORMAT, KINDS, Record
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import MAX_DEPTH, TOO_DEEP, Json, deeper_than, encode, loads
from tracestore.replay.values.comparison import diff

MAX_RECORD_BYTES = 128 * 2**20

DECODED = Reading(decoded=True)

_COMPLAINTS = {
    "missing": "is missing. Add it",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "string_too_long": "is longer than {max_length} characters. Shorten it",
    "string_pattern_mismatch": "holds a NUL character. Remove it",
    "string_unicode": "holds half of a character (a lone surrogate). Remove it",
    "list_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "literal_error": "must be {expected}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "value_error": "{error}",
}


def parse_record(data: Any, reading: Reading | None = None) -> Record:
    """Validate one record. Raises InvalidRecord, whose message names the field."""
    if type(data) is not dict:
        if isinstance(data, Record):
            data = data._normalised()
        elif not isinstance(data, Mapping):
            raise InvalidRecord(f"a record must be an object, not {_described(data)}.")
    kind = data.get("kind")
    if type(kind) is not str or kind not in KINDS:
        data = {**data, "kind": (kind := _kind_of(data))}
    model = KINDS[kind]
    try:
        record: Record = model.__pydantic_validator__.validate_python(data, context=reading)
    except ValidationError as error:
        _refuse_newer(data)
        raise InvalidRecord(
            explain(error, model, f"{'an' if kind == 'outcome' else 'a'} {kind} record")
        ) from None
    return record


def _kind_of(data: Mapping[str, Any]) -> str:
    kind = data.get("kind")
    if isinstance(kind, str) and kind.lower() in KINDS:
        return kind.lower()
    _refuse_newer(data)
    said = "is missing" if kind is None else f"is {_described(kind)}"
    raise InvalidRecord(f"`kind` {said}. It must be one of {', '.join(KINDS)}.")


def _refuse_newer(data: Mapping[str, Any]) -> None:
    """A newer format may bring kinds and fields of its own: the cure is to upgrade."""
    stated = data.get("format")
    if type(stated) is int and stated > FORMAT:
        raise NewerFormat(
            f"`format` is {stated}, and this release reads {FORMAT}. Upgrade tracestore."
        )


def read_body(body: str | bytes) -> Record:
    """The record that a stored body holds."""
    return parse_record(loads(body), DECODED)


def body_of(record: Record) -> bytes:
    """The normalised record as UTF-8 JSON. Raises InvalidRecord past the size or depth limit."""
    try:
        body = encode(record)
    except RecursionError:
        raise InvalidRecord(f"the record {TOO_DEEP}.") from None
    if len(body) > MAX_RECORD_BYTES:
        raise InvalidRecord(
            f"the record takes {len(body):,} bytes, and the limit is {MAX_RECORD_BYTES:,}. "
            "Store its largest value elsewhere, and record where."
        )
    if body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        for name, value in loads(body).items():
            if deeper_than(value, MAX_DEPTH):
                raise InvalidRecord(f"`{name}` {TOO_DEEP}.")
    return body


def data_of(record: Record) -> dict[str, Json]:
    """The normalised record as plain JSON data, the caller's own to change."""
    data: dict[str, Json] = loads(encode(record))
    return data


def difference(stored: str | bytes, offered: str | bytes) -> str | None:
    """How two bodies differ, naming the first field that does; None if they are equal as data."""
    change = next(diff(loads(stored), loads(offered)), None)
    if change is None:
        return None
    return f"`{change.path[1:]}` was {shown(change.before)} and is now {shown(change.after)}"


def explain(error: ValidationError, model: type[BaseModel], whole: str) -> str:
    """One message for what pydantic refused. `whole` names the thing, as in "a state record"."""
    problems = [item for item in error.errors() if item["type"] != "default_factory_not_called"]
    # A misspelt field is also a missing one, and the spelling is the cause.
    problems.sort(key=lambda item: item["type"] != "extra_forbidden")
    return " ".join(_sentence(item, model, whole) for item in problems[:3])


def _sentence(item: ErrorDetails, model: type[BaseModel], whole: str) -> str:
    steps = [step for step in item["loc"] if step != "[key]"]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    subject = f"`{path[1:][:200]}`" if steps else whole
    kind = item["type"]
    if kind == "extra_forbidden":
        known = _fields_at(model, steps[:-1])
        close = get_close_matches(str(steps[-1]).lower(), known, n=1, cutoff=0.65)
        hint = f"Did you mean `{close[0]}`?" if close else f"The fields are {', '.join(known)}."
        return f"{subject} is not a field of {whole}. {hint}"
    if item["input"] is None and steps:
        kind = "missing"
    if kind not in _COMPLAINTS:
        return f"{subject}: {item['msg']}."
    said = f", not {_described(item['input'])}" if kind.endswith(("_type", "literal_error")) else ""
    return f"{subject} {_COMPLAINTS[kind].format(**item.get('ctx', {}))}{said}."


def _fields_at(model: type[BaseModel], steps: list[str | int]) -> list[str]:
    for step in steps:
        field = model.model_fields.get(str(step))
        if field is not None:
            model = model_in(field.annotation) or model
    return list(model.model_fields)


def model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(model_in, get_args(annotation))), None)


def _described(value: Any) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    return shown(value) if value is None or isinstance(value, str | bool) else str(value)[:60]
