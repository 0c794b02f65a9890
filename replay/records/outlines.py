"""Stored records, read without their payloads and without being validated a second time.

An outline has the fields of its record, less `PAYLOADS`, and is read several times faster. Its
type is made from the record's model, so that the two cannot drift apart. Only replay sees one.
"""

from decimal import Decimal
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec

from tracestore.replay.records.base import Model
from tracestore.replay.records.models import FORMAT, KINDS, Record
from tracestore.replay.records.parsing import read_body

PAYLOADS = ("meta", "input", "output", "details")


def read_outline(body: bytes) -> Record:
    """What the rules read of the record that a stored body holds."""
    try:
        outline: Record = _decoder().decode(body)
    except (ValueError, ArithmeticError, RecursionError):
        return read_body(body)  # Half an emoji, or a fault that deserves a proper message.
    return outline if outline.format <= FORMAT else read_body(body)


@cache
def _decoder() -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(reduce(or_, map(_outline, KINDS.values())), float_hook=Decimal)


def _outline(model: type[Model]) -> Any:
    fields: list[Any] = []
    members: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if name == "kind":
            members[name] = field.default
        elif field.default_factory is not None:
            fields.append((name, Any, None))
            members["__post_init__"] = _default_decision_id
        elif name not in PAYLOADS:
            default = msgspec.NODEFAULT if field.is_required() else field.default
            fields.append((name, _plain(field.annotation), default))
    tag = members.get("kind")
    return msgspec.defstruct(
        model.__name__,
        fields,
        namespace=members,
        tag=tag,
        tag_field=tag and "kind",
        kw_only=True,
        gc=False,
    )


def _default_decision_id(decision: Any) -> None:
    if decision.decision_id is None:
        decision.decision_id = decision.id


def _plain(annotation: Any) -> Any:
    """`annotation` without its validators, and with outlines in place of models."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain(parts[0])
    if origin in (Union, UnionType):
        parts = tuple(map(_plain, parts))
        return Any if Decimal in parts or Any in parts else reduce(or_, parts)
    if origin in (list, dict):
        return origin[tuple(map(_plain, parts))]
    is_model = isinstance(annotation, type) and issubclass(annotation, Model)
    return _outline(annotation) if is_model else annotation
