"""Times as people and programs write them, brought to UTC and to the microsecond."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from tracestore.replay.errors import Fault, Option, TracestoreError
from tracestore.replay.values.amounts import EXACT, amount
from tracestore.replay.values.codec import dumps, exact

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800
_EPOCH_TEXT = re.compile(r"[0-9]{9,}(\.[0-9]+)?").fullmatch
_DATE = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})( *(?:Z|UTC|GMT)|(?: +-| *\+| *(?:UTC|GMT)[+-])[0-9:]+)?",
    re.IGNORECASE,
).fullmatch
"""A date alone, and its zone if it has one."""
_TIME_OR_OFFSET = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})-(0[0-9]|1[0-2])(?::?(00|30))?"
).fullmatch
"""A date, and then what may be a time of day or an offset that some zone west of UTC has."""
_LEAP_SECOND = re.compile(r"(?:(?<=[0-9]{2}:[0-9]{2}:)|(?<=T[0-9]{4}))60(?:[.,][0-9]+)?")
_ZONE_SPELLING = re.compile(r"\s*(?:UTC|GMT)$|\s+(?:UTC|GMT)?(?=[+-][0-9:]+$|Z$)")


def parse_time(value: Any, timezone: tzinfo | None = None) -> datetime:
    """An ISO 8601 time, `datetime` or epoch number, in UTC. `timezone` serves where none is stated.

    Raises ValueError, with a message that reads on from the name of the field.
    """
    if type(value) is str and value[-1:] == "Z":
        try:
            moment = datetime.fromisoformat(value)
            if moment.tzinfo is UTC:
                return moment
        except ValueError:
            pass
    if isinstance(value, datetime):
        return _in_utc(datetime.combine(value.date(), value.timetz()), timezone, value)
    if isinstance(value, str) and not _EPOCH_TEXT(value):
        return _from_text(value, timezone)
    return _from_epoch(value)


def optional_time(name: str, value: Any, timezone: tzinfo | None = None) -> datetime | None:
    """`parse_time` for an argument or option called `name`, which may be None."""
    try:
        return None if value is None else parse_time(value, timezone)
    except ValueError as error:
        raise TracestoreError(Fault.of(error, name)) from None


def window(
    since: Any, until: Any, timezone: tzinfo | None = None, prefix: str = ""
) -> tuple[datetime | None, datetime | None]:
    """Both ends of a span of time. A date alone as `until` stands for all of that day."""
    if isinstance(until, str) and (date := _DATE(until.strip())):
        until = f"{date[1]}T23:59:59.999999{date[2] or ''}"
    start = optional_time(f"{prefix}since", since, timezone)
    end = optional_time(f"{prefix}until", until, timezone)
    if start and end and start > end:
        raise TracestoreError(f"{prefix}since is later than {prefix}until. Swap them.")
    return start, end


def _quoted(written: Any) -> str:
    return dumps(str(written)[:80])


def _from_text(text: str, timezone: tzinfo | None) -> datetime:
    tidy = text[:80].strip().upper()
    if doubtful := _TIME_OR_OFFSET(tidy):
        day, clock = doubtful[1], f"{doubtful[2]}:{doubtful[3] or '00'}"
        raise ValueError(
            f"is ambiguous ({_quoted(text)}): {clock} may be the time of day or the date's offset. "
            f'Write "{day}T{clock}" or "{day}T00:00-{clock}"'
        )
    if date := _DATE(tidy):
        tidy = f"{date[1]}T00:00{date[2] or ''}"
    tidy = _ZONE_SPELLING.sub(lambda match: "Z" if match.end() == len(match.string) else "", tidy)
    # `datetime` has no leap second. The last microsecond before it keeps times in their order.
    tidy, leaps = _LEAP_SECOND.subn("59.999999", tidy, count=1)
    try:
        moment = datetime.fromisoformat(tidy)
    except ValueError:
        raise ValueError(
            f'is not an ISO 8601 time ({_quoted(text)}). Write it like "2026-03-02T10:00:00Z"'
        ) from None
    moment = _in_utc(moment, timezone, text)
    if leaps and (moment.hour, moment.minute) != (23, 59):
        raise ValueError(
            f"has 60 as its second ({_quoted(text)}), which only a leap second at 23:59 UTC has"
        )
    return moment


def _in_utc(moment: datetime, timezone: tzinfo | None, written: Any) -> datetime:
    try:
        if moment.utcoffset() is None:
            moment = _placed(moment, timezone, written)
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError(f"is outside the years 1 to 9999 ({_quoted(written)})") from None


def _placed(moment: datetime, timezone: tzinfo | None, written: Any) -> datetime:
    if timezone is None:
        problem = f"has no time zone ({_quoted(written)})"
        raise ValueError(Fault(problem, "Add one", Option("timezone")))
    first, second = (moment.replace(tzinfo=timezone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise ValueError(
            f"is ambiguous ({_quoted(written)}): daylight saving in {timezone} repeats or skips "
            "that time. Add its offset"
        )
    return first


def _from_epoch(value: Any) -> datetime:
    number = amount(exact(value) if isinstance(value, float) else value)
    if number is None:
        raise ValueError('is not a time. Write it like "2026-03-02T10:00:00Z"')
    for digits in (0, 3, 6, 9):
        if _YEAR_2000 * 10**digits <= number < _YEAR_2100 * 10**digits:
            return from_micros(int(number.scaleb(6 - digits, EXACT)))
    raise ValueError(
        f"is a number whose unit is in doubt ({number}): as seconds, milli-, micro- or nanoseconds "
        'since 1970 it is outside 2000 to 2099. Write it like "2026-03-02T10:00:00Z"'
    )


def to_micros(moment: datetime) -> int:
    """Microseconds since 1970."""
    span = moment - _EPOCH
    return (span.days * 86_400 + span.seconds) * 1_000_000 + span.microseconds


def from_micros(micros: int) -> datetime:
    """The time `micros` microseconds after 1970 began."""
    return _EPOCH + micros * _MICROSECOND


def format_time(moment: datetime) -> str:
    """A UTC time as a record's body spells it."""
    return moment.isoformat().replace("+00:00", "Z")
