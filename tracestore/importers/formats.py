"""The formats that `ingest` reads, and what each must provide."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple, Self, TypeAlias

from tracestore.importers.documents import Bad, Document
from tracestore.importers.sources import Source
from tracestore.replay.errors import PYTHON, Edge, InvalidRecord, Option, TracestoreError, worded
from tracestore.replay.records.models import Record
from tracestore.replay.text.wording import listed
from tracestore.replay.values.codec import TOO_DEEP, Json

FORMATS = {
    "native": "tracestore.importers.native:Native",
    "otlp": "tracestore.importers.otlp:Otlp",
    "openai": "tracestore.importers.transcripts.openai:OpenAI",
    "anthropic": "tracestore.importers.transcripts.anthropic:Anthropic",
    "gemini": "tracestore.importers.transcripts.gemini:Gemini",
    "bedrock": "tracestore.importers.transcripts.bedrock:Bedrock",
}
"""Each format's class, which is imported only when it is needed."""
TRANSCRIPTS = ("openai", "anthropic", "gemini", "bedrock")
AUTO = "auto"
"""Stands for whichever format each file is found to be in."""


@dataclass(frozen=True, slots=True)
class Options:
    """How the user asked for the input to be read."""

    format: str = "native"
    agent: str | None = None
    """Replaces the agent of every record, after the format has made it."""
    timezone: tzinfo | None = None
    keep_unknown: bool = False
    messages: str | None = None
    edge: Edge = PYTHON
    """How the reasons for bad records speak of options."""


class OtherFormat(TracestoreError):
    """The file is not in the chosen format. The message goes on from the file's name."""

    @classmethod
    def named(cls, name: str, chosen: "type[Format]") -> Self:
        holds = format_named(name).description
        return cls(f"holds {holds}, not {chosen.description}. Pass ", Option("format", name), ".")


class Found(NamedTuple):
    """A record, with the place of the document that it came from.

    A dict must hold exact JSON, as `codec.loads` gives it; its times may be `datetime`s.
    """

    line: int
    item: int
    record: dict[str, Json] | Record


class NoCall(NamedTuple):
    """The id of something that looks like a call and is none. A log that has it is wrong."""

    agent: str
    id: str


class Loose(NamedTuple):
    """Content that belongs to a record which may come anywhere in the import."""

    key: str
    nanos: int
    data: bytes
    repeat: int
    """Counts equal contents within one document, so that one sent again can be told from them."""


Converted: TypeAlias = Found | Bad | NoCall | Loose


class Format(ABC):
    """Turns the documents of one file, or of one piece of it, into records."""

    description: ClassVar[str]
    """What a file in this format holds, as in "OpenTelemetry spans"."""
    converted: ClassVar[bool] = True
    """Ids are ours, so a known id is already present even where its content differs."""
    independent: ClassVar[bool] = False
    """Each document converts by itself, so pieces of a file may go to other processes."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.passed_over: Counter[str] = Counter()
        """What gave no record, by a phrase in the plural such as "spans of no known kind"."""
        self.understood = False
        """Whether something was read for what it is, even if it gave no record."""

    @classmethod
    @abstractmethod
    def recognises(cls, value: Json) -> bool:
        """Whether a document looks like this format's and no other's. Takes any JSON."""

    @staticmethod
    def is_binary(start: bytes) -> bool:
        """Whether a file that starts with these bytes is in this format's binary form."""
        return False

    def binary_documents(self, source: Source) -> Iterable[Document | Bad]:
        """The documents of a file that `is_binary`. Line 0 stands for no line."""
        return ()

    @abstractmethod
    def records(self, document: Document) -> Iterable[Converted]:
        """The records, and a `Bad` for each part that cannot be read.

        To refuse all that is left of the document, raise InvalidRecord. Reasons are sentences.
        """

    def held_back(self) -> Iterable[Converted]:
        """What only the end of the file settles."""
        return ()

    def read(self, documents: Iterable[Document | Bad]) -> Iterator[Converted]:
        for document in documents:
            if isinstance(document, Bad):
                yield document
                continue
            try:
                yield from self.records(document)
            except InvalidRecord as error:
                reason = worded(error, self.options.edge)
                yield Bad(document.line, document.item, reason, document.value)
            except RecursionError:
                yield Bad(document.line, document.item, f"the document {TOO_DEEP}.", document.value)
        yield from self.held_back()


def format_named(name: str) -> type[Format]:
    if name not in FORMATS:
        names = listed([*FORMATS, AUTO], None)
        raise TracestoreError(f"{name!r} is no format. The formats are {names}.")
    found: type[Format] = resolve_name(FORMATS[name])
    return found
