"""Each model from its textbook equations, on a dense matrix with a dummy for every level."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import interpolate, optimize, special, stats

LINKS = {  # the mean and its slope, from the linear predictor
    "identity": lambda eta: (eta, np.ones_like(eta)),
    "log": lambda eta: (np.exp(eta), np.exp(eta)),
    "logit": lambda eta: (special.expit(eta), special.expit(eta) * special.expit(-eta)),
    "probit": lambda eta: (stats.norm.cdf(eta), stats.norm.pdf(eta)),
}
INVERSES = {"identity": lambda mu: mu, "log": np.log, "logit": special.logit}
INVERSES["probit"] = stats.norm.ppf
GLMS = {  # the link, and the variance from the mean and theta
    "linear": ("identity", lambda mu, _: np.ones_like(mu)),
    "huber": ("identity", None),
    "logistic": ("logit", lambda mu, _: mu * (1 - mu)),
    "probit": ("probit", lambda mu, _: mu * (1 - mu)),
    "poisson": ("log", lambda mu, _: mu),
    "negative-binomial": ("log", lambda mu, theta: mu + mu**2 / theta),
    "gamma": ("log", lambda mu, _: mu**2),
    "tweedie": ("log", lambda mu, _: mu**1.5),
}
WITH_DISPERSION = ("linear", "gamma", "tweedie")


def natural_spline(x, training, df):
    """Truncated powers, as in The Elements of Statistical Learning, equation 5.4."""
    knots = np.quantile(training, np.linspace(0, 1, df + 1))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, d[:, :-1] - d[:, -1:]])


def smoothing_spline(x, training):
    """A line, and bends whose squared coefficients sum to the integral of f''^2."""
    knots = np.quantile(np.unique(training), np.linspace(0, 1, 20))
    curves = interpolate.CubicSpline(knots, np.eye(20), bc_type="natural")
    middles, half = (knots[1:] + knots[:-1]) / 2, np.diff(knots) / 2
    at_nodes = (curves(middles + side * half / 3**0.5, 2) for side in (-1, 1))  # Gauss's rule
    sizes, shapes = np.linalg.eigh(sum(each.T * half @ each for each in at_nodes))
    inside = np.clip(x, knots[0], knots[-1])
    basis = curves(inside) + (x - inside)[:, None] * curves(inside, 1)
    return np.column_stack([x, basis @ shapes[:, 2:] / np.sqrt(sizes[2:])])


def informative(rows, family, effects):
    """The rows that are left when no level is alone, or has every target at one end."""
    ends = {"logistic": (0, 1), "probit": (0, 1)}.get(family, ())
    ends = (0,) if family in ("poisson", "negative-binomial", "tweedie") else ends
    for name in effects:
        idle = rows.groupby(name).y.transform("size") == 1
        for end in ends:
            idle |= (rows.y == end).groupby(rows[name]).transform("all")
        if idle.any():
            return informative(rows[~idle], family, effects)
    return rows


class Penalty(NamedTuple):
    """l1 @ |b| + l2 @ b^2 / 2, with the coefficient at `place` no more than `most`."""

    l1: np.ndarray
    l2: np.ndarray
    most: float = np.inf
    place: int = 1

    def step(self, coef, score, information):
        """The minimum of the quadratic at `coef`, with the penalty and within the bound."""
        pull, bend = score + information @ coef, information + np.diag(self.l2)
        found = _lasso(bend, pull, self.l1)
        if found[self.place] > self.most:
            rest = np.arange(len(coef)) != self.place
            pull = pull - bend[self.place] * self.most
            found[rest] = _lasso(bend[rest][:, rest], pull[rest], self.l1[rest])
            found[self.place] = self.most
        return found


def _lasso(bend, pull, l1):
    """By its dual, which is least squares within a box."""
    if l1.any():
        root, on = np.linalg.inv(np.linalg.cholesky(bend)), l1 > 0
        columns = root[:, on] * l1[on]
        dual = optimize.lsq_linear(columns, root @ pull, (-1, 1), "bvls", tol=1e-15, max_iter=999)
        pull = pull - np.eye(len(l1))[:, on] @ (dual.x * l1[on])
    return np.linalg.solve(bend, pull)


def settled(step, coef):
    """The fixed point of a step."""
    for _ in range(400):
        last, coef = coef, step(coef)
        if np.abs(coef - last).max() < 1e-9:
            break
    return coef


def dummies(column):
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


def working(family, eta, y, w, theta=None):
    """Each row's score for eta, its expected information, and its squared Pearson residual."""
    if family == "huber":  # as in rlm, on rows scaled by the roots of their weights
        sizes = np.maximum(np.abs(y - eta) * np.sqrt(w), 1e-300)
        shrink = np.minimum(1, 1.345 * np.median(sizes) / 0.6745 / sizes)
        return w * shrink * (y - eta), w * shrink, (shrink * sizes) ** 2
    link, variance = GLMS[family]
    mu, slope = LINKS[link](eta)
    precision = w / variance(mu, theta)
    return precision * slope * (y - mu), precision * slope**2, precision * (y - mu) ** 2


def glm(family, x, y, w, offset, theta, penalty, firth=False):
    """Fisher's scoring, or for Huber's loss reweighted least squares, from the mean."""

    def step(coef):
        eta = x @ coef + offset
        score, information, _ = working(family, eta, y, w, theta)
        gram = x.T * information @ x
        if firth:
            leverage = information * (x @ np.linalg.inv(gram) * x).sum(axis=1)
            score = score + leverage * (0.5 - special.expit(eta))
        return penalty.step(coef, x.T @ score, gram)

    return settled(step, np.eye(x.shape[1])[0] * INVERSES[GLMS[family][0]](y.mean()))


def ordinal_rows(above, classes):
    """Each row's chances, and the score and curvature of its two log-odds of a higher class."""
    higher = special.expit(above)
    chances = -np.diff(np.c_[np.ones(len(above)), higher, np.zeros(len(above))])
    own = (chances * classes).sum(axis=1, keepdims=True)
    score = np.diff(classes) * higher * (1 - higher) / own
    curvature = score[:, :, None] * (score[:, None, :] - np.eye(2) * (1 - 2 * higher)[:, None, :])
    return chances, score, curvature


def with_cuts(x):
    """The matrix of each of two equations, whose second intercept comes last."""
    first = np.c_[x, np.zeros(len(x))]
    return np.stack([first, np.c_[np.zeros(len(x)), x[:, 1:], np.ones(len(x))]], axis=1)


def ordinal(x, classes, w, offset, penalty):
    """Newton's method. Gives the coefficients, the rows' scores and the observed information."""
    x = with_cuts(x)
    penalty = penalty._replace(l1=np.append(penalty.l1, 0), l2=np.append(penalty.l2, 0))

    def sums(coef):
        _, score, curvature = ordinal_rows(x @ coef + offset[:, None], classes)
        information = np.tensordot(x * w[:, None, None], curvature @ x, [(0, 1), (0, 1)])
        return np.einsum("i,ic,icj->ij", w, score, x), information

    def step(coef):
        scores, information = sums(coef)
        return penalty.step(coef, scores.sum(axis=0), information)

    coef = settled(step, np.r_[0.7, np.zeros(x.shape[2] - 2), -0.7])
    return coef, *sums(coef)


def projected(x, z, w):
    """The first stage of two-stage least squares."""
    root = np.sqrt(w)[:, None]
    return z @ np.linalg.lstsq(z * root, x * root)[0]


def probabilities(x, coef):
    return special.softmax(np.column_stack([np.zeros(len(x)), x @ coef.T]), axis=1)


def multinomial(x, classes, w, l2):
    """Newton's method. Gives the coefficients by class, the rows' scores and the information."""
    coef = np.zeros((classes.shape[1] - 1, x.shape[1]))
    ridge = np.kron(np.eye(len(coef)) - 1 / classes.shape[1], np.diag(l2))  # sees every class
    for _ in range(12):
        p = probabilities(x, coef)[:, 1:]
        scores = np.einsum("i,ic,ij->icj", w, classes[:, 1:] - p, x).reshape(len(x), -1)
        spread = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        information = np.einsum("i,icd,ij,ik->cjdk", w, spread, x, x).reshape(coef.size, -1)
        pull = scores.sum(axis=0) - ridge @ coef.ravel()
        coef += np.linalg.solve(information + ridge, pull).reshape(coef.shape)
    return coef, scores, information


def quantile(x, y, w, share=0.5):
    """The linear program's dual, whose multipliers are the coefficients."""
    bounds = np.c_[(share - 1) * w, share * w]
    return -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).eqlin.marginals


def densities(x, y, w):
    """Hendricks and Koenker's density of each row at the median, with Hall and Sheather's width."""
    width = (stats.norm.ppf(0.975) ** 2 * 1.5 * stats.norm.pdf(0) ** 2 / len(y)) ** (1 / 3)
    gaps = x @ (quantile(x, y, w, 0.5 + width) - quantile(x, y, w, 0.5 - width))
    return np.maximum(2 * width / (gaps - np.finfo(float).eps ** 0.5), 0)


def clustered_meat(scores, columns):
    """Inclusion and exclusion over the ways."""
    meat = 0
    for size in range(1, columns.shape[1] + 1):
        for ways in itertools.combinations(columns, size):
            sums = pd.DataFrame(scores).groupby([columns[c].to_numpy() for c in ways]).sum()
            meat = meat - (-1) ** size * sums.to_numpy().T @ sums.to_numpy()
    return meat


LAGS = 3


def hac_meat(scores, periods):
    sums = pd.DataFrame(scores).groupby(periods).sum().to_numpy()
    apart = np.abs(np.subtract.outer(*[np.arange(len(sums))] * 2))
    return sums.T @ np.maximum(1 - apart / (LAGS + 1), 0) @ sums
