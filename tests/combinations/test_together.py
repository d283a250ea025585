"""Options drawn at random either agree with the textbook, or are refused as the manual says.

For a longer search: COMBINATIONS=3000 pytest tests/combinations
"""

import itertools
import os
import random
import re
from dataclasses import dataclass

import by_hand
import numpy as np
import pandas as pd
import polars as pl
import pytest
from databases import in_each_database
from numpy.testing import assert_allclose
from oracles import ROOT, findings, table_for

import leastwise as lw
from leastwise.families import FAMILIES

ROWS, ALPHA = 480, 0.02
ERRORS = {
    "classical": {"se": "classical"},
    **{kind: {"se": kind} for kind in ("hc0", "hc1", "hc2", "hc3")},
    "one way": {"cluster": "k", "se": "hc1"},
    "two ways": {"cluster": "k,t"},
    "hac": {"se": "hac", "time": "t", "lags": by_hand.LAGS},
}
SANDWICH, LEVERAGE = "HC0, HC1, HAC, clusters", "HC2, HC3"


def manual():
    """Each pair in the manual's table, and whether it goes together."""
    text = (ROOT / "docs" / "commands.md").read_text().split("### What goes with what")[1]
    lines = re.findall(r"^\|(.*)\|$", text.split("###")[0].replace("`", ""), re.MULTILINE)
    heads, _, *rows = ([cell.strip() for cell in line.split("|")] for line in lines)
    return {
        (name, head): cell == "yes"
        for names, *cells in rows
        for name in names.split(", ")
        for head, cell in zip(heads[1:], cells, strict=True)
        if cell
    }


PAIRS = manual()


def table(family, seed):
    """Beside a, g, w, k and y: a curved b, effects e and f, periods t, and z that moves d."""
    rng = np.random.default_rng(seed)
    frame = table_for(family, rng, ROWS)
    z = rng.normal(size=ROWS)
    return frame.assign(
        b=rng.uniform(0, 5, ROWS) + 0.02 * frame.a,
        d=z + rng.normal(size=ROWS) + 0.03 * frame.a,
        e=rng.choice(list("ABCDEF"), ROWS),
        f=rng.integers(0, 4, ROWS),
        t=rng.integers(0, 30, ROWS),
        o=rng.normal(0, 0.1, ROWS),
        z=z,
        y=frame.y.astype(int) if frame.y.dtype == bool else frame.y,
    )


@pytest.mark.parametrize(("pair", "allowed"), PAIRS.items(), ids=[" + ".join(p) for p in PAIRS])
def test_the_manuals_table(pair, allowed):
    options = {}
    for name in pair:
        options |= {
            "--firth": {"family": "logistic", "firth": True},
            "Effects": {"absorb": "e"},
            "Instruments": {},
            "spline(x)": {},
            "Penalty": {"penalty": "ridge", "alpha": ALPHA},
            "--cv": {"cv": 2},
            SANDWICH: {"se": "hc1"},
            LEVERAGE: {"se": "hc3"},
            "Descent": {"solver": "gd"},
            "--auto": {"auto": True},
            "--updatable": {"updatable": True},
        }.get(name, {"family": name})
    if {"spline(x)", "Instruments"} & set(pair):
        options["formula"] = "y ~ spline(a)" if "spline(x)" in pair else "y ~ a"
        options["formula"] += " | d ~ z" * ("Instruments" in pair)
    else:
        options |= {"target": "y", "features": "a"}
    frame = table(options.get("family", "linear"), 0)
    if allowed:
        assert np.isfinite(lw.fit(frame, **options).predict(frame)).all()
    else:
        with pytest.raises(lw.UsageError):
            lw.fit(frame, **options)


@dataclass
class Case:
    family: str
    curve: str
    effects: list
    instruments: bool
    weights: bool
    offset: bool
    errors: str
    penalty: str
    split: str
    rows: str
    source: str
    dask: bool

    @classmethod
    def draw(cls, pick):
        return cls(
            family=pick([*FAMILIES, "linear", "linear"]),
            curve=pick(["b", "poly(b, 2)", "spline(b, 3)", "spline(b)"]),
            effects=pick([[], [], ["e"], ["e", "f"], ["k"]]),
            instruments=pick([False, False, True]),
            weights=pick([False, True]),
            offset=pick([False, False, True]),
            errors=pick([*ERRORS, "classical", "classical"]),
            penalty=pick(["none", "none", "ridge", "lasso"]),
            split=pick(["none", "hold-out", "folds"]),
            rows=pick(["all", "gaps", "where"]),
            source=pick(["frame", "csv", "csv.gz", "parquet", "folder", "dta", "stream"]),
            dask=pick([False, False, False, True]),
        )

    @property
    def allowed(self):
        chosen = {
            self.family: True,
            "Effects": self.effects,
            "Instruments": self.instruments,
            "spline(x)": self.curve == "spline(b)",
            "Penalty": self.penalty != "none",
            "--cv": self.split == "folds",
            LEVERAGE if self.errors in ("hc2", "hc3") else SANDWICH: self.errors != "classical",
        }
        pairs = itertools.permutations([name for name in chosen if chosen[name]], 2)
        if len(self.effects) > 1 and self.errors in ("hc2", "hc3"):
            return False
        offset_by_class = self.offset and self.family == "multinomial"
        return all(PAIRS.get(pair, True) for pair in pairs) and not offset_by_class

    @property
    def options(self):
        formula = f"y ~ a + g + {self.curve}" + " + offset(o)" * self.offset
        formula += f" | {' + '.join(self.effects)}" * bool(self.effects)
        options = {"formula": formula + " | d ~ z" * self.instruments, "family": self.family}
        if self.weights:
            options["weights"] = "w"
        if self.penalty != "none":
            options |= {"penalty": self.penalty, "alpha": ALPHA}
        if self.split != "none":
            options |= (
                {"cv": 3} if self.split == "folds" else {"test_size": 0.2, "split": "ordered"}
            )
        if self.rows == "where":
            options["where"] = "o < 0.12"
        return options | ERRORS[self.errors]


def drawn(seed):
    """Most draws would be refused, so nine in ten are drawn again until they should work."""
    pick = random.Random(seed).choice
    case = Case.draw(pick)
    while seed % 10 and not case.allowed:
        case = Case.draw(pick)
    if case.family == "logistic" and case.effects == ["k"]:
        case.effects = ["e"]  # among so many, some would be of one class
    return case


def as_source(frame, kind, folder):
    path = folder / f"table.{kind}"
    if kind in ("frame", "stream"):
        return frame if kind == "frame" else pl.from_pandas(frame).lazy()
    if kind == "folder":
        path.mkdir()
        frame[:200].to_parquet(path / "1.parquet", index=False)
        frame[200:].to_parquet(path / "2.parquet", index=False)
    elif kind == "dta":
        frame.to_stata(path, write_index=False)
    elif kind == "parquet":
        frame.to_parquet(path, row_group_size=100)
    else:
        frame.to_csv(path, index=False)
    return path


class Textbook:
    """The case's rows as matrices. The first `n` train, and the column of `a` comes second."""

    def __init__(self, case, rows):
        self.case, self.rows = case, rows
        self.n = n = int(len(rows) * 0.8) if case.split == "hold-out" else len(rows)
        b = rows.b.to_numpy()
        curves = {"poly(b, 2)": np.c_[b, b**2], "spline(b, 3)": by_hand.natural_spline(b, b[:n], 3)}
        columns = [np.ones(len(rows)), rows.a, curves.get(case.curve, b)]
        columns += [by_hand.dummies(rows[name]) for name in ["g", *case.effects]]
        self.x = np.column_stack(columns + [rows.d] * case.instruments)
        self.z = np.column_stack([*columns, rows.z])[:n]
        self.w = rows.w.to_numpy()[:n] if case.weights else np.ones(n)
        self.offset = rows.o.to_numpy() * case.offset
        by_class = case.family == "multinomial"
        self.y = (pd.get_dummies(rows.y) if by_class else rows.y).to_numpy(float)[:n]

    def solve(self, theta):
        """The predictions, the slope of a, and its variance where that is worked out here."""
        family, n, y, w = self.case.family, self.n, self.y, self.w
        x, offset = self.x[:n], self.offset[:n]
        if family == "multinomial":
            coef, scores, information = by_hand.multinomial(x, y, w)
            variance = self.variance(np.linalg.inv(information), scores, 1, None)
            return by_hand.probabilities(self.x, coef), coef[0, 1], variance
        if family in ("huber", "quantile"):
            coef = (by_hand.huber if family == "huber" else by_hand.median)(x, y - offset, w)
            return self.x @ coef + self.offset, coef[1], None
        x = by_hand.projected(x, self.z, w) if self.case.instruments else x
        coef = by_hand.glm(family, x, y, w, offset, theta)
        eta = self.x @ coef + self.offset
        score, information, pearson = by_hand.working(family, eta[:n], y, w, theta)
        bread = np.linalg.inv(x.T * information @ x)
        estimated = family in ("linear", "gamma", "tweedie")
        dispersion = pearson.sum() / (n - len(coef)) if estimated else 1
        leverage = information * (x @ bread * x).sum(axis=1)
        variance = self.variance(bread, x * score[:, None], dispersion, leverage)
        return by_hand.LINKS[by_hand.GLMS[family][0]](eta)[0], coef[1], variance

    def variance(self, bread, scores, dispersion, leverage):
        errors, rows, n, k = self.case.errors, self.rows[: self.n], self.n, len(bread)
        if errors == "classical":
            return dispersion * bread[1, 1]
        if errors in ("hc2", "hc3"):
            scores = scores / (1 - leverage[:, None]) ** (0.5 if errors == "hc2" else 1)
        if errors.startswith("hc"):
            return (bread @ scores.T @ scores @ bread)[1, 1] * (
                n / (n - k) if errors == "hc1" else 1
            )
        if errors == "hac":
            meat, groups = by_hand.hac_meat(scores, rows.t.to_numpy()), rows.t.nunique()
        else:
            ways = rows[ERRORS[errors]["cluster"].split(",")]
            meat, groups = by_hand.clustered_meat(scores, ways), ways.nunique().min()
            k -= (rows.k.nunique() - 1) * (self.case.effects == ["k"])  # nested in the clusters
        return (bread @ meat @ bread)[1, 1] * groups / (groups - 1) * (n - 1) / (n - k)

    def assert_stationary(self, predicted, slope, theta):
        """At the minimum, the rows' pull on the intercept and on a is what the penalty resists."""
        case, w, a = self.case, self.w, self.x[: self.n, 1]
        if case.family == "multinomial":
            assert_allclose(w @ (self.y - predicted[: self.n]) / w.sum(), 0, atol=1e-8)
            return
        eta = by_hand.INVERSES[by_hand.GLMS[case.family][0]](predicted[: self.n])
        score = by_hand.working(case.family, eta, self.y, w, theta)[0] / w.sum()
        spread = np.sqrt(np.cov(a, aweights=w, ddof=0))
        resisted = {"none": 0, "ridge": slope * spread, "lasso": np.sign(slope)}[case.penalty]
        assert_allclose([score.sum(), score @ a / spread], [0, ALPHA * resisted], atol=1e-7)


@pytest.mark.parametrize("seed", range(int(os.environ.get("COMBINATIONS", "50"))))
def test_a_random_combination(seed, tmp_path, request, small_parts):
    case = drawn(seed)
    print(case)
    frame = table(case.family, seed)
    if case.rows == "gaps":
        frame.loc[::23, "b"] = np.nan
    options = case.options | ({"scheduler": request.getfixturevalue("client")} if case.dask else {})
    source = as_source(frame, case.source, tmp_path)
    if not case.allowed:
        with pytest.raises(lw.UsageError):
            lw.fit(source, **options)
        return
    lw.fit(source, **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    rows = (frame[frame.o < 0.12] if case.rows == "where" else frame).dropna()
    book, result, predicted = Textbook(case, rows), model.to_dict(), model.predict(rows)
    term = "low: a" if case.family == "multinomial" else "a"
    theta = result["statistics"].get("theta")

    assert result["rows"]["used"] == book.n
    if case.family == "logistic" and case.effects:  # the slopes are corrected for their bias
        assert book.w @ (book.y - predicted[: book.n]) == pytest.approx(0, abs=1e-7)
        assert model.coef[term] == pytest.approx(book.solve(theta)[1], rel=0.2)
    elif case.penalty != "none" or case.curve == "spline(b)":
        book.assert_stationary(predicted, model.coef[term], theta)
    elif case.family == "quantile":  # with an even number of rows, the minimum may not be unique
        least, reached = (book.w @ abs(book.y - p[: book.n]) for p in (book.solve(0)[0], predicted))
        assert reached == pytest.approx(least, rel=1e-11)
    else:
        expected, slope, variance = book.solve(theta)
        assert_allclose(predicted, expected, rtol=1e-6, atol=1e-8)
        assert model.coef[term] == pytest.approx(slope, rel=1e-7)
        repaired = "negative" in findings(model).get("few-clusters", {}).get("message", "")
        if variance is not None and not repaired:
            assert model.stderr[term] ** 2 == pytest.approx(variance, rel=1e-6)
    of_class = {"probability_of": "high"} if case.family == "multinomial" else {}
    for found in in_each_database(model, rows, **of_class):
        assert_allclose(found.astype(float), predicted[:, 0] if of_class else predicted, atol=1e-9)
