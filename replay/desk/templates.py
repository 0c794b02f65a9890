"""Pointers and amounts in which `{name}` stands for an argument, a column or a member."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from tracestore.replay.errors import TracestoreError
from tracestore.replay.text.wording import shown
from tracestore.replay.values.amounts import EXACT, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, child, member, tokens

_NAME = re.compile(r"\{\s*([^{}]*[^{}\s])\s*\}")


class Unfilled(TracestoreError):
    """A call or a row lacks a value that the desk needs, or has one of the wrong kind."""

    def __init__(self, name: str, value: Json, wanted: str) -> None:
        fault = "is missing" if value is MISSING else f"is {shown(value)}, which is not {wanted}"
        super().__init__(f"`{name}` {fault}")
        self.name = name


def value_of(name: str, values: Mapping[str, Json]) -> Json:
    """The value called `name`, or MISSING. A dot leads into an object, as in `order.symbol`."""
    if name in values:
        return values[name]
    value: Json = values
    for step in name.split("."):
        value = member(value, step)
    return value


def name_in(value: Json) -> str | None:
    """`value` as the name of a member of the state, if it can be one."""
    if type(value) is str:
        return value or None
    return str(value) if type(value) in (int, Decimal) else None


def only_name(text: str) -> str | None:
    """The name in `text`, if that is one `{name}` and nothing else."""
    return match[1] if (match := _NAME.fullmatch(text.strip())) else None


@dataclass(frozen=True, slots=True)
class PointerTemplate:
    text: str
    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, with a message that reads on from the text."""
        tokens(text)
        if re.search("[{}]", _NAME.sub("", text)):
            raise ValueError("has a brace that is not part of a {name}")
        if text.endswith("/"):
            raise ValueError('ends in "/". Leave that out')
        return cls(text, tuple(dict.fromkeys(_NAME.findall(text))))

    @property
    def stars(self) -> int:
        return tokens(self.text).count("*")

    @property
    def pattern(self) -> str:
        """The pattern that matches whatever this comes to."""
        return self.widened({})

    def filled(self, values: Mapping[str, Json]) -> str:
        """The pointer for these values. Raises Unfilled."""

        def escaped(match: re.Match[str]) -> str:
            value = value_of(match[1], values)
            if (name := name_in(value)) is None:
                raise Unfilled(match[1], value, "a name")
            return child("", name)[1:]

        return _NAME.sub(escaped, self.text) if self.names else self.text

    def widened(self, values: Mapping[str, Json]) -> str:
        """`filled`, with `*` for each step that names something which `values` lack."""
        steps = []
        for step in re.split(r"/(?![^{]*\})", self.text):
            try:
                steps.append(PointerTemplate(step, self.names).filled(values))
            except Unfilled:
                steps.append("*")
        return "/".join(steps)


@dataclass(frozen=True, slots=True)
class AmountTemplate:
    """A product of numbers and names, as in "{qty}" and "-{qty} * {price}"."""

    factor: Decimal
    names: tuple[str, ...]

    @classmethod
    def parse(cls, written: Json) -> Self:
        """Raises ValueError, with a message that reads on from what was written."""
        if (number := amount(written)) is not None:
            return cls(number, ())
        text = written.strip() if type(written) is str else ""
        factor, names = Decimal(-1 if text.startswith("-") else 1), []
        for part in re.split(r"\*(?![^{]*\})", text[1:] if text[:1] in ("+", "-") else text):
            if (name := only_name(part)) is not None:
                names.append(name)
            elif (number := amount(part.strip())) is not None:
                factor = EXACT.multiply(factor, number)
            else:
                raise ValueError('is no amount. Write it like "{qty}" or "-{qty} * {price}"')
        return cls(factor, tuple(names))

    def filled(self, values: Mapping[str, Json], sign: int | None = None) -> Decimal:
        """The amount for these values. A `sign` takes the place of theirs. Raises Unfilled."""
        product = Decimal(1)
        for name in self.names:
            value = value_of(name, values)
            if (number := amount(value.strip() if type(value) is str else value)) is None:
                raise Unfilled(name, value, "a number")
            product = EXACT.multiply(product, number)
        if sign is not None:
            product = product.copy_sign(sign)
        return EXACT.multiply(product, self.factor)


def with_names(pattern: str, names: tuple[str, ...]) -> str:
    """`pattern` with its first `*`s replaced by `names`, in order."""
    left = list(reversed(names))
    steps = pattern.split("/")
    return "/".join(child("", left.pop())[1:] if s == "*" and left else s for s in steps)
