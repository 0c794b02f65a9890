"""The state that a rebuilt agent starts from."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from tracestore.importers.documents import Bad
from tracestore.importers.sources import File, open_source
from tracestore.replay.errors import Location, TracestoreError
from tracestore.replay.values.codec import InvalidJson, Json, exact

_EXAMPLE = 'Write one JSON object, like {"positions": {"ACME": 60}, "mandate": {"limits": [...]}}.'


def read_opening(state: File | Mapping[str, Any]) -> dict[str, Json]:
    """What `tracestore state --json` prints is taken too. Raises TracestoreError."""
    if isinstance(state, Mapping):
        try:
            opening: dict[str, Json] = exact(dict(state))
        except InvalidJson as error:
            raise TracestoreError(f"The state {error}.") from None
        return opening
    with open_source(state) as (source, _):
        documents = list(islice(source.documents(), 2))
    for document in documents:
        if isinstance(document, Bad):
            raise TracestoreError(Location(source.name, document.line), document.reason)
    if len(documents) != 1 or documents[0].item or type(opening := documents[0].value) is not dict:
        raise TracestoreError(Location(source.name), f"this is no state. {_EXAMPLE}")
    if opening.keys() == {"version", "state"} and type(opening["state"]) is dict:
        opening = opening["state"]
    return opening
