"""Independent answers to test against, and small helpers."""

import base64
import math
import re
import sys
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
HOUSES = ROOT / "examples" / "houses.csv"
COMMAND = [sys.executable, "-m", "leastwise"]


def _integers(column):
    ratios = [Fraction(value) for value in column]
    scale = math.lcm(*{ratio.denominator for ratio in ratios})
    return np.array([r.numerator * (scale // r.denominator) for r in ratios], dtype=object), scale


def exact_ols(columns, y, weights=None, intercept=True):
    """Coefficients and standard errors in rational arithmetic, rounded at the very end."""
    listed = [c.tolist() if isinstance(c, np.ndarray) else c for c in (*columns, y)]
    z = [_integers(column) for column in [[1] * len(y)] * intercept + listed]
    w, w_scale = _integers([1] * len(y) if weights is None else weights.tolist())
    gram = [[Fraction(int((a * w) @ b), s * t * w_scale) for b, t in z] for a, s in z]
    k = len(z) - 1
    rows = [gram[i] + [Fraction(i == j) for j in range(k)] for i in range(k)]
    for i in range(k):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for other in set(range(k)) - {i}:
            rows[other] = [
                a - rows[other][i] * b for a, b in zip(rows[other], rows[i], strict=True)
            ]
    coef = [row[k] for row in rows]
    variance = (gram[k][k] - sum(c * gram[k][i] for i, c in enumerate(coef))) / (len(y) - k)
    stderr = [math.sqrt(variance * rows[i][k + 1 + i]) for i in range(k)]
    return np.array([float(c) for c in coef]), np.array(stderr)


def conditioned(rng, rows, width, condition, noise=1e-3):
    """A problem whose X has about this condition number."""
    rotation = np.linalg.qr(rng.normal(size=(width, width)))[0]
    x = rng.normal(size=(rows, width)) * np.geomspace(1, 1 / condition, width) @ rotation
    return x, x @ rng.normal(size=width) + noise * rng.normal(size=rows)


def digits(found, true, spread):
    """Correct digits, relative to the largest standardised coefficient."""
    error = np.abs((found - true) * spread).max() / np.abs(true * spread).max()
    return -math.log10(max(error, 1e-17))


def coefs(model):
    return np.array(list(model.coef.values()))


def stderrs(model):
    return np.array(list(model.stderr.values()))


def findings(model):
    return {finding["code"]: finding for finding in model.to_dict()["findings"]}


def mixed_frame(rng, rows=120):
    frame = pd.DataFrame(
        {
            "a": rng.normal(10, 3, rows).round(2),
            "b": rng.uniform(1, 5, rows).round(4),
            "city": rng.choice(["Oslo", "Paris", "Rome"], rows),
            "w": rng.uniform(0.5, 3, rows).round(2),
        }
    )
    signal = 20 + 2 * frame.a - frame.b + 3 * (frame.city == "Rome")
    return frame.assign(y=(signal + rng.normal(size=rows)).round(2))


def correlated(rng, rows, width, density=1.0):
    """Correlated columns in uneven units, of which five matter."""
    x = (rng.normal(1, 1, (rows, width)) + rng.normal(size=(rows, 1))) * rng.uniform(0.5, 4, width)
    x *= rng.random(x.shape) < density
    return x, x[:, :5] @ [3, -2, 1, 0.5, 0.2] + rng.normal(size=rows)


def planted(fault, rng, rows=400):
    x, noise = rng.normal(size=(rows, 3)), rng.normal(size=rows)
    if fault == "heteroskedastic":
        noise *= np.exp(0.5 * x[:, 1])
    elif fault == "nonlinear":
        noise += 0.4 * x[:, 2] ** 2
    elif fault == "autocorrelated":
        noise += 0.6 * np.roll(noise, 1)
    elif fault == "non-normal":
        noise = rng.exponential(size=rows)
    elif fault == "influential":
        x[17], noise[17] = 6, 12
    elif fault == "near-collinear":
        x[:, 1] = x[:, 0] + 0.2 * x[:, 1]
    return x, x @ [1, 2, 0] + noise


def table_for(family, rng, rows=400):
    """Rows that this family suits: a number, a category, a weight, a cluster and the target."""
    frame = pd.DataFrame({"a": rng.normal(50, 10, rows), "g": rng.choice(list("pqr"), rows)})
    frame = frame.assign(w=rng.uniform(0.5, 1.5, rows), k=rng.integers(0, 40, rows))
    eta = (0.06 * (frame.a - 50) + 0.5 * (frame.g == "q")).to_numpy()
    mean, scores = 6 * np.exp(eta), np.outer(eta, [1.5, -1.5, 0]) + rng.gumbel(size=(rows, 3))
    targets = {
        "logistic": eta > rng.logistic(size=rows),
        "probit": eta > rng.normal(size=rows),
        "multinomial": np.array(["high", "low", "mid"])[scores.argmax(axis=1)],
        "ordinal": np.digitize(1.5 * eta + scores[:, 2], [0, 1.2]),
        "poisson": rng.poisson(mean),
        "negative-binomial": rng.poisson(rng.gamma(3, mean / 3)),
        "gamma": rng.gamma(3, mean / 3),
        "tweedie": rng.gamma(rng.poisson(mean**0.5), mean**0.5),
    }
    return frame.assign(y=targets.get(family, eta + rng.normal(size=rows)))


def plot_texts(page):
    """The text in each plot of a report."""
    images = re.findall(r"svg\+xml;base64,([^\"]+)", page)
    return [
        " ".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images
    ]
