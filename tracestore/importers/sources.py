"""A file, a gzipped file or an open stream, read once from start to end."""

import gzip
import os
import re
import zlib
from codecs import EncodedFile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO, TextIOBase
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from tracestore.decoding import encoding_of
from tracestore.importers.documents import BLOCK, Bad, Document, Scanner, TooLarge
from tracestore.replay.errors import TracestoreError
from tracestore.replay.records.parsing import MAX_RECORD_BYTES

File: TypeAlias = str | os.PathLike[str] | BinaryIO

# No line break lies in a string, and no object follows another without a comma, so this is a
# place between two documents wherever it is found.
_LAST_SEAM = re.compile(rb"(?s:.*)\}\s*\n(?=\{)").match


class Piece(NamedTuple):
    """Whole documents that more follow, to be read apart from the rest of their file."""

    line: int
    data: bytes

    def documents(self) -> Iterator[Document | Bad]:
        return iter(Scanner(BytesIO(self.data).read, self.line, last=False))


class Source:
    """One input. What a method has returned is used up, except by `peek`."""

    def __init__(self, name: str, stream: BinaryIO) -> None:
        self.name = name
        self.position = 0
        """How many bytes have been read from `stream`."""
        self._stream, self._ahead, self._line = stream, b"", 1

    def read(self, size: int) -> bytes:
        """Up to `size` bytes, or characters if they are recoded; none only at the end."""
        if self._ahead:
            data, self._ahead = self._ahead[:size], self._ahead[size:]
            return data
        try:
            data = self._stream.read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TracestoreError(
                f"{self.name}: the gzip data is damaged or cut off ({error}). "
                "To take what is left, pipe `gzip -dc` into `ingest - --skip-bad FILE`."
            ) from None
        self.position += len(data)
        return data

    def peek(self, size: int = BLOCK) -> bytes:
        """The next `size` bytes, or all that are left, without using them up."""
        parts, held, self._ahead = [self._ahead], len(self._ahead), b""
        while held < size and (data := self.read(size - held)):
            parts.append(data)
            held += len(data)
        self._ahead = b"".join(parts)
        return self._ahead[:size]

    def read_all(self) -> bytes:
        """All the bytes, for a binary format, within the limit on a document's size."""
        data = self.peek(MAX_RECORD_BYTES + 1)
        if len(data) > MAX_RECORD_BYTES:
            raise self._too_large(self.name)
        self._ahead = b""
        return data

    def pieces(self) -> Iterator[Piece]:
        """As much as can be cut into pieces. `documents` gives the rest, which is never empty."""
        while len(data := self.peek()) == BLOCK:
            if not (seam := _LAST_SEAM(data) or _LAST_SEAM(self.peek(16 * BLOCK))):
                return
            piece = Piece(self._line, self.read(seam.end()))
            self._line += piece.data.count(b"\n")
            yield piece

    def documents(self) -> Iterator[Document | Bad]:
        """The JSON documents, and what stands in the place of one but cannot be read."""
        try:
            yield from Scanner(self.read, self._line)
        except TooLarge as error:
            raise self._too_large(f"{self.name}:{error.line}") from None

    @staticmethod
    def _too_large(where: str) -> TracestoreError:
        return TracestoreError(
            f"{where}: this document is larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB. "
            "Split it, or store its largest value elsewhere and record where."
        )


def listed_files(files: File | Iterable[File]) -> list[File]:
    one = isinstance(files, str | os.PathLike) or hasattr(files, "read")
    return [files] if one else list(files)  # type: ignore[list-item, arg-type]


def total_size(files: Sequence[File]) -> int | None:
    """In bytes as stored, or None if one of them is a stream."""
    paths = [file for file in files if isinstance(file, str | os.PathLike)]
    sizes = [os.path.getsize(path) for path in paths if os.path.isfile(path)]
    return sum(sizes) if len(sizes) == len(files) else None


@contextmanager
def open_source(file: File) -> Iterator[tuple[Source, Source]]:
    """The file's content, unzipped and in UTF-8, and the file as stored, to measure progress."""
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            try:
                stored = Source(os.fspath(file), stack.enter_context(open(file, "rb")))
            except OSError as error:
                raise TracestoreError(f"{os.fspath(file)}: {error.strerror}.") from None
        elif isinstance(file, TextIOBase):
            raise TracestoreError('the file is open as text. Pass its path, or open it with "rb".')
        else:
            stored = Source(str(getattr(file, "name", "<stream>")), file)
        content: Any = stored
        if content.peek(2) == b"\x1f\x8b":
            unzipped: Any = stack.enter_context(gzip.open(content))
            content = Source(stored.name, unzipped)
        if encoding_of(content.peek(2)) == "utf-16":
            content = Source(stored.name, EncodedFile(content, "utf-8", "utf-16", "surrogatepass"))
        yield content, stored
