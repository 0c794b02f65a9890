"""Checks a desk as its user wrote it. Each message names the key that is at fault."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from tracestore.replay.desk.model import Desk, Effects, FillColumns, Shows, Tolerance, Tool
from tracestore.replay.desk.templates import AmountTemplate, PointerTemplate, only_name
from tracestore.replay.errors import TracestoreError, nearest
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import InvalidJson, Json, exact

_DESK_KEYS = ("volatile", "ledger", "tools", "fills")
_READ_KEYS = ("shows", "tolerance", "max_age", "depends_on")
_ORDER_KEYS = ("effects", "order_id", "needs", "not_placed", "side")
_FILL_KEYS = ("at", "id", "order_id", "side", "effects", "only")
_LONGEST_AGE_S = 10**9

_Parsed = TypeVar("_Parsed")


def parse_desk(given: Mapping[str, Any]) -> Desk:
    """Raises TracestoreError for the first mistake."""
    try:
        written = exact(given)
    except InvalidJson as error:
        raise TracestoreError(f"The desk {error}.") from None
    _table("", written, _DESK_KEYS)
    entries = _table("tools", written.get("tools", {}))
    tools = {name: _tool(name, entry) for name, entry in entries.items()}
    for tool in tools.values():
        _check_needs(tool, tools)
    volatile = [_plain("volatile", one, stars=False) for one in _list(written.get("volatile"))]
    ledger = [_ledger_entry(entry) for entry in _list(written.get("ledger"))]
    fills = _fills(written["fills"]) if "fills" in written else None
    return Desk(written, tools, tuple(volatile), tuple(ledger), fills)


def _mistake(key: str, problem: str) -> TracestoreError:
    return TracestoreError(f"`{key}` {problem}" + ("" if problem.endswith("?") else "."))


def _table(key: str, value: Json, known: Iterable[str] | None = None) -> dict[str, Json]:
    if type(value) is not dict:
        raise _mistake(key or "desk", f"must be a table, not {shown(value)}")
    for name in value if known is not None else ():
        if known is not None and name not in known:
            raise _mistake(f"{key}.{name}" if key else name, _unknown(key, name, value, known))
    return value


def _unknown(key: str, name: str, table: dict[str, Json], known: Iterable[str]) -> str:
    if key and name in _DESK_KEYS:
        return "belongs at the top of the desk. In a file, put it above the first [table]"
    inner = table[name] if type(table[name]) is dict else {}
    if inner.keys() & {*_READ_KEYS, *_ORDER_KEYS} and name != "fill":
        if not key:
            return f"is not a key of the desk. Did you mean `tools.{name}`?"
        whole = f"{key.removeprefix('tools.')}.{name}"
        return f'is not a key of the desk. Put a name with a dot in quotes: [tools."{whole}"]'
    alike = nearest(name, known, most=99)
    if alike == list(known):
        return f"is not a key of the desk. The keys here are {listed(alike, None)}"
    return f"is not a key of the desk. Did you mean `{alike[0]}`?"


def _list(value: Json) -> list[Json]:
    """A lone value is a list of one."""
    return value if type(value) is list else [] if value is None else [value]


def _text(key: str, value: Json) -> str:
    if type(value) is not str or not value.strip():
        raise _mistake(key, f"takes text that is not empty, not {shown(value)}")
    return value


def _parsed(key: str, parse: Callable[[Json], _Parsed], value: Json) -> _Parsed:
    try:
        return parse(value)
    except ValueError as error:
        raise _mistake(key, f"holds {shown(value)}, which {error}") from None


def _pointer(key: str, value: Json) -> PointerTemplate:
    return _parsed(key, PointerTemplate.parse, value if value == "" else _text(key, value))


def _plain(key: str, value: Json, *, stars: bool) -> str:
    pointer = _pointer(key, value)
    if pointer.names or (pointer.stars and not stars):
        instead = 'Write "*" for every name' if stars else "Name the object that holds the values"
        raise _mistake(key, f"cannot hold {shown(value)}. {instead}")
    return pointer.text


def _ledger_entry(entry: Json) -> Json:
    if type(entry) is not dict:
        return {"path": _plain("ledger", entry, stars=True)}
    _table("ledger", entry, ("path", "tolerance"))
    _plain("ledger.path", entry.get("path"), stars=True)
    if (size := amount(entry.get("tolerance", 0))) is None or size < 0:
        raise _mistake("ledger.tolerance", "must be a number that is not negative")
    return entry


def _tool(name: str, entry: Json) -> Tool:
    key = f"tools.{name}"
    entry = _table(key, entry, _READ_KEYS + _ORDER_KEYS)
    if "effects" in entry:
        return _order_tool(name, key, entry)
    for other in _ORDER_KEYS:
        if other in entry and not (other == "side" and entry.get("shows")):
            raise _mistake(f"{key}.{other}", "is for an order. Give the tool its `effects` too")
    if "tolerance" in entry and not entry.get("shows"):
        raise _mistake(f"{key}.tolerance", "is for shown values. Give the tool its `shows` too")
    pairs = _table(f"{key}.shows", entry.get("shows", {})).items()
    side = _name(key, entry, "side")
    shows = tuple(_shows(f"{key}.shows", source, target, side) for source, target in pairs)
    depends_on = None
    if "depends_on" in entry or ("max_age" in entry and not shows):
        depends_on = tuple(_pointer(f"{key}.depends_on", p) for p in _list(entry.get("depends_on")))
    tolerance = _tolerance(f"{key}.tolerance", entry["tolerance"]) if "tolerance" in entry else None
    max_age = _max_age(f"{key}.max_age", entry["max_age"]) if "max_age" in entry else None
    return Tool(name, shows, tolerance, max_age, depends_on)


def _order_tool(name: str, key: str, entry: dict[str, Json]) -> Tool:
    for other in _READ_KEYS:
        if other in entry:
            raise _mistake(f"{key}.{other}", "is for a tool that reads. This one has `effects`")
    order_id = entry.get("order_id")
    if order_id not in (None, "") and not only_name(_text(f"{key}.order_id", order_id)):
        _plain(f"{key}.order_id", order_id, stars=False)
    return Tool(
        name,
        effects=_effects(key, entry),
        order_id=order_id,
        needs=tuple(_text(f"{key}.needs", one) for one in _list(entry.get("needs"))),
        not_placed=tuple(_text(f"{key}.not_placed", one) for one in _list(entry.get("not_placed"))),
    )


def _shows(key: str, source: str, target: Json, side: str | None) -> Shows:
    shows = Shows(_pointer(key, source), _pointer(key, _text(key, target)), side)
    stars = shows.source.stars
    if shows.target.stars > stars or (stars and not shows.target.stars and not shows.target.names):
        raise _mistake(
            key,
            f"maps {shown(source)} to {shown(target)}. Each `*` on the left needs a `*` or a "
            "{name} on the right, and each `*` on the right needs one on the left",
        )
    return shows


def _tolerance(key: str, value: Json) -> Tolerance:
    relative = type(value) is str and value.strip().endswith("%")
    size = amount(value.strip().removesuffix("%").strip() if type(value) is str else value)
    if size is None or size < 0:
        raise _mistake(key, f'is {shown(value)}. Write an amount like 0.05, or a share like "0.5%"')
    return Tolerance(size.scaleb(-2) if relative else size, relative)


def _max_age(key: str, value: Json) -> timedelta:
    if (seconds := amount(value)) is None or not 0 < seconds <= _LONGEST_AGE_S:
        raise _mistake(key, f"is {shown(value)}. Write a number of seconds above 0, like 30")
    return timedelta(seconds=float(seconds))


def _effects(key: str, entry: dict[str, Json]) -> Effects:
    at, legs = f"{key}.effects", []
    for written, size in _table(at, entry["effects"]).items():
        pointer = _pointer(at, _text(at, written))
        if pointer.stars:
            raise _mistake(at, f"cannot hold {shown(written)}. Write {{symbol}} in place of `*`")
        legs.append((pointer, _parsed(at, AmountTemplate.parse, size)))
    if not legs:
        raise _mistake(at, 'is empty. Write it like { "/positions/{symbol}" = "{qty}" }')
    return Effects(tuple(legs), _name(key, entry, "side"))


def _name(key: str, entry: dict[str, Json], member: str) -> str | None:
    """An argument or a column, written with or without its braces."""
    if member not in entry:
        return None
    text = _text(f"{key}.{member}", entry[member])
    return only_name(text) or text


def _check_needs(tool: Tool, tools: Mapping[str, Tool]) -> None:
    readers = [name for name, other in tools.items() if other.is_evidence]
    for name in tool.needs:
        if name not in readers:
            hint = "Give that tool `shows` or `depends_on`"
            if name not in tools and readers:
                hint = f"Did you mean `{nearest(name, readers)[0]}`?"
            problem = f"names `{name}`, which the desk does not list as evidence. {hint}"
            raise _mistake(f"tools.{tool.name}.needs", problem)


def _fills(entry: Json) -> FillColumns:
    entry = _table("fills", entry, _FILL_KEYS)
    if (at := _name("fills", entry, "at")) is None:
        raise _mistake("fills.at", "is missing. Name the column that holds each fill's time")
    if "effects" not in entry:
        raise _mistake("fills.effects", "is missing. Say what a fill adds to the state")
    ids = _name("fills", entry, "id"), _name("fills", entry, "order_id")
    only = {
        name: tuple(_text(f"fills.only.{name}", value) for value in _list(values))
        for name, values in _table("fills.only", entry.get("only", {})).items()
    }
    return FillColumns(at, _effects("fills", entry), *ids, only)
