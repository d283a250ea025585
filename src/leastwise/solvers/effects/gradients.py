"""Conjugate gradients for several right-hand sides at once, each with a recurrence of its own."""

from collections.abc import Callable

import numpy as np

from leastwise.numerics.arrays import Array

Product = Callable[[Array], Array]


def dots(left: Array, right: Array) -> Array:
    """The product of each column with its counterpart."""
    return np.asarray(np.einsum("ij,ij->j", left, right))


def conjugate_gradients(
    product: Product, inverse: Array, target: Array, goal: Array, most_steps: int, patient: bool
) -> tuple[Array, Array]:
    """x with product(x) near `target`, and the residual r. `inverse` is that of the diagonal.

    A column stops once sum(inverse * r^2) is within its `goal`. To go on would be to chase
    rounding, which a singular matrix cannot match. Unless `patient`, slow progress stops them all.
    """
    x, residual = np.zeros_like(target), target.copy()
    direction = residual * inverse[:, None]
    size = dots(residual, direction)
    for step in range(most_steps):
        if not (active := size > goal).any():
            break
        image = product(direction)
        curvature = dots(direction, image)
        if not (active := active & (curvature > 0)).any():
            break
        length = np.divide(size, curvature, out=np.zeros_like(size), where=active)
        x += direction * length
        residual -= image * length
        scaled = residual * inverse[:, None]
        last, size = size, dots(residual, scaled)
        ratio = np.divide(size, last, out=np.zeros_like(size), where=active)
        if not patient and step >= 2 and np.median(ratio[active]) > 0.3:
            break
        direction = scaled + direction * ratio
    return x, residual
