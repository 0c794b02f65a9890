"""Who runs a recorder's tools."""

from functools import partial
from typing import Any, Protocol

from tracestore.recorder.answers import Answer
from tracestore.recorder.calls import CallCore


class ToolRunner(Protocol):
    """Brings the replies to recorded requests. Live, that is by calling the user's functions."""

    def asked(self, call: CallCore) -> None:
        """Hear of a request that has just been recorded. The journal's lock is held."""

    def stands_in(self, call: CallCore | None) -> bool:
        """Whether an adapter must take this call's reply from `wait`, and run no tool or model.

        `call` is None if it could not be recorded.
        """

    def hosted(self, names: list[str]) -> None:
        """Hear that a model is about to be offered tools that its provider runs. May raise."""

    async def run(self, call: CallCore, work: "partial[Any]") -> Answer:
        """Do `work`, deliver what it gives to `call`, and return the first delivery."""

    def run_sync(self, call: CallCore, work: "partial[Any]") -> Answer:
        """`run`, for code with no event loop."""

    async def wait(self, call: CallCore) -> Answer:
        """The first delivery to a call that somebody else answers, or a timeout at its deadline."""

    def wait_sync(self, call: CallCore) -> Answer:
        """`wait`, for code with no event loop."""
