"""Reads a desk from a TOML file or a dict."""

import os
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
        return parse_desk(_toml(source))
    except TracestoreError as error:
        raise located(error, os.fspath(source)) from None


def _toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_DESK_BYTES + 1)
        if len(data) > MAX_DESK_BYTES:
            raise TracestoreError("This is more than 1 MiB, and so too large for a desk file.")
        return tomllib.loads(data.decode(encoding_of(data)), parse_float=Decimal)
    except OSError as error:
        raise TracestoreError(f"Cannot read the desk file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TracestoreError("The desk file is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise TracestoreError("The desk file is nested too deeply.") from None
    except ValueError as error:
        raise TracestoreError(
            f"The desk file is not valid TOML: {error}. Text and pointers need straight quotes, "
            'as in shows = { "/price" = "/market/{symbol}" }.'
        ) from None
