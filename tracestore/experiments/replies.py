"""What is sent to a model and what comes back, and the cache that keeps it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from decimal import Decimal
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias

from tracestore.cache.folder import cache_root
from tracestore.log.files import whole_file
from tracestore.replay.errors import TracestoreError

Message: TypeAlias = dict[str, str]

_MOST_CHARACTERS = 100_000
"""How much of the end of a reply is searched for its JSON."""
_OBJECT_START = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(parse_float=Decimal)


class Prompt(NamedTuple):
    messages: list[Message]
    schema: dict[str, Any]
    """The JSON Schema of a readable reply."""


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    seconds: float
    """How long the endpoint took over the attempt that succeeded."""
    cut_off: bool
    refused: list[str]
    """The settings that the endpoint refused, and that the request went without."""


def object_schema(**members: Any) -> dict[str, Any]:
    """An object with just these members, in the form that strict structured output takes."""
    closed = {"required": list(members), "additionalProperties": False}
    return {"type": "object", "properties": members, **closed}


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """The JSON objects that stand in a reply, among any prose or fences, after its thinking."""
    text, position = text.rpartition("</think>")[2][-_MOST_CHARACTERS:], 0
    while start := _OBJECT_START.search(text, position):
        try:
            found, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, ArithmeticError, RecursionError):
            position = start.end()
        else:
            yield found


def key_of(*request: Any) -> str:
    return sha256(json.dumps(request).encode()).hexdigest()


class ReplyCache:
    """One file for each reply, named by a digest of the request. No request is stored."""

    def __init__(self) -> None:
        self._folder = cache_root() / "replies"

    def get(self, key: str) -> Completion | None:
        """A file that is damaged counts as absent, and is replaced by the next reply."""
        with suppress(OSError, ValueError, TypeError):
            return Completion(**json.loads((self._folder / f"{key}.json").read_bytes()))
        return None

    def prepare(self) -> None:
        """Make the folder. Call this before paying for a reply that could not be kept."""
        try:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise TracestoreError(
                f"Cannot keep replies in {self._folder}: {error.strerror}. Set TRACESTORE_CACHE "
                "to a folder that you can write to."
            ) from None

    def put(self, key: str, completion: Completion) -> None:
        with whole_file(self._folder / f"{key}.json") as file:
            file.write(json.dumps(asdict(completion)).encode())
