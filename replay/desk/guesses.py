"""What a tool seems to read or change, judging by some of its calls and the states at those."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from difflib import SequenceMatcher, get_close_matches
from itertools import islice
from typing import NamedTuple

from tracestore.replay.desk.model import Arguments, Desk, Tool
from tracestore.replay.desk.outputs import readings
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import all_pointers, child, value_at

SYMBOLS = ("symbol", "ticker", "instrument", "asset", "pair", "market", "coin", "token", "contract")
_QUANTITIES = ("qty", "quantity", "shares", "units", "size", "amount", "volume")
_SIDES = ("side", "action", "direction")
_ORDER_IDS = ("orderid", "id", "ordernumber", "clientorderid")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+").findall
_SENDS = frozenset(["place", "submit", "send", "create", "new", "execute", "buy", "sell"])
_ASKS = frozenset(
    [
        *("get", "check", "validate", "preview", "risk", "cancel", "list", "can", "history"),
        *("estimate", "simulate", "calculate", "compute", "propose", "suggest", "alert"),
    ]
)
_NEAR = Decimal("0.02")
_MOST_PLACES = 300
_ALIKE, _A_SLIP_APART = 0.8, 0.9


class Sample(NamedTuple):
    """One answered call. `state` is None if there was none."""

    arguments: dict[str, Json]
    output: Json
    state: Json


def argument_like(names: Iterable[str], samples: Sequence[Sample]) -> str | None:
    """The first argument that has one of `names`, in any spelling."""
    given = {_plain(name): name for sample in samples for name in sample.arguments}
    return next((given[name] for name in names if name in given), None)


def order_entry(name: str, samples: Sequence[Sample], holdings: str) -> dict[str, Json] | None:
    """The entry of a tool whose name and arguments are those of an order."""
    words = _words(name)
    symbol, quantity = argument_like(SYMBOLS, samples), argument_like(_QUANTITIES, samples)
    if not (symbol and quantity) or words & _ASKS or not words & (_SENDS | {"order", "trade"}):
        return None
    side = argument_like(_SIDES, samples)
    sign = "-" if "sell" in words and "buy" not in words and not side else ""
    entry: dict[str, Json] = {"effects": {f"{holdings}/{{{symbol}}}": f"{sign}{{{quantity}}}"}}
    if side:
        entry["side"] = side
    places = [at for one in samples for at in all_pointers(next(readings(one.output)), 50)]
    named = {_plain(at.rpartition("/")[2]): at for at in reversed(places)}
    if found := next((named[id] for id in _ORDER_IDS if id in named), None):
        entry["order_id"] = found
    return entry


def looks_like_order(name: str, arguments: Arguments) -> bool:
    return order_entry(name, [Sample(dict(arguments), None, None)], "") is not None


def entry_meant_for(
    desk: Desk, name: str, arguments: Arguments, offered: Collection[str]
) -> Tool | None:
    """The entry that seems to describe a call of an unlisted tool, under a name that is wrong.

    It is for none of the tools that the agent is `offered`. An order comes before a read.
    """
    found = [
        (bool(tool.effects), _likeness(name, tool.name), tool)
        for tool in desk.tools.values()
        if tool.name not in offered and _could_describe(tool, name, arguments)
    ]
    return max(found, key=lambda one: one[:2])[2] if found else None


def _could_describe(tool: Tool, name: str, arguments: Arguments) -> bool:
    likeness = _likeness(name, tool.name)
    if not tool.effects:
        return tool.is_evidence and likeness >= _ALIKE
    if likeness == 1:
        return True
    # `preview_place_order` and `cancel_order` send nothing, however near their names are.
    own = _words(tool.name)
    if any(not get_close_matches(word, own, cutoff=_ALIKE) for word in _words(name) & _ASKS):
        return False
    read = {one.partition(".")[0] for one in tool.effects.names}
    fits = not read or not read.isdisjoint(arguments) or likeness >= _A_SLIP_APART
    return looks_like_order(name, arguments) or (fits and likeness >= _ALIKE)


def _likeness(one: str, other: str) -> float:
    """From 0 to 1. A server or a toolset may put its own name in front of a tool's."""
    short, long = sorted((_plain(one), _plain(other)), key=len)
    return max(SequenceMatcher(None, short, long).ratio(), _ALIKE if long.endswith(short) else 0)


def _words(name: str) -> set[str]:
    return {word.lower() for word in _WORDS(name)}


def shown_values(samples: Sequence[Sample]) -> dict[str, str]:
    """The `shows` that at least half of the calls bear out."""
    votes = Counter(pair for sample in samples for pair in dict.fromkeys(_matches(sample)))
    found: dict[str, str] = {}
    for (source, target), count in votes.most_common():
        if 2 * count >= len(samples) and target not in found.values():
            found.setdefault(source, target)
    return found


def _matches(sample: Sample) -> Iterator[tuple[str, str]]:
    output, books = next(readings(sample.output)), list(objects_of(sample.state))
    for source in ["", *all_pointers(output, _MOST_PLACES)]:
        value = value_at(output, source)
        for at, book in books:
            if type(value) is dict and _agree(value.items(), book):
                yield f"{source}/*", f"{at}/*"
            elif type(value) is list:
                yield from _listed(source, value[:50], at, book)
            for name, given in sample.arguments.items():
                if type(given) is str and _agree([(given, value)], book):
                    yield source, f"{at}/{{{name}}}"


def _listed(source: str, items: list[Json], at: str, book: Json) -> Iterator[tuple[str, str]]:
    if not items or any(type(item) is not dict for item in items):
        return
    members = list(islice(items[0], 40))
    for name in (name for name in members if all(type(one.get(name)) is str for one in items)):
        for member in members:
            if _agree([(item[name], item.get(member)) for item in items], book):
                yield child(f"{source}/*", member), f"{at}/{{{name}}}"


def _agree(pairs: Iterable[tuple[str, Json]], book: dict[str, Json]) -> bool:
    """Whether each value is near the book's, and not all of them are 0."""
    telling = False
    for name, value in pairs:
        said, held = amount(value), amount(book.get(name, 0))
        if said is None or held is None or abs(said - held) > abs(held) * _NEAR:
            return False
        telling = telling or bool(held)
    return telling


def objects_of(state: Json) -> Iterator[tuple[str, dict[str, Json]]]:
    """The objects in a state that hold amounts by name, apart from the mandate."""
    for at in all_pointers(state, _MOST_PLACES):
        value = value_at(state, at)
        holds = type(value) is dict and all(amount(one) is not None for one in value.values())
        if holds and not at.startswith("/mandate"):
            yield at, value


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
