"""Reads a desk from a TOML file or a dict."""

import os
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from tracestore.decoding import encoding_of
from tracestore.replay.desk.model import Desk
from tracestore.replay.desk.parsing import parse_desk
from tracestore.replay.errors import TracestoreError, located

DeskSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MAX_DESK_BYTES = 2**20


def read_desk(source: DeskSource) -> Desk:
    """Raises TracestoreError, which names the file and the key or line that is at fault."""
    if isinstance(source, Mapping):
        return parse_desk(source)
    if not isinstance(source, str | os.PathLike):
        raise TracestoreError(f"A desk is a file's path or a dict, not a {type(source).__name__}.")
    try:
        return parse_desk(_toml(_text(source)))
    except TracestoreError as error:
        raise located(error, os.fspath(source)) from None


def _text(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_DESK_BYTES + 1)
        if len(data) > MAX_DESK_BYTES:
            raise TracestoreError("This is more than 1 MiB, and so too large for a desk file.")
        return data.decode(encoding_of(data))
    except OSError as error:
        raise TracestoreError(f"Cannot read the desk file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TracestoreError("The desk file is not UTF-8 text. Save it as UTF-8.") from None


def _toml(text: str) -> dict[str, Any]:
    try:
        desk = tomllib.loads(text, parse_float=Decimal)
    except RecursionError:
        raise TracestoreError("The desk file is nested too deeply.") from None
    except ValueError as error:
        # Spelt out, a curly quote or a space that does not break can be seen.
        at = re.search(r"at line (\d+)", str(error))
        line = (
            f" That line is {text.split(chr(10))[int(at[1]) - 1][:100].rstrip()!a}." if at else ""
        )
        raise TracestoreError(f"The desk file is not valid TOML: {error}.{line}") from None
    if not desk:
        raise TracestoreError(
            "The desk file is empty, so no order would be judged. List the tools."
        )
    return desk
