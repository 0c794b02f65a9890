"""Erasing one stretch of the log. Stretches are independent, so other processes can do them."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tracestore.erasing.choice import Choice
from tracestore.erasing.facts import FactEraser
from tracestore.erasing.overruling import Overruled
from tracestore.erasing.payloads import NOTHING, Data, Markers, without_payloads
from tracestore.log import chain
from tracestore.log.chain import SALT_BYTES, Sealed
from tracestore.log.errors import damaged_record
from tracestore.log.rows import NO_AGENT, Entry, columns_of
from tracestore.reading.agent_history import record_in
from tracestore.replay.records.models import FORMAT
from tracestore.replay.values.codec import encode, loads

MOST_NAMED = 10
_IS_DIGEST = re.compile(r"[0-9a-f]{20}(?![0-9a-f-])").match
"""The id of a record from a transcript."""


class Leftover(NamedTuple):
    """A record of the new store that still holds a text."""

    seq: int
    fields: list[str]


@dataclass
class Tally:
    counts: defaultdict[str, int] = field(default_factory=partial(defaultdict, int))
    agents: set[str] = field(default_factory=set)
    with_facts: set[str] = field(default_factory=set)
    """The agents that lost something that the rules read."""
    stuck: list[Leftover] = field(default_factory=list)
    """The first few records from which a text could not be erased."""

    def note_stuck(self, seq: int, fields: list[str]) -> None:
        self.counts["stuck"] += 1
        if len(self.stuck) < MOST_NAMED:
            self.stuck.append(Leftover(seq, fields))

    def add(self, other: "Tally") -> None:
        for name, count in other.counts.items():
            self.counts[name] += count
        self.agents |= other.agents
        self.with_facts |= other.with_facts
        self.stuck = (self.stuck + other.stuck)[:MOST_NAMED]


class Stretch(NamedTuple):
    rows: list[Sealed]
    listed: list[tuple[int, bytes]]
    """The position of each record that was erased, and the digest of what remains."""
    tally: Tally


class Eraser:
    """One erasure's choice and its markers. It pickles."""

    def __init__(self, choice: Choice) -> None:
        self.choice, self._markers = choice, Markers()

    def stretch(self, previous: bytes, rows: list[Sealed], overruled: Overruled) -> Stretch:
        """Raises StoreDamaged unless `rows` follow the hash `previous`, so no edit is hidden."""
        done, walk = Stretch([], [], Tally()), chain.Walk(rows[0][0] - 1, previous)
        noise = os.urandom(SALT_BYTES * len(rows))
        for place, row in enumerate(rows):
            seq, _, _, _, _, _, body, recorded_at, salt, hash = row
            try:
                if walk.step(seq, recorded_at, salt, body, hash) or columns_of(body) != row[1:6]:
                    raise ValueError
            except ValueError:
                raise damaged_record(seq) from None
            if (remains := self.remains(Entry._make(row[:7]), overruled, done.tally)) is not body:
                own = noise[place * SALT_BYTES : (place + 1) * SALT_BYTES]
                done.listed.append((seq, chain.digest(own, remains)))
                row = (*row[:6], remains, recorded_at, own + walk.digest, hash)
            done.rows.append(row)
        return done

    def remains(self, entry: Entry, overruled: Overruled, tally: Tally) -> bytes:
        """The body for the new store, which is `entry.body` itself if nothing goes."""
        seq, agent, id, _, ts, _, body = entry
        texts, counts = self.choice.texts, tally.counts
        if agent == NO_AGENT:  # Of an earlier erasure, only the reason is anyone's text.
            if texts is not None and texts.held_by(loads(body).get("reason")):
                tally.note_stuck(seq, ["reason"])
            return body
        has_text = texts is not None and texts.within(body)
        chosen = (has_text or texts is None) and self.choice.covers(agent, id, ts)
        spared = overruled.spared.get(seq, NOTHING)
        counts["chosen"] += chosen
        if spared is not NOTHING:
            counts["in_incidents" if spared.whole else "needed"] += 1
        if (chosen and not spared.whole) or seq in overruled.added:
            body = self._erased(entry, overruled, chosen and has_text, tally)
            counts["repeats"] += not chosen
        if has_text and texts is not None and texts.within(body):
            if chosen and spared is NOTHING:
                held = [name for name, value in loads(body).items() if texts.held_by(value)]
                tally.note_stuck(seq, held)
            else:
                counts["unchosen"] += 1
        return body

    def _erased(self, entry: Entry, overruled: Overruled, has_text: bool, tally: Tally) -> bytes:
        record: Data = loads(entry.body)
        if record.get("format", 1) > FORMAT:
            record_in(entry)  # It says to upgrade: a newer record may have other payloads.
        spared = overruled.spared.get(entry.seq, NOTHING)
        data, level = without_payloads(record, self._markers, spared), record.get("erased")
        if has_text and spared is NOTHING and (texts := self.choice.texts) and texts.held_by(data):
            facts = FactEraser(texts, self._markers, renaming=self.choice.takes_whole_agents)
            if (less := facts.without_texts(data)) != data:
                data, level = less, "facts"
                tally.with_facts.add(entry.agent)
                tally.counts["facts"] += 1
        if data == record:
            return entry.body
        data = {"erased": None, **data, "format": 2}
        data["erased"] = level or "payloads"
        body = encode(data)
        tally.agents.add(entry.agent)
        tally.counts["erased"] += 1
        tally.counts["bytes"] += len(entry.body) - len(body)
        if "at_inferred" in record and self.choice.before is not None:
            tally.counts["inferred"] += 1
        if _IS_DIGEST(entry.id):
            tally.counts["digest_ids"] += 1
        return body
