"""The pieces that messages are made of."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal

from tracestore.replay.values.codec import Json, dumps
from tracestore.replay.values.pointers import MISSING

EXECUTIONS = {
    "executed": "EXECUTED",
    None: "bad state",
    "unknown": "no outcome recorded",
    "blocked": "blocked",
    "no_action": "nothing was done",
}
"""What became of an incident's action, as its title says it."""


def shown(value: Json, width: int = 60) -> str:
    """A value as JSON, cut to about `width` characters with its full size stated."""
    if value is MISSING:
        return "absent"
    text = dumps(value)
    return text if len(text) <= width else f"{text[:width]}... ({len(text):,} characters)"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """As in "1 commit" and "2,000 commits"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], most: int | None = 5, *, more: int = 0) -> str:
    """As in "a, b and c", or "a, b, c, d, e and 4 more". `more` counts names that are not given."""
    items = [str(name) for name in names]
    if more := more + len(items) - len(items := items[:most]):
        items.append(f"{more:,} more")
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)


def duration(span: timedelta) -> str:
    """A length of time in the unit that suits it."""
    seconds = span.total_seconds()
    for unit, size, up_to in (
        ("ms", 0.001, 0.9995),
        ("s", 1, 180),
        ("min", 60, 7200),
        ("h", 3600, 2e5),
    ):
        if abs(seconds) < up_to:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 86400:,.1f} days"


def went(path: str, before: Json, after: Json) -> str:
    """As in "/portfolio/X went from 10 to 16"."""
    return f"{path or 'the state'} went from {shown(before)} to {shown(after)}"


def signed(added: Json) -> str:
    """An amount with its sign, as in "+5"."""
    return f"{Decimal(added):+f}"


def effects_text(effects: Iterable[tuple[str, Json]]) -> str:
    """As in "/portfolio/X +5 and /cash -260"."""
    return listed((f"{pointer} {signed(added)}" for pointer, added in effects), 3)
