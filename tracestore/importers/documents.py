"""JSON documents out of a stream of bytes, however they are laid out, each with its line."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tracestore.replay.records.parsing import MAX_RECORD_BYTES
from tracestore.replay.values.codec import MAX_DEPTH, InvalidJson, Json, loads

BLOCK = 2**19
"""How many bytes are read at a time."""

_GAP = re.compile(rb"(?:[\s,]+|\xef\xbb\xbf)*+")
_STRING = rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_OPENS_ARRAY = re.compile(rb"\[[ \t\r]*+(?:[{\[\]\n]|\Z)")
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|%b)*+' % _STRING)
_SCALAR = re.compile(rb"(?:%b|[-+.\w]++)(?=\s*+[,\]])" % _STRING)
_VALUE_ON_NEW_LINE = re.compile(rb"\n([ \t]*+)[{\[]")
_STUMP = re.compile(r"[-+.\w\\]*+\0*+")
"""What may be left of a last number, word or escape, and the zeros that a crash can leave."""
_CUT_OFF = "is cut off: the file ends in the middle of it, as after a crash"


class Document(NamedTuple):
    """A value at the top level of a file, or a member of an array there."""

    line: int
    item: int
    """Its position in the array, from 1; 0 if it is in none."""
    value: Json


class Bad(NamedTuple):
    """Input that cannot be taken. `value` is the data, or the bytes if they are no JSON."""

    line: int
    item: int
    reason: str
    value: Json = None


class TooLarge(Exception):
    """A document is past the limit of size, so that nothing after it can be found."""

    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


class Scanner:
    """Reads JSON Lines, arrays, and indented or concatenated objects, in any mixture.

    It holds one document at a time. After a broken one it goes on at the next line that starts a
    value and is indented no further. `line` numbers the first line; `last` says whether the stream
    ends where its file does.
    """

    def __init__(self, read: Callable[[int], bytes], line: int = 1, *, last: bool = True) -> None:
        self._read, self._line, self._last = read, line, last
        self._data, self._at, self._ended = b"", 0, False
        self._column = 0
        self._item: int | None = None

    def __iter__(self) -> Iterator[Document | Bad]:
        while self._skip_gap():
            if self._item is None and self._column == 0:
                before = self._line
                yield from self._whole_lines()
                if self._line > before:
                    continue
            if not self._array_bracket():
                yield self._document()
        if self._item is not None:
            yield Bad(self._line - (self._column == 0), 0, f"the array {_CUT_OFF}.", b"")

    def _whole_lines(self) -> Iterator[Document]:
        """The usual case, without scanning: lines that each hold one object."""
        while self._data.find(b"\n", self._at) < 0 and self._data.startswith(b"{", self._at):
            if len(self._data) - self._at > MAX_RECORD_BYTES or not self._more():
                break
        data, at, line = self._data, self._at, self._line
        while (end := data.find(b"\n", at) + 1) and data[at] == 0x7B:
            try:
                value = loads(data[at:end])
            except InvalidJson:
                break
            yield Document(line, 0, value)
            at, line = end, line + 1
        self._at, self._line = at, line

    def _more(self) -> bool:
        """Drop what has been used and at least double the rest. False at the end of the stream."""
        held = len(self._data) - self._at
        if held > MAX_RECORD_BYTES:
            raise TooLarge(self._line)
        more = b"" if self._ended else self._read(max(min(held, MAX_RECORD_BYTES - held), BLOCK))
        self._ended = not more
        if more:
            self._data, self._at = self._data[self._at :] + more, 0
        return not self._ended

    def _take(self, length: int) -> bytes:
        text = self._data[self._at : self._at + length]
        self._at += length
        breaks = text.count(b"\n")
        self._line += breaks
        self._column = length - text.rfind(b"\n") - 1 + (0 if breaks else self._column)
        return text

    def _end_of(self, pattern: re.Pattern[bytes], offset: int = 0) -> int:
        """Where a match at `offset` ends, or 0. Offsets count from the start of the document."""
        match = pattern.match(self._data, self._at + offset)
        return match.end() - self._at if match else 0

    def _skip_gap(self) -> bool:
        """Move to the next value, with enough read to tell what it is. False if there is none."""
        while True:
            if self._take(self._end_of(_GAP)).endswith(b"\xef\xbb\xbf"):
                self._column = 0
            if len(self._data) - self._at > 1024 or not self._more():
                return self._at < len(self._data)

    def _array_bracket(self) -> bool:
        """Step into or out of an array at the top level."""
        if self._item is None and self._end_of(_OPENS_ARRAY):
            self._item = 0
        elif self._item is not None and self._data.startswith(b"]", self._at):
            self._item = None
        else:
            return False
        self._take(1)
        return True

    def _document(self) -> Document | Bad:
        if self._item is not None:
            self._item += 1
        line, column, item = self._line, self._column, self._item or 0
        nested = self._data[self._at] in (b"{[" if item else b"{")
        length = self._balanced() if nested else self._end_of(_SCALAR) if item else 0
        text = self._take(length or self._broken(column if nested else None)).rstrip()
        try:
            return Document(line, item, loads(text))
        except InvalidJson as error:
            reason, stops_short = _complaint(error, text, line, column)
        if not length and self._data.startswith(b"[", self._at) and self._column == 0:
            self._item = None
        elif not length and nested and self._last and not self._skip_gap():
            self._item = None
            if stops_short:
                reason = ("the last record " if b"\n" in text else "the last line ") + _CUT_OFF
        return Bad(line, item, reason + ".", text)

    def _balanced(self) -> int:
        """The length of the object or array that starts here, or 0 if it does not close."""
        depth = offset = 0
        while depth <= 2 * MAX_DEPTH:
            end = self._end_of(_TO_BRACKET, offset)
            mark = self._data[self._at + end : self._at + end + 1]
            if not mark or (mark == b'"' and self._data.find(b"\n", self._at + end) < 0):
                if not self._more():
                    break
                continue
            if mark in b"{[":
                before = self._data[self._at + max(offset - 1, 0) : self._at + end].rstrip()
                if depth and before[-1:] not in b"[,:":
                    break
                depth += 1
            elif mark == b'"':
                break
            elif (depth := depth - 1) == 0:
                return end + 1
            offset = end + 1
        return 0

    def _broken(self, column: int | None) -> int:
        """The length of a broken value that starts in `column`, or else of the rest of the line."""
        while True:
            if column is None:
                if end := self._data.find(b"\n", self._at) + 1:
                    return end - self._at
            else:
                for match in _VALUE_ON_NEW_LINE.finditer(self._data, self._at):
                    if len(match[1]) <= column:
                        return match.start() + 1 - self._at
            if not self._more():
                return len(self._data) - self._at


def _complaint(error: InvalidJson, text: bytes, line: int, column: int) -> tuple[str, bool]:
    """What is wrong with a document that starts there, and whether it is that it stops short."""
    reason = f"the text {error}"
    if error.kind in ("encoding", "value"):
        return reason, error.kind == "encoding" and len(text) - error.offset < 4
    whole = text.decode()
    before = whole[: error.offset]
    breaks = before.count("\n")
    column = len(before) - before.rfind("\n") + (0 if breaks else column)
    place = f"at column {column}" + (f" of line {line + breaks}" if breaks else "")
    stops_short = error.kind == "open_string" or bool(_STUMP.fullmatch(whole, error.offset))
    return f"{reason} {place}", stops_short
