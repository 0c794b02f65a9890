"""Mistakes in a desk that show only once the agent runs. Each is logged once for a recorder."""

from collections.abc import Callable, Iterable

from tracestore.adapters.faults import logger
from tracestore.adapters.watch import Watch
from tracestore.replay.desk.guesses import entry_meant_for, looks_like_order
from tracestore.replay.desk.model import Arguments, Tool
from tracestore.replay.desk.templates import only_name, value_of
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, stem, value_at


def unlisted(
    watch: Watch, name: str, arguments: Arguments, offered: Callable[[], Iterable[str]]
) -> str | None:
    """Why the gate must refuse this call of a tool that the desk lacks, if it must.

    `offered` names the agent's tools. Another agent may have an entry's tool, so it is no mistake
    that this one lacks it, unless it has a tool for which the entry seems to be meant.
    """
    if not watch.desk.tools:
        return None
    if meant := entry_meant_for(watch.desk, name, arguments, {*offered()}):
        said = (
            f"The desk lists `{meant.name}`, which this agent does not have, and does not list "
            f"`{name}`. Correct the name in the desk, or give `{name}` an entry of its own, which "
            "may be empty."
        )
        refuses = bool(meant.effects) and watch.core.enforce
        fate = "refused" if refuses else "not judged" if meant.effects else "no evidence"
        _warn(watch, name, f"{said} Until then its calls are {fate}.")
        return said if refuses else None
    if looks_like_order(name, arguments):
        _warn(
            watch,
            name,
            f"It called {name!r}, which looks like an order but is not in its desk, so it is not "
            "judged. Give it `effects`, or an empty entry if it is no order.",
        )
    return None


def check_shows(watch: Watch, tool: Tool, state: Json) -> None:
    """A symbol may be new to the state, but what holds the symbols may not."""
    for shows in tool.shows if state is not None else ():
        pattern = shows.target.pattern
        if (lacking := _lacking(state, pattern)) and not watch.desk.is_holding(pattern):
            _warn(
                watch,
                tool.name,
                f"`tools.{tool.name}.shows` points to {lacking}, which the state does not hold, so "
                "those results can never be seen to go stale. Correct it, or record that value.",
            )


def _lacking(state: Json, pattern: str) -> str | None:
    """What should hold the symbols, or else the pattern if it reaches into a plain value."""
    if (held := value_at(state, fixed := stem(pattern))) is MISSING:
        return fixed
    if type(held) is dict and held and pattern.count("/") > fixed.count("/") + 1:
        is_flat = all(type(one) not in (dict, list) and one is not None for one in held.values())
        return pattern if is_flat else None
    return None


def without_id(watch: Watch, tool: Tool, arguments: Arguments) -> None:
    """The order's tool has returned, and the desk's `order_id` gave nothing."""
    name = only_name(tool.order_id or "")
    if tool.order_id is not None and not (name and value_of(name, arguments) is None):
        _warn(
            watch,
            tool.name,
            f"`tools.{tool.name}.order_id` is {tool.order_id!r}, where a call that returned had no "
            "id, so that order's fills and cancels cannot be told by their id. Correct it, or "
            "list the result under `not_placed` if it was an error.",
        )


def _warn(watch: Watch, tool: str, text: str) -> None:
    if tool not in watch.memory.warned:
        watch.memory.warned.add(tool)
        logger.warning("Agent %s does not fit its desk. %s", watch.core.agent, text)
