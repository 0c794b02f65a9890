"""The text encodings that every file and pipe may come in."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from typing import Literal


def encoding_of(start: bytes) -> Literal["utf-8-sig", "utf-16"]:
    """The codec for input that starts with these bytes, of which it needs two.

    Input is UTF-8, with or without a byte-order mark, or UTF-16 with one, which is what `>` writes
    in Windows PowerShell. Nothing is guessed.
    """
    return "utf-16" if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
