"""The texts to erase: reading them from a file, and finding them in stored JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from unicodedata import normalize
from urllib.parse import quote, quote_plus

from tracestore.decoding import encoding_of
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.erased import without_markers
from tracestore.replay.values.codec import Json, encode
from tracestore.replay.values.pointers import child

MAX_FILE_BYTES = 4 * 2**20
_FEW = 24
"""Up to this many spellings, searching for each in turn beats one regular expression."""
_MOST_BRANCHINGS = 50
_BOTH = (True, False)


def texts_in(data: bytes, name: str) -> list[str]:
    """The lines of a file, without the space around them. No message quotes one."""
    if len(data) > MAX_FILE_BYTES:
        raise TracestoreError(
            f"{name} is over {MAX_FILE_BYTES // 2**20} MiB. Split it, and erase each part in turn."
        )
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise TracestoreError(f"{name} is not UTF-8 text. Save it as UTF-8, with one text a line.")
    texts = [line.strip() for line in re.split("[\r\n]", text) if line.strip()]
    if not texts:
        raise TracestoreError(f"{name} holds no text. Write each text to erase on a line.")
    return texts


class Texts:
    """Finds any of some texts, in any letter case and in the spellings that programs give them."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._spellings = sorted({one for text in texts for one in _spellings(text)})
        many = len(self._spellings) > _FEW
        self._pattern = re.compile(_any_of(self._spellings, _MOST_BRANCHINGS)) if many else None

    def within(self, body: bytes) -> bool:
        body = without_markers(body).lower()
        if self._pattern is not None:
            return self._pattern.search(body) is not None
        return any(map(body.__contains__, self._spellings))

    def held_by(self, value: Json) -> bool:
        return self.within(encode(value))


def _spellings(text: str) -> Iterator[bytes]:
    """As a body holds it, with ASCII in lower case: plain, in a URL, a pointer or nested JSON."""
    cases = (text, text.lower(), text.upper(), text.title())
    plain = {normalize(form, one) for one in cases for form in ("NFC", "NFD")} | {text}
    found = plain | {child("", one)[1:] for one in plain}
    for raw in (one.encode(errors="replace") for one in plain):
        found |= {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    nested = plain
    for _ in range(2):
        nested = {json.dumps(one, ensure_ascii=flag)[1:-1] for one in nested for flag in _BOTH}
        found |= nested | {one.replace("/", r"\/") for one in nested}
    for one in found:
        yield encode(one)[1:-1].lower()
    # The text may have been copied out of an export, or span the members of an object.
    yield text.encode(errors="replace").lower()


def _any_of(spellings: list[bytes], room: int) -> bytes:
    """A pattern for sorted spellings that shares their beginnings, so that thousands stay fast."""
    first, last = spellings[0], spellings[-1]
    shared = first[: next((n for n, byte in enumerate(first) if byte != last[n]), None)]
    rests = [one[len(shared) :] for one in spellings]
    if not rests[0]:
        return re.escape(shared)
    if room:
        groups = (list(group) for _, group in groupby(rests, lambda rest: rest[0]))
        branches = [_any_of(group, room - 1) for group in groups]
    else:
        branches = list(map(re.escape, rests))
    return re.escape(shared) + b"(?:%b)" % b"|".join(branches)
