"""Our own records, as `export` writes them and as people do."""

from collections.abc import Iterable

from pydantic import BaseModel

from tracestore.importers.documents import Document
from tracestore.importers.formats import Format, Found
from tracestore.replay.errors import InvalidRecord
from tracestore.replay.records.models import KINDS
from tracestore.replay.records.parsing import model_in
from tracestore.replay.text.wording import shown
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import child


class Native(Format):
    description = "tracestore records"
    converted = False
    independent = True

    @staticmethod
    def recognises(value: Json) -> bool:
        return type(value) is dict and str(value.get("kind")).lower() in KINDS

    def records(self, document: Document) -> Iterable[Found]:
        line, item, value = document
        if type(value) is dict and "kind" not in value:
            self._explain_missing_kind(value)
        if self.options.keep_unknown and self.recognises(value):
            value = _unknown_in_meta(value)
        return (Found(line, item, value),)

    def _explain_missing_kind(self, value: dict[str, Json]) -> None:
        for name, member in value.items():
            if type(member) is list and member and self.recognises(member[0]):
                raise InvalidRecord(
                    f"this is no record, but holds some under {shown(name)}. Give that array alone."
                )
            if type(member) is str and member.lower() in KINDS:
                raise InvalidRecord(f"`kind` is missing. If {shown(name)} is meant, rename it.")


def _unknown_in_meta(record: dict[str, Json]) -> dict[str, Json]:
    """The record with its unknown fields in `meta`: by name, or by pointer if they lie deeper."""
    unknown: dict[str, Json] = {}
    known: dict[str, Json] = _known(record, KINDS[record["kind"].lower()], "", unknown)
    meta = known.get("meta")
    if not unknown or not (meta is None or type(meta) is dict):
        return known
    for name, value in (meta or {}).items():
        if not equal(unknown.setdefault(name, value), value):
            raise InvalidRecord(f"`{name}` cannot go into `meta`, which has another. Rename one.")
    return {**known, "meta": unknown}


def _known(value: Json, model: type[BaseModel], pointer: str, unknown: dict[str, Json]) -> Json:
    if type(value) is list:
        return [
            _known(item, model, f"{pointer}/{index}", unknown) if type(item) is dict else item
            for index, item in enumerate(value)
        ]
    if type(value) is not dict:
        return value
    kept, fields = {}, model.model_fields
    for name, member in value.items():
        if name not in fields:
            unknown[child(pointer, name) if pointer else name] = member
        elif type(member) in (dict, list) and (part := model_in(fields[name].annotation)):
            kept[name] = _known(member, part, child(pointer, name), unknown)
        else:
            kept[name] = member
    return kept
