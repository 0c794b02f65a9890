"""A result's values as JSON data, as text, and as cells that a spreadsheet will not run."""

import re
from base64 import b64encode
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any

from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json, dumps, encode, exact, loads
from tracestore.replay.values.times import format_time

# Spreadsheets pass over leading blanks, and some take the full-width signs too.
_FORMULA = re.compile("[\t\r\n]|[\\s\0\ufeff]*[=+@\\-\uff1d\uff0b\uff20\uff0d]").match


def as_json(value: Any) -> Json:
    """Any value of DuckDB's as JSON data. What JSON has no form for becomes text."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    if isinstance(value, dict):
        return {as_text(key): as_json(member) for key, member in value.items()}
    return _scalar(value)


def _scalar(value: Any) -> Json:
    if isinstance(value, float):
        return value if isfinite(value) else exact(value)
    if isinstance(value, Decimal):
        return value
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return loads(encode(value))
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def as_text(value: Any) -> str:
    """A value on its own: text as it is, nothing for NULL, and the rest as JSON spells it."""
    data = as_json(value)
    if isinstance(data, Decimal):
        return f"{data:f}"
    return data if isinstance(data, str) else "" if data is None else dumps(data)


def as_cell(value: Any) -> str:
    """`as_text`, behind an apostrophe if it would be taken for a formula. A number never is."""
    text = as_text(value)
    return f"'{text}" if _FORMULA(text) and amount(text) is None else text
