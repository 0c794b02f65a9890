"""Finding text as people type it: without regard to case or accents."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from tracestore.replay.values.codec import Json, dumps, loads
from tracestore.web.readable import unpacked

_ACCENTS = re.compile("[\u0300-\u036f]")
_BEFORE, _AFTER = 60, 120
_NOT_SAID = ("kind", "agent", "at", "format", "at_inferred")


class Quote(NamedTuple):
    """What was found, with some of the text around it."""

    before: str
    found: str
    after: str


def folded(text: str) -> str:
    """`text` in the form in which it is compared."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).replace("\u0131", "i")


class Search:
    """Looks for one phrase in the values of records. Any run of space matches any other."""

    def __init__(self, phrase: str) -> None:
        self.phrase = " ".join(folded(phrase).split())
        self._words = re.findall(r"\w+", self.phrase)
        self._find = re.compile(r"\s+".join(map(re.escape, self.phrase.split()))).search

    def text_in(self, body: bytes) -> str | None:
        """The first text of a stored record that holds the phrase."""
        # Most records lack one of the words, and need not be parsed. An escape could hide one.
        whole = folded(body.decode(errors="replace"))
        if "\\u" not in whole and not all(word in whole for word in self._words):
            return None
        said = [value for name, value in loads(body).items() if name not in _NOT_SAID]
        return next((text for text in _texts(said) if self._find(folded(text))), None)

    def quote(self, body: bytes) -> Quote | None:
        if (text := self.text_in(body)) is None or not (match := self._find(folded(text))):
            return None
        start, end = match.span()
        if not text.isascii():
            ends = list(accumulate(len(folded(character)) for character in text))
            start, end = bisect_right(ends, start), bisect_left(ends, end) + 1
        before = "…" * (start > _BEFORE) + text[max(0, start - _BEFORE) : start]
        after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
        return Quote(*(re.sub(r"\s+", " ", part) for part in (before, text[start:end], after)))


def _texts(values: list[Json]) -> Iterator[str]:
    """Each value as the pages show it, a member with its name, and JSON in a text both ways."""
    waiting: list[tuple[str, Json]] = [("", value) for value in reversed(values)]
    while waiting:
        name, value = waiting.pop()
        data = unpacked(value)
        if data is not value:
            waiting += [(name, (value,)), (name, data)]
        elif type(value) is dict:
            waiting += [(f"{key}: ", member) for key, member in reversed(value.items())]
        elif type(value) is list:
            waiting += [(name, item) for item in reversed(value)]
        elif type(value) is tuple:
            yield value[0]
        else:
            yield name + (value if type(value) is str else dumps(value))
