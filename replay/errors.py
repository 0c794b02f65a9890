"""The errors that tracestore raises on purpose, and the parts that they are made of.

An error holds parts, not finished text, wherever its words depend on who reads it. The edge that
shows it (the command line, an import, the server) words it. No code edits a message afterwards.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias, TypeVar


class Option(NamedTuple):
    """An option by its Python name, with a value to suggest if there is one."""

    name: str
    value: str | int | None = None


class Location(NamedTuple):
    """Where bad input lies: a file with its line, or a record or a part of one."""

    name: str
    line: int = 0
    item: int = 0
    """The position in an array on that line, from 1."""

    def __str__(self) -> str:
        """As in "fills.jsonl:212" and "fills.json:1 (item 7)"."""
        line = f":{self.line}" if self.line else ""
        return self.name + line + (f" (item {self.item})" if self.item else "")


class Edge(NamedTuple):
    """How one way into the program speaks of options."""

    flags: bool = False
    """Whether options are spelt as on the command line, and not as keyword arguments."""
    offers: tuple[str, ...] = ()
    """The options that can be given here. A fault's `remedy` is mentioned only if it is one."""

    def spell(self, option: Option) -> str:
        """As in `--format otlp` or `format="otlp"`."""
        name, value = option
        if self.flags:
            return (
                "--" + name.rstrip("_").replace("_", "-") + ("" if value is None else f" {value}")
            )
        given = f'"{value}"' if isinstance(value, str) else "" if value is None else value
        return f"`{name}={given}`"


PYTHON = Edge()
COMMAND_LINE = Edge(flags=True, offers=("timezone",))


class Fault(NamedTuple):
    """One thing that is wrong with a value. Its texts have no full stop at the end.

    A validator that has more to tell than a clause raises `ValueError(Fault(...))`.
    """

    problem: str
    """What is wrong, reading on from the subject, as in "is missing"."""
    advice: str = ""
    remedy: Option | None = None
    """An option that would do in place of the advice."""
    subject: str = ""
    """What the reader calls the value, as in "`action.type`"."""
    field: tuple[str | int, ...] = ()
    """The steps that lead to the value."""
    code: str = ""
    """The kind of fault, by pydantic's names, such as "missing" and "extra_forbidden"."""
    mentions: tuple[str, ...] = ()
    """The names of other fields, one for each `{}` in the problem."""

    @staticmethod
    def of(error: Exception, subject: str) -> "Fault":
        """The fault that a validator raised, as said of `subject`."""
        raised = error.args[0] if error.args else None
        fault = raised if isinstance(raised, Fault) else Fault(str(error))
        return fault._replace(subject=subject)

    def worded(self, edge: Edge) -> str:
        text = self.problem
        if self.mentions:
            text = text.format(*(f"`{name}`" for name in self.mentions))
        if self.subject:
            text = f"{self.subject} {text}"
        if self.advice:
            text += f". {self.advice}"
        if self.remedy and self.remedy.name in edge.offers:
            text += f", or pass {edge.spell(self.remedy)}"
        return text

    def __str__(self) -> str:
        return self.worded(PYTHON)


Part: TypeAlias = str | Location | Option | Fault
"""A piece of a message. A `Location` stands before what it locates, and a `Fault` is a sentence."""


class TracestoreError(Exception):
    """Bad input or use. The message says what is wrong and what to do about it."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(*([_joined(parts, PYTHON)] if parts else []))
        self.parts = parts


_Error = TypeVar("_Error", bound=TracestoreError)


def worded(error: TracestoreError, edge: Edge) -> str:
    """The message for a reader at `edge`. `str(error)` is the one for a caller in Python."""
    return _joined(error.parts, edge)


def located(error: _Error, name: str, line: int = 0) -> _Error:
    """The same error, of the same class, said to lie in a file or a record."""
    TracestoreError.__init__(error, Location(name, line), *error.parts)
    return error


def extended(error: _Error, *parts: Part) -> _Error:
    """The same error, of the same class, with more to say at its end."""
    TracestoreError.__init__(error, *error.parts, *parts)
    return error


def faults_of(error: TracestoreError) -> list[Fault]:
    return [part for part in error.parts if isinstance(part, Fault)]


def clause(faults: Iterable[Fault]) -> str:
    """Faults as the end of a longer sentence, so with no full stop after the last."""
    text = ""
    for fault in faults:
        text += ("" if not text else " " if text.endswith("?") else ". ") + str(fault)
    return text


def _joined(parts: Iterable[Part], edge: Edge) -> str:
    text = ""
    for part in parts:
        if isinstance(part, Fault):
            sentence = part.worded(edge)
            text += " " if text[-1:].strip() else ""
            text += sentence if sentence.endswith("?") else f"{sentence}."
        elif isinstance(part, Location):
            text += f"{part}: "
        else:
            text += edge.spell(part) if isinstance(part, Option) else str(part)
    return text


class InvalidRecord(TracestoreError):
    """A record breaks the format. The message names the field."""


class NewerFormat(InvalidRecord):
    """A record comes from a later release."""


class CannotRebuild(TracestoreError):
    """The log does not hold what it takes to rebuild a state version."""

    def __init__(self, message: str, *, agent: str | None = None, version: int | None = None):
        super().__init__(message)
        self.agent, self.version = agent, version
        """The state that was asked for. The message names the version that is at fault."""


def nearest(name: str, known: Iterable[str], most: int = 5) -> list[str]:
    """The known names that are most like `name`, or the first few if none is like it."""
    from difflib import get_close_matches  # Every command loads this module as it starts.

    names = list(known)
    alike = [other for other in names if other.lower() == name.lower()]
    alike += get_close_matches(name, names, n=most, cutoff=0.5)
    return list(dict.fromkeys(alike or names))[:most]
