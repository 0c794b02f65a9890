"""Taking a text out of what the rules read: states, plans, pointers and names."""

from contextlib import suppress

from tracestore.erasing.payloads import Data, Markers
from tracestore.erasing.texts import Texts
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records.parsing import DECODED, parse_record
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import child, tokens

_IDS = ("agent", "outcome_ids", "replaces", "orders", "repeats", "unrecorded")
"""Imports and restarts know records by these, by `id` and by each `..._id`, so they stay."""
_USERS_JSON = ("snapshot", "value", "plan", "desk", "meta", "input")
_KEYED_BY_POINTER = ("effects", "polled")


class FactEraser:
    """Replaces each value that holds a text with its marker, so equal values stay equal.

    A name, a key or a pointer links records. It is replaced only with `renaming`, which needs
    every record of the agent to be treated alike.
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
        if is_id or not self._holds(value):
            return value
        if name in _USERS_JSON:
            return self._json(value)
        if name in _KEYED_BY_POINTER and type(value) is dict:
            return {self._name(pointer): amount for pointer, amount in value.items()}
        if type(value) is dict:
            return {key: self._member(key, member) for key, member in value.items()}
        if type(value) is list:
            return [self._member(name, item) for item in value]
        return self._name(value) if type(value) is str else value

    def _json(self, value: Json) -> Json:
        if not self._holds(value):
            return value
        if type(value) is list:
            return list(map(self._json, value))
        if type(value) is dict:
            return {self._key(key): self._json(member) for key, member in value.items()}
        # A limit in the state names its path by a pointer.
        is_path = self._renaming and type(value) is str
        return self._name(value) if is_path else self._marker(value)

    def _key(self, key: str) -> str:
        new: str = self._marker(key) if self._renaming and self._holds(key) else key
        return new

    def _name(self, name: str) -> str:
        """A pointer loses only the steps that hold a text, and so still leads to the same value."""
        if not self._renaming or not self._holds(name):
            return name
        with suppress(ValueError):
            pointer = "".join(child("", self._key(step)) for step in tokens(name))
            if not self._holds(pointer):
                return pointer
        return self._key(name)
