"""The one declaration of a finding, from which the audit, the gate and the causes all work."""

from bisect import insort
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, TypeVar, get_args

from msgspec import Struct

from tracestore.replay.history.facts import Fact
from tracestore.replay.rules.findings import Finding, Severity

_Function = TypeVar("_Function", bound=Callable[[Any], Iterator[str]])


class Check(Struct, frozen=True):
    code: str
    severity: Severity
    run: Callable[[Any], Iterator[str]]
    given: Callable[[Any], object] | None


class MayBeLoss(str):
    """The sentence for an instance that dropped records alone could have brought about.

    An error whose every instance is one of these is reported as a warning.
    """


CHECKS: dict[type[Fact], list[Check]] = {}
"""For each kind of fact, the gravest first."""
SEVERITIES: dict[str, Severity] = {}
"""By code."""
_REFUSED: set[str] = set()


def finding(
    severity: Severity,
    *,
    on: type[Fact],
    code: str | None = None,
    refuse: bool = False,
    given: str | None = None,
) -> Callable[[_Function], _Function]:
    """Declare a finding. Its code is the function's name, unless several functions share one.

    The function takes the `Case` of one fact, and yields a whole sentence for each instance.
    An enforcing gate refuses a commit with any error, or with a warning that says `refuse`.
    `given` names an attribute of the case. Where that is false, the function is not called.
    """

    def declare(function: _Function) -> _Function:
        check = Check(
            code or function.__name__, severity, function, attrgetter(given) if given else None
        )
        SEVERITIES[check.code] = severity
        if refuse:
            _REFUSED.add(check.code)
        gravity = get_args(Severity).index
        insort(CHECKS.setdefault(on, []), check, key=lambda one: gravity(one.severity))
        return function

    return declare


def is_refused(found: Finding) -> bool:
    """Whether an enforcing gate refuses a commit that has this finding."""
    return found.severity == "error" or found.code in _REFUSED


def unless_lost(sentence: str, lost: bool) -> str:
    return MayBeLoss(sentence) if lost else sentence
