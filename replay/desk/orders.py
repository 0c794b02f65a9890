"""A call of an order tool as a commit's action, and its result as an outcome."""

from typing import Literal, NamedTuple

from tracestore.replay.desk.model import Arguments, Tool
from tracestore.replay.desk.outputs import is_error, readings
from tracestore.replay.desk.templates import name_in, only_name, value_of
from tracestore.replay.values.codec import Json, dumps
from tracestore.replay.values.pointers import MISSING, value_at

REFUSED = "Not sent: tracestore refused this order."
"""How the result begins that the model gets for an order which the gate refused."""


class Receipt(NamedTuple):
    """What an order tool's result says of the order, as the fields of an outcome."""

    status: Literal["accepted", "rejected", "unconfirmed"]
    order_id: str | None


def action_of(tool: Tool, arguments: Arguments) -> dict[str, Json]:
    """The action of the call's commit. Raises Unfilled if its effects cannot be worked out."""
    assert tool.effects is not None
    effects = tool.effects.of(arguments)
    params = {name: value_of(name, arguments) for name in tool.effects.names}
    action = {"type": tool.name, "params": params, "effects": effects, "depends_on": [*effects]}
    if order_id := _given_id(tool, arguments):
        action["order_id"] = order_id
    if tool.needs:
        action["needs"] = list(tool.needs)
    return action


def receipt_of(tool: Tool, arguments: Arguments, output: Json, *, failed: bool) -> Receipt:
    """`failed` says that the call raised or timed out, and `output` is then what it said."""
    failed = failed or is_error(output)
    in_output = tool.order_id is not None and not only_name(tool.order_id)
    if in_output and not failed:
        for reading in readings(output):
            found = name_in(value_at(reading, tool.order_id or ""))
            # Where the whole output is the id, a sentence is an error and no id.
            if found and (tool.order_id or len(found.split()) == 1):
                return Receipt("accepted", found)
    given = _given_id(tool, arguments)
    said = (output if type(output) is str else dumps(output)).casefold()
    if any(error.casefold() in said for error in tool.not_placed):
        return Receipt("rejected", given)
    return Receipt("unconfirmed" if failed or in_output else "accepted", given)


def _given_id(tool: Tool, arguments: Arguments) -> str | None:
    name = only_name(tool.order_id or "")
    return name_in(value_of(name, arguments) if name else MISSING)
