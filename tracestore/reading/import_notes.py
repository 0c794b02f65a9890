"""What `reconstruct` could not tell, gathered from the `meta` of the records that it wrote."""

from collections import defaultdict
from contextlib import suppress

import msgspec

from tracestore.replay.records.models import Record
from tracestore.replay.records.statuses import FILLS, STOPS

NOTES = "not_checked"
"""The member of `meta` that holds, under each code of `unchecked`, the names that it is about."""

_MARK = b'"%b":{' % NOTES.encode()


class _Meta(msgspec.Struct):
    not_checked: dict[str, list[str]] = {}


class _Body(msgspec.Struct):
    meta: _Meta = msgspec.field(default_factory=_Meta)


_decode = msgspec.json.Decoder(_Body).decode


class ImportNotes:
    """Show it an agent's runs in order, and every record from when it has any `names`."""

    def __init__(self) -> None:
        self.names: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def see(self, record: Record, body: bytes) -> None:
        if _MARK in body:
            with suppress(ValueError):
                for code, names in _decode(body).meta.not_checked.items():
                    self.names[code].update(dict.fromkeys(names))
        # That an order has no fill is known only at the end, so no record can say it.
        if record.kind == "decision" and record.action and record.action.effects:
            self.names["unjoined_order"][record.id] = None
        elif record.kind == "outcome" and record.commit_id and record.status in FILLS + STOPS:
            self.names["unjoined_order"].pop(record.commit_id, None)

    def gaps(self) -> dict[str, list[str]]:
        return {code: list(names) for code, names in self.names.items() if names}
