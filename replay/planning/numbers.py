"""Exact fractions as people read them, and the 95% intervals around what is only sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from math import lcm, sqrt
from statistics import NormalDist

from tracestore.replay.values.amounts import EXACT

MICROS = 10**6
FEWEST_FOR_A_MEAN = 10

_ROUNDED = Context(prec=34)
_Z = NormalDist().inv_cdf(0.975)


def decimal(number: Fraction) -> Decimal:
    """`number` exactly if its decimal digits come to an end, and to 34 digits if they do not."""
    return quotient(number.numerator, number.denominator)


def quotient(numerator: int, denominator: int) -> Decimal:
    """`decimal`, of a fraction that need not be reduced."""
    places = denominator.bit_length()
    digits, rest = divmod(numerator * 10**places, denominator)
    if rest:
        return _ROUNDED.divide(numerator, denominator)
    return Decimal(f"{Decimal(digits).scaleb(-places, EXACT).normalize(EXACT):f}")


def common(numbers: Sequence[Fraction]) -> tuple[list[int], int]:
    """The numerators of `numbers` over their least common denominator, and that."""
    whole = lcm(*{number.denominator for number in numbers})
    return [number.numerator * (whole // number.denominator) for number in numbers], whole


def figure(number: Fraction | Decimal | float, places: int = 2) -> str:
    """For reading: at least `places` decimals, and up to four or three significant digits."""
    exact = decimal(number) if isinstance(number, Fraction) else Decimal(number)
    whole, _, part = f"{exact:.{max(4, 2 - exact.adjusted())}f}".partition(".")
    return f"{whole}.{part.rstrip('0').ljust(places, '0')}".removesuffix(".")


def micros(seconds: Fraction) -> int:
    """Whole microseconds, which is as fine as a record's time."""
    return seconds.numerator * MICROS // seconds.denominator


def seconds(microseconds: int) -> str:
    """As in "2.5 s"."""
    return f"{decimal(Fraction(microseconds, MICROS)):f} s"


@dataclass(frozen=True, slots=True)
class EstimatedRate:
    """A share of some trials, with its 95% Wilson interval."""

    p: float
    low: float
    high: float


def rate(hits: float, trials: int) -> EstimatedRate:
    share, widen = hits / trials, _Z * _Z / trials
    centre = (share + widen / 2) / (1 + widen)
    half = _Z * sqrt((share * (1 - share) + widen / 4) / trials) / (1 + widen)
    return EstimatedRate(
        share, centre - half if hits else 0.0, centre + half if hits < trials else 1.0
    )


def paired_difference(differences: Sequence[float]) -> tuple[float, float]:
    """The 95% interval for the mean of differences between paired shares, each from -1 to 1.

    This is Bonett and Price's interval: it adds one difference of each sign, so that a few pairs
    which all agree do not pass for certainty.
    """
    count = len(differences) + 2
    mean = sum(differences) / count
    squares = (sum(one * one for one in differences) + 2) / count
    half = _Z * sqrt((squares - mean * mean) / count)
    return max(mean - half, -1.0), min(mean + half, 1.0)


class Mean:
    """A running mean. The sums are exact, so large values lose no variance to rounding."""

    def __init__(self) -> None:
        self.count, self._sum, self._squares = 0, Fraction(0), Fraction(0)

    def add(self, value: Fraction, times: int = 1) -> None:
        self.count += times
        self._sum += value * times
        self._squares += value * value * times

    def value(self) -> float | None:
        return float(self._sum / self.count) if self.count else None

    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval, or None for too few values."""
        if self.count < FEWEST_FOR_A_MEAN:
            return None
        free, mean = self.count - 1, self._sum / self.count
        # The first terms of the t quantile's series: within 0.003 from nine degrees of freedom.
        t = _Z + (_Z**3 + _Z) / (4 * free) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * free**2)
        half = t * sqrt((self._squares - mean * self._sum) / free / self.count)
        return float(mean) - half, float(mean) + half
