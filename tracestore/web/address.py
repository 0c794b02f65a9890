"""What a page's address asks for, and the addresses of the same page with one thing changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import urlencode

from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.times import window

_Row = TypeVar("_Row")


class BadAddress(TracestoreError):
    """A filter in the address cannot be read."""


def url(path: str, /, **parameters: object) -> str:
    """Names go in the query: in a path, a browser would resolve an agent called `..` away."""
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


@dataclass(frozen=True)
class Paging:
    """One page of a list. `name` is the parameter that holds its number."""

    name: str
    number: int
    size: int
    total: int

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def of(self, rows: Sequence[_Row]) -> Sequence[_Row]:
        return rows[self.skip : self.skip + self.size]


@dataclass(frozen=True)
class Address:
    """`path` is relative, so that the pages also work under a proxy's prefix."""

    path: str
    parameters: Mapping[str, str]

    def text(self, name: str) -> str:
        """What was typed into a field, without the space around it."""
        return self.parameters.get(name, "").strip()

    def required(self, name: str) -> str:
        if not (value := self.parameters.get(name)):
            like = "agent=NAME" if name == "agent" else f"agent=NAME&{name}={name.upper()}"
            raise TracestoreError(
                f"The address names no {name}. Write it like /{self.path}?{like}."
            )
        return value

    def choice(self, name: str, choices: Sequence[str]) -> str:
        if (value := self.text(name)) and value not in choices:
            raise BadAddress(f"`{name}` is {shown(value)}. Choose among {listed(choices, None)}.")
        return value

    def number(self, name: str) -> int | None:
        try:
            return int(text.replace(",", "")) if (text := self.text(name)) else None
        except ValueError:
            raise BadAddress(f"`{name}` is {shown(text)}. Give a whole number.") from None

    def window(self) -> tuple[datetime | None, datetime | None]:
        """`since` and `until`. The pages show UTC, so a time that states no zone is in UTC."""
        try:
            return window(self.text("since") or None, self.text("until") or None, UTC)
        except TracestoreError as error:
            raise BadAddress(str(error)) from None

    def paging(self, name: str, size: int, total: int, default: int = 1) -> Paging:
        """The page that is asked for, or the nearest that there is."""
        try:
            number = self.number(name) or default
        except BadAddress:
            number = default
        return Paging(name, max(1, min(number, -(-total // size))), size, total)

    def but(self, **changes: object) -> str:
        """This address with some parameters changed. None takes one away."""
        return url(self.path, **{**self.parameters, **changes})
