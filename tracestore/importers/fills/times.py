"""Times as brokers and spreadsheets write them. What is left once the date is clear is ISO 8601."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo, available_timezones

from tracestore.importers.fills.conventions import Convention, Unsettled
from tracestore.replay.errors import Fault, Option
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import parse_time

DateOrder: TypeAlias = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, DateOrder] = ("day-first", "month-first")
DAY_S = 86_400

_ISO = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9.]+(?:Z|[-+][0-9:]+)?"
).fullmatch
_CLOCK = re.compile(
    r"(?<![0-9])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,:]([0-9]+))?)?(?:\s*([AP])\.?M\b\.?)?"
).search
_COMPACT = re.compile(
    r"([0-9]{4}-?[0-9]{2}-?[0-9]{2}|[0-9]{1,2}[-/]\w{1,3}[-/][0-9]{2,4}(?=[;, ]))"
    r"[-T;, ]*([0-9]{2})([0-9]{2})([0-9]{2})(?![0-9])"
).match
_ZONE_AGAIN = re.compile(r"([-+][0-9]{2}:?[0-9]{2}) ?(?:[A-Z]{3,4}|\(.*\)|\[.*\])$").sub
"""Go, JavaScript and Java name the zone after its offset."""
_ZONE = re.compile(
    r"\s*(?:Z\b|(?:UTC|GMT)?\s*[-+][0-9]{1,2}(?::?[0-9]{2})?\b|[A-Z][A-Z_/]+)?"
).match
_OFFSET = re.compile(r"(?:UTC|GMT)?\s*([-+])([0-9]{1,2}?):?([0-9]{2})?").fullmatch
_NOISE = re.compile(r"\b(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|\bAT\b|(?<=[0-9])(?:ST|ND|RD|TH|T)\b")
_SHORT_YEAR = re.compile(r"[0-9]{2}-[0-9]{2}-[0-9]{2}(?![0-9])").match
_PARTS = re.compile(r"[A-Z]+|[0-9]+").findall
_SURE = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_OPEN = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}
_OFFSETS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6}
_OFFSETS |= {"PST": -8, "PDT": -7, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "HKT": 8}
"""Not CST, IST or BST, each of which names several zones."""
_PLACES = {"ET": "AMERICA/NEW_YORK", "CT": "AMERICA/CHICAGO", "PT": "AMERICA/LOS_ANGELES"}
_SERIAL_ZERO, _SERIALS = datetime(1899, 12, 30), (36_526, 73_051)
"""A spreadsheet's day 0, and the days that it counts for the years 2000 to 2099."""
_NO_TIME = 'is no date and time that can be read. Write it like "2026-03-02 10:00:00"'


class Times:
    """The times of one file."""

    def __init__(self, timezone: tzinfo | None, stated: DateOrder | None) -> None:
        self.order, self._timezone = Convention(stated), timezone
        self._settled, self._stated = False, stated

    def read(self, cell: Json) -> tuple[datetime, int]:
        """The time in UTC, and the seconds that its last stated unit spans.

        Raises ValueError, with a message that reads on from the cell.
        """
        if type(cell) is str and _ISO(cell):
            return parse_time(cell, self._timezone), 1
        text = " ".join(str(cell)[:100].upper().split())
        text = _ZONE_AGAIN(r"\1", text) if _CLOCK(text) else text
        if compact := _COMPACT(text):
            text = "{} {}:{}:{}".format(*compact.groups()) + text[compact.end() :]
        if clock := _CLOCK(text):
            return self._with_clock(text, clock), 1 if clock[3] else 60
        number = amount(text.replace(",", "."))
        if number is not None and _SERIALS[0] <= number < _SERIALS[1]:
            moment = _SERIAL_ZERO + timedelta(milliseconds=round(number * DAY_S * 1000))
            return parse_time(moment, self._timezone), 1 if number % 1 else DAY_S
        if number is not None and number >= 10**8:
            return parse_time(number), 1
        return parse_time(self._day(text).isoformat(), self._timezone), DAY_S

    def settle(self) -> None:
        """No more cells will come. Where nothing else tells, 04.03.2026 has its day first."""
        self._settled = True

    def _with_clock(self, text: str, clock: re.Match[str]) -> datetime:
        zone = _ZONE(text, clock.end())
        assert zone is not None
        day = self._day(f"{text[: clock.start()].strip()} {text[zone.end() :]}")
        hour = int(clock[1])
        if clock[5] and hour <= 12:
            hour = hour % 12 + (12 if clock[5] == "P" else 0)
        seconds = (clock[3] or "00") + (f".{clock[4]}" if clock[4] else "")
        return self._in_zone(f"{day}T{hour:02}:{clock[2]}:{seconds}", zone[0].strip())

    def _in_zone(self, local: str, zone: str) -> datetime:
        if not zone:
            return parse_time(local, self._timezone)
        if zone in _OFFSETS:
            return parse_time(f"{local}{_OFFSETS[zone]:+03}:00")
        if offset := _OFFSET(zone):
            return parse_time(f"{local}{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}")
        if place := _zone_named(zone):
            return parse_time(local, place)
        if self._timezone is not None:
            moment = parse_time(local, self._timezone)
            if moment.astimezone(self._timezone).tzname() == zone:
                return moment
        problem = f"is in {zone}, which may be one of several zones"
        raise ValueError(Fault(problem, "Write its offset", Option("timezone", "PLACE")))

    def _day(self, text: str) -> date:
        readings = _days(text)
        if not readings:
            raise ValueError(_NO_TIME)
        short = _SHORT_YEAR(text.strip())
        if short and self._stated is None and _first_fit(short[0], ("%y-%m-%d",)):
            problem = "has a year of two digits, which may come first or last"
            raise ValueError(Fault(problem, "Write the year in full", Option("dates", "day-first")))
        if len(readings) == 1:
            [(order, day)] = readings.items()
            if order is not None:
                self.order.prove(order, text.strip())
            return day
        first, second = (readings[order] for order in DATE_ORDERS)
        way = self.order.way or ("day-first" if self._settled and "." in text else None)
        if way is None and first != second:
            both = f"{first.day} {first:%B} or {second.day} {second:%B}"
            raise Unsettled(both, "dates", DATE_ORDERS)
        return readings[way] if way else first


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[DateOrder | None, date]:
    """The day that `text` is in each order that fits it, or under None if it has only one."""
    parts = [part[:3] if part.isalpha() else part for part in _PARTS(_NOISE.sub(" ", text))]
    if len(parts) == 1 and len(parts[0]) == 8:
        parts = [parts[0][:4], parts[0][4:6], parts[0][6:]]
    if sure := _first_fit(" ".join(parts), _SURE):
        return {None: sure}
    fits = {order: _first_fit(" ".join(parts), _OPEN[order]) for order in DATE_ORDERS}
    return {order: day for order, day in fits.items() if day}


def _first_fit(text: str, spellings: tuple[str, ...]) -> date | None:
    for spelling in spellings:
        with suppress(ValueError):
            return datetime.strptime(text, spelling).date()
    return None


@lru_cache(maxsize=64)
def _zone_named(name: str) -> tzinfo | None:
    """A zone that is named by its place, as in US/EASTERN."""
    name = _PLACES.get(name, name)
    known = (zone for zone in available_timezones() if "/" in zone and zone.upper() == name)
    return next(map(ZoneInfo, known), None) if "/" in name else None
