"""The member `shares` of a request: what its prompt takes from that of an earlier request."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tracestore.replay.records.base import Model
from tracestore.replay.records.fields import Natural, RecordId

MESSAGES = "messages"
MAX_MESSAGES = 100_000
"""The most messages that a prompt which shares any may have. A longer one is stored whole."""

_Count = Annotated[Natural, Field(le=MAX_MESSAGES)]


def messages_in(input: Any) -> list[Any] | None:
    """The messages of an input that is a list, or an object with a list of `messages`."""
    messages = input.get(MESSAGES) if type(input) is dict else input
    return messages if type(messages) is list else None


class SharedRun(Model):
    """`count` messages that stand from `start` in the earlier prompt, and from `at` in this one."""

    at: _Count
    start: _Count
    count: _Count


class Shares(Model):
    """What a prompt of `length` messages takes from the whole prompt of an earlier request."""

    request_id: RecordId
    length: _Count
    runs: list[SharedRun]
    members: list[str] | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        at = start = 0
        for run in self.runs:
            if run.at < at or run.start < start:
                raise ValueError("has `runs` that overlap or go backwards. Put them in order")
            at, start = run.at + run.count, run.start + run.count
        if at > self.length:
            raise ValueError(f"has `runs` that pass its `length`, {self.length}")
        if MESSAGES in (self.members or ()):
            raise ValueError("names `messages` among its `members`. Share those through `runs`")
        return self

    @property
    def own(self) -> int:
        """How many messages the request holds itself."""
        return self.length - sum(run.count for run in self.runs)

    @property
    def reach(self) -> int:
        """How many messages the earlier prompt must have."""
        return self.runs[-1].start + self.runs[-1].count if self.runs else 0

    def check(self, input: Any) -> None:
        """Raises ValueError unless `input` holds the rest of the prompt, or has been erased."""
        if input is None or type(input) is str:
            return
        messages = messages_in(input)
        if messages is None or len(messages) != self.own:
            raise ValueError(
                f"needs an `input` with the messages that `shares` leaves open, which is {self.own}"
            )
        if self.members and type(input) is not dict:
            raise ValueError("needs an object as its `input`, since `shares` names `members`")
