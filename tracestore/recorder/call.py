"""`Call`: the public front of a recorded request."""

from collections.abc import Mapping, Sequence
from typing import Any

from tracestore.recorder.answers import Answer
from tracestore.recorder.calls import CallCore
from tracestore.recorder.tools import ToolRunner
from tracestore.replay.records.models import Claim, ResponseStatus


class Call:
    """A recorded request. Any thread or task may deliver to it, any number of times."""

    def __init__(self, call: CallCore, tools: ToolRunner) -> None:
        self.id, self.tool = call.id, call.tool
        self._call, self._tools = call, tools

    def __repr__(self) -> str:
        return f"Call({self.id!r}, tool={self.tool!r})"

    def deliver(
        self,
        output: Any = None,
        *,
        claims: Sequence[Claim | Mapping[str, Any]] | None = None,
        status: ResponseStatus = "complete",
        result_id: str | None = None,
    ) -> Answer:
        """Record one delivery: a plain result, a list of claims or a `Reply`."""
        return self._call.deliver(output, claims=claims, status=status, result_id=result_id)

    def fail(self, error: BaseException) -> Answer:
        """Record that the tool raised `error`."""
        return self._call.fail(error)

    def time_out(self) -> Answer:
        """Stop waiting. Returns the first delivery, or else records a timeout and returns that."""
        return self._call.time_out()

    async def wait(self) -> Answer:
        """Wait for the first delivery. At the request's deadline, return a timeout instead."""
        return await self._tools.wait(self._call)

    def wait_sync(self) -> Answer:
        """Do as `wait` does, in code with no event loop."""
        return self._tools.wait_sync(self._call)
