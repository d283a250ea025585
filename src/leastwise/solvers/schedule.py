"""Learning rates that are safe for the data at hand."""

import math
from dataclasses import dataclass, replace

_PATIENCE = 10  # epochs


@dataclass(frozen=True)
class Landscape:
    """What bounds the loss's curvature in standardised units."""

    steepest: float  # the largest eigenvalue of the Hessian
    flattest: float  # the smallest that is not zero
    typical_row: float  # the mean of one row's curvature: the Hessian's trace
    steepest_row: float
    distance: float  # roughly how far the minimum is from zero
    spread: float  # the same, were the target centred


@dataclass(frozen=True)
class Schedule:
    """Step t has the rate `rate / (1 + decay * max(t - hold, 0))`."""

    rate: float
    decay: float = 0.0
    hold: float = 0.0
    momentum: float = 0.9
    guard: float = 1e-8
    patience: int | None = None  # iterations without progress, after which the rate halves

    def halved(self) -> "Schedule":
        return replace(self, rate=self.rate / 2)


def safe_schedule(solver: str, land: Landscape, batch: int | None) -> Schedule:
    if solver == "adam":  # its steps have the size of the rate, in the target's units
        guard = 1e-8 * land.distance
        if batch is None:
            return Schedule(0.1 * land.distance, guard=guard, patience=50)
        return Schedule(
            0.05 * land.distance * min(1.0, math.sqrt(batch) / 8), guard=guard, patience=_PATIENCE
        )
    if batch is None:
        # This momentum damps the flattest direction critically.
        momentum = (1 - math.sqrt(land.flattest / land.steepest)) ** 2
        return Schedule(1 / land.steepest, momentum=min(max(momentum, 0.1), 0.999))
    # No single row may overshoot. The decay, towards 2 / (flattest t), averages the noise away.
    rate = 1 / (land.steepest + max(2 * land.typical_row, land.steepest_row / 2) / batch)
    decay = rate * land.flattest / 2
    # The first steps, far from the minimum, are noisy; the rate holds until that has died away.
    hold = (1 + math.log(land.distance / land.spread)) / decay
    return Schedule(rate * (0.1 if solver == "momentum" else 1.0), decay, hold, patience=_PATIENCE)


def stable_limit(solver: str, land: Landscape, momentum: float) -> float:
    """The rate above which full-batch descent on a quadratic must diverge."""
    if solver == "adam":
        return math.inf
    return 2 * (1 + momentum * (solver == "momentum")) / land.steepest
