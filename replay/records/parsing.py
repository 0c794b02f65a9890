"""From data to records, and from records to the bodies that the log stores."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tracestore.replay.errors import Fault, InvalidRecord, NewerFormat
from tracestore.replay.records.erased import may_be_erasure
from tracestore.replay.records.fields import Reading
from tracestore.replay.records.models import FORMAT, KINDS, Record
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import MAX_DEPTH, TOO_DEEP, Json, deeper_than, encode, loads
from tracestore.replay.values.comparison import diff

MAX_RECORD_BYTES = 128 * 2**20

DECODED = Reading(decoded=True)

_COMPLAINTS = {
    "missing": "is missing",
    "string_type": "must be text",
    "string_too_short": "must not be empty",
    "string_too_long": "is longer than {max_length} characters",
    "string_pattern_mismatch": "holds a NUL character",
    "string_unicode": "holds half of a character (a lone surrogate)",
    "list_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "literal_error": "must be {expected}",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
}
_ADVICE = {
    "missing": "Add it",
    "string_too_long": "Shorten it",
    "string_pattern_mismatch": "Remove it",
    "string_unicode": "Remove it",
}


def parse_record(data: Any, reading: Reading | None = None) -> Record:
    """Validate one record. Raises InvalidRecord, whose message names the field."""
    if type(data) is not dict:
        if isinstance(data, Record):
            data = data._normalised()
        elif not isinstance(data, Mapping):
            raise InvalidRecord(Fault(f"a record must be an object, not {_described(data)}"))
    kind = data.get("kind")
    if type(kind) is not str or kind not in KINDS:
        data = {**data, "kind": (kind := _kind_of(data))}
    model = KINDS[kind]
    try:
        record: Record = model.__pydantic_validator__.validate_python(data, context=reading)
    except ValidationError as error:
        _refuse_newer(data)
        raise InvalidRecord(
            *faults_in(error, model, f"{'an' if kind == 'outcome' else 'a'} {kind} record")
        ) from None
    return record


def _kind_of(data: Mapping[str, Any]) -> str:
    kind = data.get("kind")
    if isinstance(kind, str) and kind.lower() in KINDS:
        return kind.lower()
    _refuse_newer(data)
    said = "is missing" if kind is None else f"is {_described(kind)}"
    advice = f"It must be one of {', '.join(KINDS)}"
    raise InvalidRecord(Fault(said, advice, subject="`kind`", field=("kind",)))


def _refuse_newer(data: Mapping[str, Any]) -> None:
    """A newer format may bring kinds and fields of its own: the cure is to upgrade."""
    stated = data.get("format")
    if type(stated) is int and stated > FORMAT:
        problem = f"is {stated}, and this release reads {FORMAT}"
        raise NewerFormat(Fault(problem, "Upgrade tracestore", None, "`format`", ("format",)))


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
    """How two bodies differ, naming the first field that does; None if they are equal as data.

    What was erased from the stored one is no difference, so its original counts as a repeat.
    """
    held = loads(stored)
    # The format follows from the rest, and a later release may mark the same record higher.
    changes = (change for change in diff(held, loads(offered)) if change.path != "/format")
    if type(held) is dict and (erased := held.get("erased")):
        changes = (change for change in changes if not may_be_erasure(change, erased))
    change = next(changes, None)
    if change is None:
        return None
    return f"`{change.path[1:]}` was {shown(change.before)} and is now {shown(change.after)}"


def faults_in(error: ValidationError, model: type[BaseModel], whole: str) -> list[Fault]:
    """The first few things that pydantic refused. `whole` is as in "a state record"."""
    problems = [item for item in error.errors() if item["type"] != "default_factory_not_called"]
    # A misspelt field is also a missing one, and the spelling is the cause.
    problems.sort(key=lambda item: item["type"] != "extra_forbidden")
    return [_fault(item, model, whole) for item in problems[:3]]


def path_of(field: Iterable[str | int]) -> str:
    """As in "claims[0].id"."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in field)[1:201]


def _fault(item: ErrorDetails, model: type[BaseModel], whole: str) -> Fault:
    steps = [step for step in item["loc"] if step != "[key]"]
    subject = f"`{path_of(steps)}`" if steps else whole
    code = item["type"]
    if item["input"] is None and steps and code != "extra_forbidden":
        code = "missing"
    if code == "extra_forbidden":
        known = _fields_at(model, steps[:-1])
        close = get_close_matches(str(steps[-1]).lower(), known, n=1, cutoff=0.65)
        hint = f"Did you mean `{close[0]}`?" if close else f"The fields are {', '.join(known)}"
        fault = Fault(f"is not a field of {whole}", hint)
    elif code == "value_error":
        fault = Fault.of(item["ctx"]["error"], subject)
    elif code in _COMPLAINTS:
        problem = _COMPLAINTS[code].format(**item.get("ctx", {}))
        if code.endswith(("_type", "literal_error")):
            problem += f", not {_described(item['input'])}"
        fault = Fault(problem, _ADVICE.get(code, ""))
    else:
        fault = Fault(f"is not valid: {item['msg']}")
    return fault._replace(subject=subject, field=tuple(steps), code=code)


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
