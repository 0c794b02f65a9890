"""Taking a text out of what the rules read: states, plans, pointers and names."""

from contextlib import suppress
from typing import TypeAlias

from tracestore.erasing.payloads import Data, Markers
from tracestore.erasing.texts import Texts
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.history.mandate import MEMBERS
from tracestore.replay.records.parsing import DECODED, parse_record
from tracestore.replay.records.refusals import GATE
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import child, tokens

_IDS = ("agent", "outcome_ids", "replaces", "orders", "repeats", "unrecorded")
"""Imports and restarts know records by these, by `id` and by each `..._id`, so they stay."""
_USERS_JSON = ("snapshot", "value", "plan", "desk", "meta", "input")
_KEYED_BY_POINTER = ("effects", "polled")
_FIXED_STEPS = ("*", "-")
_TOTALS = ("gross", "net")

Place: TypeAlias = tuple[str, ...] | None
"""The steps from a state's root to a value. None outside a state."""


class FactEraser:
    """Replaces each value that holds a text with its marker, so equal values stay equal.

    A name, a key or a pointer links records. It is replaced only with `renaming`, which needs
    every record of the agent to be treated alike. The words by which the rules find a limit or
    the gate's verdicts are nobody's data, and always stay.
    """

    def __init__(self, texts: Texts, markers: Markers, *, renaming: bool) -> None:
        self._holds, self._marker, self._renaming = texts.held_by, markers.of, renaming

    def without_texts(self, record: Data) -> Data:
        """A copy that is still a valid record. So a time, an amount or a fixed word stays."""
        for name, value in record.items():
            if name != "id" and (new := self._member(name, value)) is not value:
                with suppress(InvalidRecord):
                    parse_record(changed := {**record, name: new}, DECODED)
                    record = changed
        return record

    def _member(self, name: str, value: Json) -> Json:
        """A member of a record, or of one of its parts."""
        is_id = name in _IDS or (name.endswith("_id") and name != "claim_id")
        if is_id or not self._holds(value) or (name, value) == ("validator", GATE):
            return value
        if name == "patch":
            return list(map(self._operation, value))
        if name in _USERS_JSON:
            return self._json(value, () if name == "snapshot" else None)
        if name in _KEYED_BY_POINTER and type(value) is dict:
            return {self._name(pointer): amount for pointer, amount in value.items()}
        if type(value) is dict:
            return {key: self._member(key, member) for key, member in value.items()}
        if type(value) is list:
            return [self._member(name, item) for item in value]
        return self._name(value) if type(value) is str else value

    def _operation(self, operation: Data) -> Data:
        new = dict(operation)
        for name in operation.keys() & {"path", "from"}:
            new[name] = self._name(operation[name])
        if "value" in operation:
            new["value"] = self._json(operation["value"], tokens(operation["path"]))
        return new

    def _json(self, value: Json, place: Place) -> Json:
        if not self._holds(value) or _is_kind_of_limit(value, place):
            return value
        if type(value) is list:
            return [self._json(item, _below(place, "-")) for item in value]
        if type(value) is dict:
            return {
                self._key(key, place): self._json(member, _below(place, key))
                for key, member in value.items()
            }
        # A limit in the state names its path by a pointer.
        is_path = self._renaming and type(value) is str
        return self._name(value) if is_path else self._marker(value)

    def _key(self, key: str, place: Place = None) -> str:
        if not self._renaming or not self._holds(key) or _is_fixed(key, place):
            return key
        new: str = self._marker(key)
        return new

    def _name(self, name: str) -> str:
        """A pointer loses only the steps that hold a text, and so still leads to the same value."""
        if not self._renaming or not self._holds(name):
            return name
        with suppress(ValueError):
            steps = tokens(name)
            new = [self._key(step, steps[:depth]) for depth, step in enumerate(steps)]
            free = (
                child("", step) for at, step in enumerate(new) if not _is_fixed(step, steps[:at])
            )
            if not self._holds("".join(free)):
                return "".join(child("", step) for step in new)
        return self._key(name)


def _below(place: Place, step: str) -> Place:
    return None if place is None else (*place, step)


def _is_fixed(key: str, place: Place) -> bool:
    """Whether the rules know a key of the object at `place` by its name."""
    match place:
        case ():
            return key in ("mandate", *_FIXED_STEPS)
        case ("mandate",):
            return key in ("version", "limits", *_FIXED_STEPS)
        case ("mandate", "limits"):
            return key.isdecimal() or key in _FIXED_STEPS
        case ("mandate", "limits", _):
            return key in (*MEMBERS, *_FIXED_STEPS)
    return place is not None and key in _FIXED_STEPS


def _is_kind_of_limit(value: Json, place: Place) -> bool:
    match place:
        case ("mandate", "limits", _, "total" | "per_order"):
            return type(value) is bool or str(value).lower() in _TOTALS
    return False
