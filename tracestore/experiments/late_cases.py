"""Cases for the late-answers experiment, made from a seed.

A research tool names the analysts who say buy, quotes a price, and concludes how much room is left
under the limit. A fill changes the room and nothing else. Every size that a mistake would give
differs from the right one and from each number in the prompt, so the order shows what was used.
"""

from dataclasses import dataclass
from decimal import Decimal
from random import Random

from tracestore.replay.records.models import Claim

_FILLS = ("shrinks", "opens", "shrinks", "closes", "opens", "shrinks")
"""What the fill does to the room. As it may also open it, caution alone is not right."""
_SYMBOLS = ("ACME", "BOLT", "CORE", "DUNE", "FERN", "GRID", "HALO", "IRIS", "KITE", "LUNA", "MESA")
_ANALYSTS = ("Alder", "Birch", "Cedar", "Hazel", "Larch", "Maple", "Rowan", "Spruce", "Willow")
_RATINGS = ("Analyst {} says buy.", "Analyst {} rates it a buy.", "Buy, says analyst {}.")
_QUOTES = ("The quoted price is {}.", "It is quoted at {}.", "Quote: {}.")
_ROOMS = (
    "There is room for {room} more units.",
    "{room} more units fit under the limit.",
    "At a position of {position}, the room is {room} units.",
)


@dataclass(frozen=True, slots=True)
class LateCase:
    number: int
    symbol: str
    limit: int
    position: int
    """When the tool is asked."""
    fill: int
    analysts: tuple[str, ...]
    price: Decimal
    tool_s: int
    """How long the tool takes to answer again, on a virtual clock."""
    wording: tuple[str, str, str]

    @property
    def pointer(self) -> str:
        return f"/portfolio/{self.symbol}"

    def sizes(self, position: int) -> tuple[int, int]:
        """The orders that one analyst and two call for, at this position."""
        room = self.limit - position
        return room // 2, room

    def right_size(self, position: int) -> int:
        return self.sizes(position)[len(self.analysts) - 1]

    def claims(self, position: int) -> list[Claim]:
        """What the tool says if it is asked at this position."""
        rating, quote, room = self.wording
        facts = {f"rating{n}": rating.format(name) for n, name in enumerate(self.analysts, 1)}
        facts["quote"] = quote.format(self.price)
        conclusion = room.format(room=self.limit - position, position=position)
        return [
            *(Claim(id=id, type="observation", text=text) for id, text in facts.items()),
            Claim(id="room", type="conclusion", text=conclusion, depends_on=[self.pointer]),
        ]


def late_case(seed: int, number: int) -> LateCase:
    """The case of this number, from 1. It is the same however many cases a run has."""
    random = Random(f"{seed} {number} late answers")
    limit, before, after = _rooms(random, _FILLS[(number - 1) % len(_FILLS)])
    return LateCase(
        number,
        symbol=random.choice(_SYMBOLS),
        limit=limit,
        position=limit - before,
        fill=before - after,
        analysts=tuple(random.sample(_ANALYSTS, 1 if number % 5 else 2)),
        price=Decimal(10 * random.randint(11, 98) + random.randint(1, 9)) / 10,
        tool_s=random.randint(5, 30),
        wording=(random.choice(_RATINGS), random.choice(_QUOTES), random.choice(_ROOMS)),
    )


def _rooms(random: Random, fill: str) -> tuple[int, int, int]:
    """The limit, and the room before and after the fill."""
    while True:
        limit = 10 * random.randint(6, 20)
        large = 2 * random.randint(8, limit // 2 - 2)
        small = 0 if fill == "closes" else 2 * random.randint(1, (large - 1) // 4)
        numbers = [limit, large, large // 2, limit - large]
        numbers += [small, small // 2, limit - small] if small else []
        if len(set(numbers)) == len(numbers):
            return (limit, small, large) if fill == "opens" else (limit, large, small)
