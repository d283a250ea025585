"""Each model from its textbook equations, on a dense matrix with a dummy for every level."""

import itertools

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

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
    "logistic": ("logit", lambda mu, _: mu * (1 - mu)),
    "probit": ("probit", lambda mu, _: mu * (1 - mu)),
    "poisson": ("log", lambda mu, _: mu),
    "negative-binomial": ("log", lambda mu, theta: mu + mu**2 / theta),
    "gamma": ("log", lambda mu, _: mu**2),
    "tweedie": ("log", lambda mu, _: mu**1.5),
}


def natural_spline(x, training, df):
    """Truncated powers, as in The Elements of Statistical Learning, equation 5.4."""
    knots = np.quantile(training, np.linspace(0, 1, df + 1))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    d = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, d[:, :-1] - d[:, -1:]])


def dummies(column):
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


def working(family, eta, y, w, theta=None):
    """Each row's score for eta, its expected information, and its squared Pearson residual."""
    link, variance = GLMS[family]
    mu, slope = LINKS[link](eta)
    precision = w / variance(mu, theta)
    return precision * slope * (y - mu), precision * slope**2, precision * (y - mu) ** 2


def glm(family, x, y, w, offset, theta=None):
    """Fisher's scoring, from the mean."""
    coef = np.zeros(x.shape[1])
    coef[0] = INVERSES[GLMS[family][0]](y.mean())
    for _ in range(80):
        score, information, _ = working(family, x @ coef + offset, y, w, theta)
        coef += np.linalg.solve(x.T * information @ x, x.T @ score)
    return coef


def projected(x, z, w):
    """The first stage of two-stage least squares."""
    root = np.sqrt(w)[:, None]
    return z @ np.linalg.lstsq(z * root, x * root)[0]


def probabilities(x, coef):
    return special.softmax(np.column_stack([np.zeros(len(x)), x @ coef.T]), axis=1)


def multinomial(x, classes, w):
    """Newton's method. Gives the coefficients by class, the rows' scores and the information."""
    coef = np.zeros((classes.shape[1] - 1, x.shape[1]))
    for _ in range(30):
        p = probabilities(x, coef)[:, 1:]
        scores = np.einsum("i,ic,ij->icj", w, classes[:, 1:] - p, x).reshape(len(x), -1)
        spread = p[:, :, None] * (np.eye(p.shape[1]) - p[:, None, :])
        information = np.einsum("i,icd,ij,ik->cjdk", w, spread, x, x).reshape(coef.size, -1)
        coef += np.linalg.solve(information, scores.sum(axis=0)).reshape(coef.shape)
    return coef, scores, information


def huber(x, y, w):
    """Reweighted least squares, on rows scaled by the roots of their weights, as in rlm."""
    x, y, shrink = x * np.sqrt(w)[:, None], y * np.sqrt(w), np.ones(len(y))
    for _ in range(300):
        coef = np.linalg.solve(x.T * shrink @ x, x.T @ (shrink * y))
        sizes = np.abs(y - x @ coef)
        shrink = np.minimum(1, 1.345 * np.median(sizes) / 0.6745 / sizes)
    return coef


def median(x, y, w):
    """The linear program's dual, whose multipliers are the coefficients."""
    done = optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=np.c_[-w, w])
    return -done.eqlin.marginals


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
