"""Every read of the log, written once in SQLAlchemy Core.

Core's own execution costs several times what a lookup does. So each statement is compiled once
for each database, when it is first used, and then runs on the driver's cursor.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Dialect,
    Select,
    Text,
    bindparam,
    case,
    func,
    literal_column,
    select,
    text,
)

from tracestore.log.schema import records

Expression: TypeAlias = ColumnElement[Any]
Statement: TypeAlias = "Select[*tuple[Any, ...]]"
Query: TypeAlias = Callable[["Syntax"], Statement]

PAGE_ROWS = 500
PAGED_BODY_BYTES = 32 * 1024
"""A page holds NULL for a longer body, which is then read alone. That bounds a page's memory."""
SHORT_RANGE = 20_000
"""Over fewer positions than this, walking the log beats walking all of one agent's index."""
BLOCK_MASK = 127
"""State versions that differ only in these bits are one block."""


@dataclass(frozen=True)
class Syntax:
    """The few expressions that the databases spell differently."""

    dialect: Dialect
    body: Expression
    """The body as UTF-8 bytes."""
    body_size: Expression
    listed_positions: Statement
    """The numbers in the JSON array `:positions`."""
    listed_keys: Statement
    """`place` (from 0), `agent`, `id` and `state_version` of each triple in the array `:keys`."""


def _constant(number: int) -> Expression:
    return literal_column(str(number), BigInteger)


def _number(name: str) -> Expression:
    return bindparam(name, type_=BigInteger)


def _first(statement: Statement) -> Statement:
    # Core's own LIMIT brings bound parameters of its own on SQLite.
    return statement.suffix_with("LIMIT 1")


_c = records.c
_OF_AGENT = _c.agent == bindparam("agent", type_=Text)
# Adding 0 keeps a planner from walking the whole log by position in place of the agent's index.
_KNOWN = _c.seq + _constant(0) <= _number("upto")
# And this keeps it from walking an agent's whole index in place of a short range of positions.
_UNINDEXED_AGENT = _c.agent.concat(literal_column("''"))
_FILTERED_BY_AGENT = bindparam("agent", type_=Text) == _UNINDEXED_AGENT
_IN_RANGE = (_c.seq > _number("after")) & (_c.seq <= _number("upto"))
_STATES = _OF_AGENT & _c.state_version.is_not(None) & _KNOWN
_VERSIONS = (_c.state_version > _number("above")) & (_c.state_version <= _number("version"))


def _entries(body: Expression) -> Statement:
    return select(_c.seq, _c.agent, _c.id, _c.kind, _c.ts, _c.state_version, body)


def _paged(syntax: Syntax) -> Statement:
    return _entries(case((syntax.body_size <= _constant(PAGED_BODY_BYTES), syntax.body)))


def head(syntax: Syntax) -> Statement:
    return _first(select(_c.seq, _c.hash).order_by(_c.seq.desc()))


def hash_at(syntax: Syntax) -> Statement:
    return select(_c.hash).where(_c.seq == _number("seq"))


def body_at(syntax: Syntax) -> Statement:
    return select(syntax.body).where(_c.seq == _number("seq"))


def agents(syntax: Syntax) -> Statement:
    """Hops from each name in the index to the next, however many records lie between."""
    names = select(func.min(_c.agent).label("name")).cte("names", recursive=True)
    following = select(func.min(_c.agent)).where(_c.agent > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    known = _first(select(_c.seq).where(_c.agent == names.c.name, _KNOWN).order_by(_c.id))
    return select(names.c.name).where(known.scalar_subquery().is_not(None))


def has_agent(syntax: Syntax) -> Statement:
    return _first(select(_c.seq).where(_OF_AGENT, _KNOWN).order_by(_c.id))


def first_time(syntax: Syntax) -> Statement:
    return select(func.min(_c.ts)).where(_OF_AGENT)


def last_time(syntax: Syntax) -> Statement:
    return select(func.max(_c.ts)).where(_OF_AGENT)


def touched(syntax: Syntax) -> Statement:
    return select(_UNINDEXED_AGENT).where(_IN_RANGE).distinct()


def page(syntax: Syntax) -> Statement:
    return _paged(syntax).where(_IN_RANGE).order_by(_c.seq).suffix_with(f"LIMIT {PAGE_ROWS}")


def _sealed(syntax: Syntax) -> Statement:
    whole = _paged(syntax).add_columns(_c.recorded_at, _c.salt, _c.hash)
    return whole.where(_c.seq.between(_number("start"), _number("upto"))).order_by(_c.seq)


def sealed_page(syntax: Syntax) -> Statement:
    return _sealed(syntax).suffix_with(f"LIMIT {PAGE_ROWS}")


def sealed_row(syntax: Syntax) -> Statement:
    return _first(_sealed(syntax))


def at_positions(syntax: Syntax) -> Statement:
    return _paged(syntax).where(_c.seq.in_(syntax.listed_positions))


def positions_by_time(syntax: Syntax) -> Statement:
    return select(_c.seq).where(_OF_AGENT, _KNOWN).order_by(_c.ts, _c.seq)


def positions_by_index(syntax: Syntax) -> Statement:
    seq = _c.seq + _constant(0)
    return select(_c.seq).where(_OF_AGENT, _KNOWN, seq > _number("after")).order_by(seq)


def positions_by_range(syntax: Syntax) -> Statement:
    return select(_c.seq).where(_IN_RANGE, _FILTERED_BY_AGENT).order_by(_c.seq)


def positions_of_keys(syntax: Syntax) -> Statement:
    """For each key, the position that holds its id, or else its state version."""
    keys = syntax.listed_keys.subquery("wanted")
    of_agent = select(_c.seq).where(_c.agent == keys.c.agent)
    by_id = of_agent.where(_c.id == keys.c.id).scalar_subquery()
    by_version = of_agent.where(_c.state_version == keys.c.state_version).scalar_subquery()
    position = func.coalesce(by_id, by_version)
    return select(keys.c.place, position).where(position.is_not(None))


def find(syntax: Syntax) -> Statement:
    return _entries(syntax.body).where(_OF_AGENT, _c.id == bindparam("id", type_=Text), _KNOWN)


def ids_between(syntax: Syntax) -> Statement:
    within = _c.id.between(bindparam("low", type_=Text), bindparam("high", type_=Text))
    return select(_c.id).where(_OF_AGENT, within).order_by(_c.id)


def foreign_outcomes(syntax: Syntax) -> Statement:
    """The index has no `kind`, so a recorder's own ids are passed over before any row is read.

    Those start with a run's time in base 36 and a dash, or with `fill-` and two digests.
    """

    def is_dash(place: int) -> Expression:
        return func.substr(_c.id, literal_column(str(place)), literal_column("1")) == text("'-'")

    of_a_run = _c.id.between(text("'0g'"), text("'0x'")) & is_dash(12)
    of_a_fill = _c.id.between(text("'fill-0'"), text("'fill-g'")) & is_dash(26) & is_dash(33)
    own = records.alias("own")
    kind = select(own.c.kind).where(own.c.seq == _c.seq).scalar_subquery()
    return select(_c.seq).where(
        _OF_AGENT, case((~(of_a_run | of_a_fill), kind)) == text("'outcome'")
    )


def states_down(syntax: Syntax) -> Statement:
    states = _entries(syntax.body).where(_STATES, _VERSIONS)
    return states.order_by(_c.state_version.desc()).suffix_with(text("LIMIT :most"))


def version_at(syntax: Syntax) -> Statement:
    early = select(_c.state_version).where(_STATES, _VERSIONS, _c.ts <= _number("ts"))
    return _first(early.order_by(_c.state_version.desc()))


def _blocks() -> Statement:
    last = _c.state_version.op("|")(_constant(BLOCK_MASK))
    return select(last, func.min(_c.ts)).where(_c.state_version.is_not(None)).group_by(last)


def blocks_by_index(syntax: Syntax) -> Statement:
    """Each block's last possible version, and its earliest time."""
    return _blocks().where(_OF_AGENT, _KNOWN)


def blocks_by_range(syntax: Syntax) -> Statement:
    return _blocks().where(_IN_RANGE, _FILTERED_BY_AGENT)


def version_range(syntax: Syntax) -> Statement:
    versions = select(_c.state_version).where(_STATES)
    ends = (versions.order_by(end) for end in (_c.state_version, _c.state_version.desc()))
    return select(*(_first(end).scalar_subquery() for end in ends))


def count(syntax: Syntax) -> Statement:
    return select(func.count()).select_from(records).where(_c.seq <= _number("upto"))
