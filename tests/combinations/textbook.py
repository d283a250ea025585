"""A combination of options, and the answers that the textbook gives for it."""

import itertools
from dataclasses import dataclass

import by_hand
import numpy as np
from oracles import table_for
from scipy import special
from table import LEVERAGE, PAIRS, SANDWICH

from leastwise.families import FAMILIES

ROWS, FOLDS, ALPHA, MOST = 480, 3, 0.02, 0.01
ERRORS = {
    "classical": {"se": "classical"},
    **{kind: {"se": kind} for kind in ("hc0", "hc1", "hc2", "hc3")},
    "one way": {"cluster": "k", "se": "hc1"},
    "two ways": {"cluster": "k,t"},
    "hac": {"se": "hac", "time": "t", "lags": by_hand.LAGS},
}
BY_CLASS = ("multinomial", "ordinal")


def table(family, seed):
    """Beside a, g, w, k and y: a curved b, effects e and f, periods t, and z that moves d."""
    rng = np.random.default_rng(seed)
    frame = table_for(family, rng, ROWS)
    truth = 0.06 * (frame.a - 50) + 0.5 * (frame.g == "q")
    if family == "ordinal":
        frame["y"] = np.digitize(truth + rng.logistic(size=ROWS), [-0.5, 0.8])
    b, e, z = rng.uniform(0, 5, ROWS), rng.integers(0, 6, ROWS), rng.normal(size=ROWS)
    return frame.assign(
        a=frame.a - 12 * np.sin(1.3 * b) - e,
        b=b,
        d=z + rng.normal(size=ROWS) + 0.03 * frame.a,
        e=np.array(list("ABCDEF"))[e],
        f=rng.integers(0, 4, ROWS),
        t=rng.integers(0, 30, ROWS),
        o=rng.normal(0, 0.1, ROWS),
        z=z,
        fold=rng.integers(0, FOLDS, ROWS),
        truth=truth,
        y=frame.y.astype(int) if frame.y.dtype == bool else frame.y,
    )


@dataclass(frozen=True)
class Case:
    family: str = "linear"
    curve: str = "b"
    effects: tuple = ()
    instruments: bool = False
    weights: bool = False
    offset: bool = False
    errors: str = "classical"
    penalty: str = "none"
    bounds: bool = False
    split: str = "none"
    rows: str = "all"
    source: str = "frame"
    dask: bool = False
    firth: bool = False
    descent: bool = False
    auto: bool = False
    updatable: bool = False

    @classmethod
    def draw(cls, pick):
        return cls(
            family=pick([*FAMILIES, "linear", "linear"]),
            curve=pick(["b", "poly(b, 2)", "spline(b, 3)", "spline(b)"]),
            effects=pick([(), (), ("e",), ("e", "f"), ("k",)]),
            instruments=pick([False, False, True]),
            weights=pick([False, True]),
            offset=pick([False, False, True]),
            errors=pick([*ERRORS, *["classical"] * 4]),
            penalty=pick(["none", "none", "ridge", "lasso"]),
            bounds=pick([False, False, False, True]),
            split=pick(["none", "hold-out", "folds"]),
            rows=pick(["all", "gaps", "where"]),
            source=pick(["frame", "csv", "csv.gz", "parquet", "folder", "dta", "stream"]),
            dask=pick([False] * 5 + [True]),
        )

    @property
    def corrected(self):
        """Whether the slopes are freed of the bias of short groups."""
        return self.family == "logistic" and bool(self.effects) and self.penalty == "none"

    @property
    def allowed(self):
        """The manual's answer: its table, and the limits under that."""
        chosen = {
            f"`{self.family}`": True,
            "Effects": self.effects,
            "Instruments": self.instruments,
            "`spline(x)`": self.curve == "spline(b)",
            "Penalty": self.penalty != "none",
            "`--bounds`": self.bounds,
            "`--cv`": self.split == "folds",
            LEVERAGE if self.errors in ("hc2", "hc3") else SANDWICH: self.errors != "classical",
        }
        pairs = itertools.permutations([name for name in chosen if chosen[name]], 2)
        return all(PAIRS.get(pair, True) for pair in pairs) and not (
            (len(self.effects) > 1 and self.errors in ("hc2", "hc3"))
            or (self.offset and self.family == "multinomial")
            or (self.bounds and self.corrected)
        )

    @property
    def options(self):
        formula = f"y ~ a + g + {self.curve}" + " + offset(o)" * self.offset
        formula += f" | {' + '.join(self.effects)}" * bool(self.effects)
        options = {"formula": formula + " | d ~ z" * self.instruments, "family": self.family}
        if self.auto and options["formula"] == "y ~ a + g + b":
            options = {"target": "y", "features": ["a", "b", "g"], "family": self.family}
        for is_chosen, more in [
            (self.weights, {"weights": "w"}),
            (self.penalty != "none", {"penalty": self.penalty, "alpha": ALPHA}),
            (self.bounds, {"bounds": f"a <= {MOST}"}),
            (self.split == "folds", {"cv": FOLDS, "groups": "fold"}),
            (self.split == "hold-out", {"test_size": 0.2, "split": "ordered"}),
            (self.rows == "where", {"where": "o < 0.12"}),
            (self.firth, {"firth": True}),
            (self.descent, {"solver": "gd"}),
            (self.updatable, {"updatable": True}),
            (self.auto, {"auto": True}),
            (not self.auto, ERRORS[self.errors]),
        ]:
            options |= more if is_chosen else {}
        return options


class Textbook:
    """A case's training rows as matrices, in which the column of `a` comes second.

    Theta and the smoothness are given, since other tests compare those with R's.
    """

    def __init__(self, case, rows, theta=None, smoothness=0.0, knots=None):
        self.case, self.theta, self.smoothness = case, theta, smoothness
        self.knots = rows.b.to_numpy() if knots is None else knots
        self.rows = rows = by_hand.informative(rows, case.family, case.effects)
        self.n = len(rows)
        self.x, self.y, self.w, self.offset = self.matrices(rows)
        self.bends = (np.arange(self.x.shape[1]) - 3) // 18 == 0
        self.bends &= case.curve == "spline(b)"

    def matrices(self, rows, last="d"):
        case, b = self.case, rows.b.to_numpy()
        curve = {
            "b": lambda: b,
            "poly(b, 2)": lambda: np.c_[b, b**2],
            "spline(b, 3)": lambda: by_hand.natural_spline(b, self.knots, 3),
            "spline(b)": lambda: by_hand.smoothing_spline(b, self.knots),
        }[case.curve]()
        columns = [np.ones(len(rows)), rows.a, curve]
        for name in ["g", *case.effects]:
            has_reference = name != "g" or case.penalty == "none"
            levels = np.unique(self.rows[name])[int(has_reference) :]
            columns.append(rows[name].to_numpy()[:, None] == levels)
        x = np.column_stack(columns + [rows[last]] * case.instruments)
        y = rows.y.to_numpy()
        y = y[:, None] == np.unique(self.rows.y) if case.family in BY_CLASS else y
        w = rows.w.to_numpy() if case.weights else np.ones(len(rows))
        return x, y.astype(float), w, rows.o.to_numpy() * case.offset

    def known(self, rows):
        """The rows whose levels have an effect."""
        for name in self.case.effects:
            rows = rows[rows[name].isin(self.rows[name])]
        return rows

    @property
    def penalty(self):
        """A lasso gets a trace of ridge, since its dummies of g sum to the intercept."""
        case, w = self.case, self.w
        share = {"none": 0, "ridge": 1, "lasso": 1e-7}[case.penalty]
        spread = np.sqrt(np.diag(np.cov(self.x.T, aweights=w, ddof=0)))
        levels = sum(self.rows[name].nunique() - 1 for name in case.effects)
        spread[0] = spread[len(spread) - levels :] = 0
        return by_hand.Penalty(
            l1=ALPHA * w.sum() * spread * (case.penalty == "lasso"),
            l2=ALPHA * w.sum() * spread**2 * share + self.smoothness * self.bends,
            most=MOST if case.bounds else np.inf,
        )

    def smoothness_of(self, predicted):
        """The ridge on the bends that would resist the rows' pull at these predictions."""
        family = self.case.family
        if family == "ordinal":
            above = special.logit(np.c_[1 - predicted[:, 0], predicted[:, 2]])
            eta, score = above[:, 0], self.w * by_hand.ordinal_rows(above, self.y)[1].sum(axis=1)
        else:
            eta = by_hand.INVERSES[by_hand.GLMS[family][0]](predicted)
            score = by_hand.working(family, eta, self.y, self.w, self.theta)[0]
        coef = np.linalg.lstsq(self.x, eta - self.offset)[0][self.bends]
        return score @ self.x[:, self.bends] @ coef / (coef @ coef)

    def solve(self):
        """The slope of a, its variance where that is worked out here, and a way to predict."""
        case, x, y, w, offset = self.case, self.x, self.y, self.w, self.offset
        penalty = self.penalty
        dispersion, leverage = 1, None
        if case.family == "multinomial":
            coef, scores, information = by_hand.multinomial(x, y, w, penalty.l2)
        elif case.family == "ordinal":
            coef, scores, information = by_hand.ordinal(x, y, w, offset, penalty)
        elif case.family == "quantile":
            coef = by_hand.quantile(x, y - offset, w)
            scores = x * (w * np.sign((y - offset - x @ coef).round(9)) / 2)[:, None]
            information = x.T * (w * by_hand.densities(x, y - offset, w)) @ x
        else:
            if case.instruments:
                x = by_hand.projected(x, self.matrices(self.rows, "z")[0], w)
            coef = by_hand.glm(case.family, x, y, w, offset, self.theta, penalty, case.firth)
            score, curvature, pearson = by_hand.working(
                case.family, self.x @ coef + offset, y, w, self.theta
            )
            if case.family == "huber":
                curvature = np.where(curvature == w, w, 1e-12)
            scores, information = x * score[:, None], x.T * curvature @ x
            information = information + np.diag(penalty.l2)
            leverage = curvature * (x @ np.linalg.inv(information) * x).sum(axis=1)
        if case.family == "ordinal":
            information = information + np.diag(np.append(penalty.l2, 0))
        bread = np.linalg.inv(information)
        prior = np.zeros(len(bread))
        prior[: len(self.bends)] = self.smoothness * self.bends
        rank = len(bread) - np.diag(bread) @ prior
        if case.family in by_hand.WITH_DISPERSION:
            dispersion = pearson.sum() / (self.n - rank)
        spread = pearson.sum() / (self.n - rank) if case.family == "huber" else dispersion
        bias = spread * (bread * prior @ bread)[1, 1]  # of smoothing, which a sandwich adds
        variance = None
        is_free = case.penalty == "none" and not (case.bounds or case.firth)
        if is_free and (case.errors != "classical" or case.family not in ("huber", "quantile")):
            variance = self.variance(bread, scores, dispersion, leverage, rank)
            variance += bias * (case.errors != "classical")
        return coef.ravel()[1], variance, lambda rows: self.predict(coef, rows)

    def predict(self, coef, rows):
        x, y, _, offset = self.matrices(rows)
        family = self.case.family
        if family == "multinomial":
            return by_hand.probabilities(x, coef)
        if family == "ordinal":
            return by_hand.ordinal_rows(by_hand.with_cuts(x) @ coef + offset[:, None], y)[0]
        link = "identity" if family == "quantile" else by_hand.GLMS[family][0]
        return by_hand.LINKS[link](x @ coef + offset)[0]

    def cv_error(self, rows):
        """The mean squared error, or for classes the log-loss, of a new fit to each fold."""
        losses, weights = [], []
        for _, fold in rows.groupby("fold"):
            rest = Textbook(
                self.case, rows.drop(fold.index), self.theta, self.smoothness, self.knots
            )
            _, y, w, _ = rest.matrices(fold := rest.known(fold))
            predicted = rest.solve()[2](fold)
            losses += list(-np.log(predicted[y > 0]) if y.ndim > 1 else (y - predicted) ** 2)
            weights += list(w)
        return np.average(losses, weights=weights)

    def variance(self, bread, scores, dispersion, leverage, k):
        errors, rows, n = self.case.errors, self.rows, self.n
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
            k -= (rows.k.nunique() - 1) * (self.case.effects == ("k",))  # nested in the clusters
        return (bread @ meat @ bread)[1, 1] * groups / (groups - 1) * (n - 1) / (n - k)
