"""Learning rates that are safe for the data at hand."""

import math
from dataclasses import dataclass, replace

_PATIENCE = 10  # epochs


@dataclass(frozen=True)
class Curvature:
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
        """The same at half the rate."""
        return replace(self, rate=self.rate / 2)


def safe_schedule(solver: str, curvature: Curvature, batch: int | None) -> Schedule:
    """The fastest schedule that cannot diverge, for batches of this size or for all the rows."""
    if solver == "adam":  # its steps have the size of the rate, in the target's units
        guard = 1e-8 * curvature.distance
        if batch is None:
            return Schedule(0.1 * curvature.distance, guard=guard, patience=50)
        return Schedule(
            0.05 * curvature.distance * min(1.0, math.sqrt(batch) / 8),
            guard=guard,
            patience=_PATIENCE,
        )
    if batch is None:
        # This momentum damps the flattest direction critically.
        momentum = (1 - math.sqrt(curvature.flattest / curvature.steepest)) ** 2
        return Schedule(1 / curvature.steepest, momentum=min(max(momentum, 0.1), 0.999))
    # No single row may overshoot. The decay, towards 2 / (flattest t), averages the noise away.
    rate = 1 / (
        curvature.steepest + max(2 * curvature.typical_row, curvature.steepest_row / 2) / batch
    )
    decay = rate * curvature.flattest / 2
    # The first steps, far from the minimum, are noisy; the rate holds until that has died away.
    hold = (1 + math.log(curvature.distance / curvature.spread)) / decay
    return Schedule(rate * (0.1 if solver == "momentum" else 1.0), decay, hold, patience=_PATIENCE)


def stable_limit(solver: str, curvature: Curvature, momentum: float) -> float:
    """The rate above which full-batch descent on a quadratic must diverge."""
    if solver == "adam":
        return math.inf
    return (2 * (1 + momentum) if solver == "momentum" else 2) / curvature.steepest
