"""What a history needs of the records before it, if it begins at a settled point."""

from datetime import datetime

from msgspec import Struct

from tracestore.replay.history.facts import Settings
from tracestore.replay.values.codec import Json


class OpeningState(Struct, frozen=True):
    """The version that is current there, whole."""

    id: str
    at: datetime
    version: int
    value: Json


class Opening(Struct, frozen=True):
    """No link crosses a settled point, so nothing else of what came before bears on a verdict."""

    settings: Settings
    state: OpeningState | None
    has_losses: bool
    """Whether the writer had dropped any record."""
    has_nameless_orders: bool
    """Whether any order was still open that a fill with an unknown `order_id` could be put to."""
    traded: frozenset[str]
    """The pointers that fills had moved."""
