"""The interval of a paired difference covers the truth as often as it says."""

from math import comb

import pytest

from tracestore.replay.planning.numbers import paired_difference


@pytest.mark.parametrize("cases", [12, 48])
@pytest.mark.parametrize(("up", "down"), [(0.02, 0), (0.1, 0.1), (0.5, 0.1), (0.9, 0.02)])
def test_coverage_over_every_possible_sample(cases, up, down):
    covered = 0
    for ups in range(cases + 1):
        for downs in range(cases - ups + 1):
            ties = cases - ups - downs
            low, high = paired_difference([1] * ups + [-1] * downs + [0] * ties)
            ways = comb(cases, ups) * comb(cases - ups, downs)
            if low <= up - down <= high:
                covered += ways * up**ups * down**downs * (1 - up - down) ** ties
    assert covered > 0.93


def test_it_is_no_wider_than_it_needs_to_be():
    assert paired_difference([1] * 30 + [-1] * 10 + [0] * 58) == pytest.approx(
        (0.079, 0.321), abs=1e-3
    )
