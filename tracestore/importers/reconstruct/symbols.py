"""One spelling for each symbol, as an export may write ACME as acme."""

from collections.abc import Iterable
from unicodedata import normalize

from tracestore.importers.fills.export import Fill
from tracestore.importers.transcripts.messages import objects
from tracestore.replay.values.amounts import totals
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import all_pointers, value_at

_MOST_POINTERS = 1_000_000


class Symbols:
    """The state's spelling holds, or else a limit's, an order's or the first fill's."""

    def __init__(self, opening: Json, ordered: Iterable[str]) -> None:
        limited = (str(one.get("path")) for one in objects(value_at(opening, "/mandate/limits")))
        known = [*all_pointers(opening, _MOST_POINTERS), *limited, *ordered]
        self._right = set(known)
        self._by_key = {_key(pointer): pointer for pointer in reversed(known)}

    def respelt(self, fill: Fill) -> Fill:
        if self._right.issuperset(fill.effects):
            return fill
        effects = [(self._spelling(pointer), size) for pointer, size in fill.effects.items()]
        return fill._replace(effects=dict(totals(effects)))

    def _spelling(self, pointer: str) -> str:
        if pointer not in self._right:
            pointer = self._by_key.setdefault(_key(pointer), pointer)
            self._right.add(pointer)
        return pointer


def _key(pointer: str) -> str:
    """Mixed case is kept, as it tells a preferred share such as BCpC from BCPC."""
    steps = normalize("NFKC", pointer).split("/")
    return "/".join(step.upper() if step.islower() or step.istitle() else step for step in steps)
