"""What a transcript held that gave no record, so that no import comes to nothing in silence."""

import re
from collections import Counter
from collections.abc import Iterable

from tracestore.importers.documents import Bad, Document
from tracestore.importers.transcripts.messages import (
    ASIDE,
    ASSISTANT,
    ROLES,
    SYSTEM,
    Data,
    Message,
    as_object,
    blocks_of,
    objects,
    type_of,
)
from tracestore.replay.text.wording import listed, shown
from tracestore.replay.values.codec import Json

_SPEAKS_OF_CALL = re.compile(
    r"(?i)(tool|function)[-_.]?(call|use|invocation|request)s?$|^tool-(?!result)"
).search
_MOST_NAMED = 20


class Unread:
    """Keeps the first place of each kind of thing, and counts them in `passed_over`."""

    def __init__(self, passed_over: Counter[str]) -> None:
        self.place = Document(0, 0, None)
        """The document that is being read."""
        self._passed_over = passed_over
        self._things: dict[str, Document] = {}
        self._lost_calls: dict[str, Document] = {}

    def __bool__(self) -> bool:
        return bool(self._things or self._lost_calls)

    def note(self, what: str) -> None:
        self._keep(self._things, what)

    def note_calls(self, blocks: list[Json], fields: Iterable[str] = ()) -> None:
        """Count the blocks and the fields of a message that seem to hold a call."""
        places = [f"the field {shown(name)}" for name in fields if _SPEAKS_OF_CALL(name)]
        for block in objects(blocks):
            names = [type_of(block)] if "type" in block else list(block)
            places += [f"blocks of type {shown(name)}" for name in names if _SPEAKS_OF_CALL(name)]
        for place in places:
            self._keep(self._lost_calls, place)
            named = place if place in self._lost_calls else "other places"
            self._passed_over[f"tool calls that could not be read, in {named}"] += 1

    def note_rest(self, message: Message, item: Data) -> None:
        """Note what `item` holds that did not go into `message`."""
        if not message.calls and message.role not in (ASIDE, SYSTEM, "user", "tool"):
            fields = {**as_object(item.get("additional_kwargs")), **item}
            blocks = [] if message.role == ASSISTANT else blocks_of(message.content)
            if "content" not in item and not message.has_substance:
                blocks = blocks_of(item.get("parts"))
            self.note_calls(blocks, [name for name, value in fields.items() if value])
        if message.role not in ROLES:
            self._passed_over["messages of unknown role (kept in `meta`)"] += 1
            self.note(f"messages with the role {shown(message.role)}")
        elif message.role == ASIDE and "type" in item:
            self.note(f"items of type {shown(type_of(item))}")
            self.note_calls([{"type": item["type"]}])
        elif not message.has_substance:
            self.note(f"messages with only {listed(map(shown, item))}")

    def refusal(self, given: Counter[str], description: str) -> Bad | None:
        """Why the file's meaning was missed, if it was. `given` counts its records by kind."""
        if self._lost_calls and not given["request"]:
            seen = self._lost_calls
            reason = (
                f"every tool call would be lost, as the calls are in {listed(seen)}, which is no "
                f"part of {description}. Rewrite them as that provider's API spells them."
            )
        elif self._things and not given:
            seen = self._things
            reason = (
                f"nothing in this file gives a record. It holds {listed(seen)}. A transcript "
                f"needs replies with the role `assistant`, spelt as in {description}."
            )
        else:
            return None
        line, item, value = next(iter(seen.values()))
        return Bad(line, item, reason, value)

    def _keep(self, seen: dict[str, Document], what: str) -> None:
        if len(seen) < _MOST_NAMED:
            seen.setdefault(what, self.place)
