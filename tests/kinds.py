"""One model of each kind, which between them use every part of the model file."""

import numpy as np
import pandas as pd

KINDS = {
    "linear": dict(
        formula="log(y) ~ poly(a, 2) + g:sqrt(b)", missing="impute", diagnose=True, cv=3
    ),
    "written": dict(formula="y ~ cost + month(day) + factor(n) + I(a > 0 & g == 'p')", se="hc3"),
    "pooled": dict(formula="y ~ b + g + firm", missing="mark", min_count=11, where="a > -1"),
    "over-time": dict(formula="y ~ a + g", se="hac", time="day", weights="n", test_size=0.2),
    "lasso": dict(formula="y ~ a + b + g", penalty="lasso", cv=3),
    "descent": dict(formula="y ~ a + z", solver="gd", steps=True, max_iter=20),
    "updatable": dict(formula="y ~ a + g", updatable=True),
    "logistic": dict(formula="won ~ a * g", family="logistic", cluster="firm"),
    "firth": dict(formula="won ~ a", family="logistic", firth=True),
    "probit": dict(formula="hits ~ a + g", family="probit", trials="n"),
    "multinomial": dict(formula="grade ~ a + g", family="multinomial"),
    "ordinal": dict(formula="grade ~ a + g", classes="low,mid,top", diagnose=True),
    "bounded": dict(formula="y ~ a + z + g", bounds="z >= 0, a <= 1"),
    "poisson": dict(formula="claims ~ a + g", family="poisson", exposure="n"),
    "separated": dict(formula="rare ~ a + g", family="poisson"),
    "negative-binomial": dict(formula="claims ~ a + g", family="negative-binomial"),
    "gamma": dict(formula="y ~ a + g + offset(z / 10)", family="gamma"),
    "tweedie": dict(formula="claims ~ a + g", family="tweedie", power=1.3),
    "huber": dict(formula="y ~ a + g", family="huber"),
    "quantile": dict(formula="y ~ a + g", family="quantile", quantile=0.8),
    "effects": dict(formula="y ~ a | firm + g:n", cluster="firm,day"),
    "poisson-effects": dict(formula="rare ~ a | firm + g", family="poisson"),
    "instruments": dict(formula="y ~ g | firm | a ~ z + n", se="hc1"),
    "mixed": dict(formula="y ~ a + g + (z | firm) + (1 | wave)", weights="n"),
    "adoption": dict(formula="y ~ a + adoption(adopted) | firm + wave"),
    "words": dict(formula="log10(y) ~ scale(a) + cut(b, 3, 6.5) + asinh(z) + g %in% ('p', 'r')"),
    "splines": dict(formula="y ~ spline(a) + spline(z, 3) + g"),
    "auto": dict(target="y", features="a,b,z,g,day", auto=True),
}
# These add no part to the file, but have other kinds of terms.
MORE_KINDS = {
    "products": dict(formula="y ~ a * z * g + log(b / n) + spline(z, 3):g"),
    "no-main-effects": dict(formula="y ~ a:g + z:n - 1"),
    "weighted-effects": dict(formula="y ~ a * z | firm + g", weights="n"),
    "nested": dict(formula="log(y) ~ a + (a + g || firm/n)", ml=True),
    "more-words": dict(formula="asinh(a) ~ abs(z) * cut(b, 5) + log2(y)", missing="mark"),
    "auto-logistic": dict(target="won", features="a,b,z,g", auto=True),
    "auto-poisson": dict(
        target="claims", features="a,z,g", family="poisson", exposure="n", auto=True
    ),
}


def table_of_kinds(rows=240):
    """Synthetic rows with a target for each family."""
    rng = np.random.default_rng(2)
    z, g, n = rng.normal(size=rows), rng.choice(list("pqr"), rows), rng.integers(1, 5, rows)
    a, b = z + rng.normal(size=rows), rng.uniform(1, 9, rows)
    eta = 0.4 * a + 0.5 * (g == "q") + 0.3 * a * (g == "r")
    claims = rng.poisson(n * rng.gamma(4, np.exp(eta) / 4))
    table = pd.DataFrame(
        {
            "a": a.round(3),
            "b": np.where(rng.random(rows) < 0.05, np.nan, b.round(2)),
            "z": z.round(3),
            "n": n,
            "g": g,
            "firm": [f"f{each}" for each in rng.integers(0, 20, rows)],
            "day": pd.date_range("2020-01-01", periods=rows // 4, freq="MS").repeat(4),
            "cost": [f"${each:,.2f}" for each in 1000 * b],
            "y": np.exp(2 + eta + 0.2 * rng.normal(size=rows)).round(2),
            "won": np.where(eta > rng.logistic(size=rows), "yes", "no"),
            "hits": rng.binomial(n, 1 / (1 + np.exp(-eta))),
            "grade": np.array(["low", "mid", "top"])[
                np.digitize(eta + rng.normal(size=rows), [0, 1])
            ],
            "claims": claims,
            "rare": claims * (g != "r"),
        }
    )
    wave = np.arange(rows) * 10 // rows
    return table.assign(wave=wave, adopted=1 * (wave >= 4 + table.firm.str[1:].astype(int) % 4 * 2))


def places():
    """Rows in towns, which lie in counties, which lie in regions."""
    rng = np.random.default_rng(0)
    town = rng.integers(0, 12, 300)
    table = pd.DataFrame({"x": rng.normal(size=300), "y": town + rng.normal(size=300)})
    for name, size in (("town", 1), ("county", 2), ("region", 4)):
        table[name] = [f"{name} {each}" for each in town // size]
    return table
