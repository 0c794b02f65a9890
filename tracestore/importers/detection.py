"""Which format a file is in: to choose one, and to refuse a file that is in another."""

from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice

from tracestore.importers.documents import BLOCK, Bad, Document, Scanner, TooLarge
from tracestore.importers.foreign import foreign_document, foreign_file
from tracestore.importers.formats import (
    AUTO,
    FORMATS,
    TRANSCRIPTS,
    Format,
    Options,
    OtherFormat,
    format_named,
)
from tracestore.importers.sources import Source
from tracestore.importers.transcripts.messages import looks_like_chat
from tracestore.replay.errors import Option
from tracestore.replay.records.parsing import MAX_RECORD_BYTES
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import Json

SAMPLE = 20
"""How many of a file's documents may show that it is in another format."""
_SEARCHED = 16 * BLOCK
"""How far into a file `auto` looks, unless the first document is larger."""


def format_of(source: Source, options: Options) -> str:
    """The name of the format to read `source` in. Raises OtherFormat. Uses nothing up."""
    start = source.peek()
    if format_named("otlp").is_binary(start):
        if options.format in (AUTO, "otlp"):
            return "otlp"
    elif message := foreign_file(start):
        raise OtherFormat(message)
    return _detected(source, options) if options.format == AUTO else options.format


def _detected(source: Source, options: Options) -> str:
    chat = False
    values: list[Json] = []
    for size in (BLOCK, _SEARCHED, MAX_RECORD_BYTES):
        data, values = source.peek(size), []
        for value in _values(data):
            _refuse_foreign(value, options)
            for name in FORMATS:
                if format_named(name).recognises(value):
                    return name
            chat = chat or looks_like_chat(value)
            values = values or [value]
        if len(data) < size or (values and size == _SEARCHED):
            break
    if chat:
        return "openai"  # Plain text with roles is the same for every provider.
    if not values:
        return "native"  # It is empty, or its reader will say what is wrong with the JSON.
    first = values[0]
    seen = (
        f"the keys {listed(map(shown, first))}" if first and type(first) is dict else shown(first)
    )
    raise OtherFormat(
        f"is in no known format: its first document has {seen}. The formats are "
        f"{listed(FORMATS, None)}. To be told what one of them misses, pass ",
        Option("format", "NAME"),
        ".",
    )


def _values(data: bytes) -> Iterator[Json]:
    try:
        yield from (one.value for one in Scanner(BytesIO(data).read) if isinstance(one, Document))
    except TooLarge:
        return


def of_format(
    options: Options, documents: Iterable[Document | Bad], start: bytes
) -> Iterator[Document | Bad]:
    """The documents of a file that starts with these bytes, unless the first few are another's."""
    own, rest, chat = format_named(options.format), iter(documents), False
    for document in islice(rest, SAMPLE):
        value = document.value if isinstance(document, Document) else None
        _refuse_foreign(value, options)
        if own.recognises(value):
            chat = False
            yield document
            break
        _refuse_other(own, value, start)
        chat = chat or (options.format not in TRANSCRIPTS and looks_like_chat(value))
        yield document
    if chat:
        raise OtherFormat(
            f"holds chat messages, not {own.description}. Pass ",
            *(Option("format", "openai"), " or ", Option("format", "anthropic"), ", or "),
            *(Option("format", AUTO), "."),
        )
    yield from rest


def _refuse_foreign(value: Json, options: Options) -> None:
    """A user who says where the messages are knows the layout, and is left to it."""
    if options.messages is None and (message := foreign_document(value)):
        raise OtherFormat(message)


def _refuse_other(own: type[Format], value: Json, start: bytes) -> None:
    for name in FORMATS:
        other = format_named(name)
        if other.recognises(value) or (value is None and other.is_binary(start)):
            raise OtherFormat.named(name, own)
