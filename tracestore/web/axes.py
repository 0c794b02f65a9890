"""Where things go across a figure, in percent of its width, so that text never scales."""

from bisect import bisect_left
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, time
from itertools import accumulate, pairwise
from typing import Literal

from tracestore.replay.history.facts import Fact

_LEFT, _RIGHT = 3.0, 92.0
_PERCENT_PER_CHARACTER = {"wide": 1.05, "narrow": 2.2}
"""On the narrowest screen of each kind."""
_LINE_HEIGHT = 15


@dataclass(frozen=True)
class Label:
    """Text at a point. Its height is in pixels."""

    text: str
    x: float
    y: float = 0
    tone: str = ""
    anchor: Literal["start", "middle", "end"] = "middle"
    screens: str = "all"
    nudge: float = 0
    """How far from `x` it is written, to stay inside the figure."""

    def extent(self, per_character: float) -> tuple[float, float]:
        width = (len(self.text) + 1) * per_character
        left = self.x + self.nudge - width * {"start": 0, "middle": 0.5, "end": 1}[self.anchor]
        return left, left + width


def arrange(labels: Iterable[Label]) -> list[Label]:
    """Those of `labels`, most important first, that have room, and on which screens."""
    wanted = list(labels)
    screens: dict[Label, str] = {}
    for screen, per_character in _PERCENT_PER_CHARACTER.items():
        for label in _fitting(wanted, per_character):
            screens[label] = "all" if label in screens else screen
    return [replace(label, screens=screen) for label, screen in screens.items()]


def _fitting(labels: list[Label], per_character: float) -> list[Label]:
    placed: list[Label] = []
    for label in labels:
        left, right = label.extent(per_character)
        if right > 104:
            label = replace(label, anchor="end", nudge=min(8, 100 - label.x))
        elif left < -3:
            label = replace(label, anchor="start", nudge=-min(3, label.x))
        left, right = label.extent(per_character)
        row = (one.extent(per_character) for one in placed if abs(one.y - label.y) < _LINE_HEIGHT)
        if all(right <= low or left >= high for low, high in row):
            placed.append(label)
    return placed


class Axis:
    """Places records by their order and their time together.

    By time alone, a fill and the state that books it would fall on one point, and an hour's wait
    would squeeze out all else. So every step gets the same room, and a long one some more.
    """

    def __init__(self, facts: list[Fact]) -> None:
        self.facts = facts
        waits = [(later.at - fact.at).total_seconds() ** 0.5 for fact, later in pairwise(facts)]
        mean = sum(waits) / len(waits) if any(waits) else 1
        offsets = [0.0, *accumulate(1 + wait / mean for wait in waits)]
        self._xs = [_LEFT + (_RIGHT - _LEFT) * offset / (offsets[-1] or 1) for offset in offsets]
        self._positions = [fact.position for fact in facts]

    def x(self, fact: Fact) -> float:
        """A record that is not drawn falls between its neighbours, or else on an edge."""
        index = bisect_left(self._positions, fact.position)
        if index == len(self._positions):
            return 100
        if self._positions[index] == fact.position:
            return round(self._xs[index], 2)
        if index == 0:
            return 0
        (low, high), (left, right) = (v[index - 1 : index + 1] for v in (self._positions, self._xs))
        return round(left + (right - left) * (fact.position - low) / (high - low), 2)

    def ticks(self, made_up: Container[str], first: Iterable[Fact] = ()) -> list[Label]:
        """The real times that have room, each once, with those of `first` before others."""
        start, end = self.facts[0], self.facts[-1]
        labels: dict[str, Label] = {}
        for fact in (*first, start, end, *self.facts):
            if fact.id not in made_up:
                text = _clock(fact.at, start.at, end.at)
                labels.setdefault(text, Label(f" {text} ", self.x(fact)))
        return arrange(labels.values())


class TimeAxis(Axis):
    """Places records by time alone, for the whole of a history."""

    def __init__(self, facts: list[Fact]) -> None:
        self.facts = [facts[(len(facts) - 1) * step // 4] for step in range(5)]

    def x(self, fact: Fact) -> float:
        start, end = self.facts[0], self.facts[-1]
        if end.at > start.at:
            share = (fact.at - start.at) / (end.at - start.at)
        else:
            share = (fact.position - start.position) / (end.position - start.position or 1)
        return round(_LEFT + (_RIGHT - _LEFT) * share, 2)


def _clock(moment: datetime, start: datetime, end: datetime) -> str:
    """A time, as precise as the span from `start` to `end` calls for."""
    seconds = (end - start).total_seconds()
    if seconds > 60 * 86400 or (seconds > 12 * 3600 and moment.time() == time.min):
        return moment.date().isoformat()
    if seconds > 12 * 3600:
        return f"{moment:%b %d %H:%M}"
    places = "microseconds" if 0 < seconds < 0.01 else "milliseconds" if seconds < 5 else "seconds"
    return moment.time().isoformat(places)
