"""The commands that a page offers, quoted so that they can be pasted into a shell."""

import shlex
from dataclasses import dataclass

from tracestore.log.log import Head
from tracestore.replay.text.escaping import safe

_DEFAULT_STORE = "traces.db"
_LONGEST_POINTER = 400


@dataclass(frozen=True)
class Commands:
    """For one agent of one store, as the log stood at `head`."""

    store: str
    agent: str
    head: Head

    def audit(self) -> str:
        return self._line("audit", agent=self.agent, known_at=str(self.head.seq))

    def verify(self) -> str:
        return self._line("verify", head=str(self.head))

    def extract(self) -> str:
        return self._line("fixture extract", agent=self.agent, out="fixtures")

    def timeline(self, id: str) -> str:
        return self._line("timeline", self.agent, around=id)

    def show(self, id: str) -> str:
        return self._line("show --json", self.agent, id)

    def report(self, id: str) -> str:
        return self._line("report", self.agent, around=id, out="incident.html")

    def why(self, pointer: str) -> str | None:
        """None for a pointer that no command line can hold."""
        whole = pointer.encode(errors="replace").decode() == pointer and "\0" not in pointer
        fits = whole and len(pointer) <= _LONGEST_POINTER
        return self._line("why", self.agent, pointer) if fits else None

    def _line(self, command: str, *arguments: str, **options: str) -> str:
        store = [] if self.store == _DEFAULT_STORE else ["--db", self.store]
        flags = [w for name, value in options.items() for w in (_flag(name), value)]
        dashed = any(argument.startswith("-") for argument in arguments)
        rest = [*flags, "--", *arguments] if dashed else [*arguments, *flags]
        return " ".join(map(_quoted, ["tracestore", *store, *command.split(), *rest]))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _quoted(word: str) -> str:
    """A page spells a control character out, so a command needs the shell's own spelling of it."""
    if safe(word) == word:
        return shlex.quote(word)
    spelt = (
        character
        if safe(character) == character and character not in "\\'!"
        else "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))
        for character in word
    )
    return f"$'{''.join(spelt)}'"
