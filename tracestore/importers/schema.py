"""The records' JSON Schema."""

from typing import Any

from pydantic import TypeAdapter

from tracestore.replay.records.models import KINDS, Record


def record_schema() -> dict[str, Any]:
    """A schema that every exported record meets. `ingest` takes looser spellings too."""
    generated = TypeAdapter(Record).json_schema()
    for model in KINDS.values():
        definition = generated["$defs"][model.__name__]
        definition["required"].insert(0, "kind")
        del definition["properties"]["kind"]["default"]
    state = generated["$defs"]["State"]
    state["oneOf"] = [
        {"required": [name], "properties": {name: {"type": kind}}}
        for name, kind in (("snapshot", "object"), ("patch", "array"))
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "tracestore record",
        **generated,
    }
