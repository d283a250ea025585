"""The update rules of gradient descent, as pure functions of numbers or of arrays.

Each takes the gradient g, its own two memories m and v, the step's number t from 1, the rate, a
momentum b and a small guard, and returns the amount to subtract from w and its new memories.
"""

from collections.abc import Callable
from typing import Any

Update = tuple[Any, Any, Any]
Rule = Callable[[Any, Any, Any, int, float, float, float], Update]


def plain(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """w <- w - rate g"""
    return rate * g, m, v


def momentum(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """m <- b m + g;  w <- w - rate m  (Polyak's heavy ball)"""
    m = b * m + g
    return rate * m, m, v


def adam(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """m <- b m + (1 - b) g;  v <- 0.999 v + 0.001 g^2;
    w <- w - rate m / (1 - b^t) / (sqrt(v / (1 - 0.999^t)) + guard)  (Kingma and Ba)
    """
    m = b * m + (1 - b) * g
    v = 0.999 * v + 0.001 * g * g
    return rate / (1 - b ** float(t)) * m / ((v / (1 - 0.999 ** float(t))) ** 0.5 + guard), m, v


RULES: dict[str, Rule] = {"gd": plain, "momentum": momentum, "adam": adam, "sgd": plain}
