"""The faults that are planted in simulated desks, and that must be found."""

from tests.simulator.faults import evidence, fills, limits

FAULTS = (*limits.FAULTS, *fills.FAULTS, *evidence.FAULTS)
