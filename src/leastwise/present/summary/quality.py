"""A model's accuracy, beside a baseline that always predicts the mean or the commonest class."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from leastwise.design.expression import Variable, inverse, spelt
from leastwise.errors import counted, listing
from leastwise.inference.results.errors import is_on_own_scale, is_transformed, judged_metrics
from leastwise.inference.results.record import Figures, Fit, Result
from leastwise.present.text import Cells, number, rounded, share

METRICS = {
    "log_loss": "Log-loss",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "auc": "AUC",
    "mean_deviance": "Mean deviance",
    "huber_loss": "Huber loss",
    "quantile_loss": "Quantile loss",
    "share_below": "Share below",
    "mae": "MAE",
    "mse": "MSE",
    "rmse": "RMSE",
    "r2": "R²",
}
# The first of these that a family has is its headline. Each takes the target's name.
_HEADLINES = {
    "r2": "R², the share of the variation in {} that the model accounts for,",
    "auc": "AUC, which goes from 0.5 for a ranking by chance to 1 for a perfect one,",
    "log_loss": "The log-loss, for which less is better,",
    "mae": "The mean absolute error in {}",
}
_SHARES = ("r2", "accuracy", "precision", "recall", "auc", "share_below")


def own_name(fit: Fit) -> str:
    """The name of the predicted quantity once any transform is undone: price, for log(price)."""
    rest = inverse(fit.design.target.expression)[0]
    return spelt(rest) if is_transformed(fit) or isinstance(rest, Variable) else fit.result.target


def baseline_name(fit: Fit) -> str:
    """A phrase for the baseline, such as 'always answering no'."""
    classes = fit.design.target.classes
    baseline = fit.result.baseline
    if not classes or not baseline:
        if fit.design.offsets:
            return "always predicting the mean, with no offset"
        return "always predicting the mean"
    shares = (
        baseline.mean if isinstance(baseline.mean, list) else [1 - baseline.mean, baseline.mean]
    )
    return f"always answering {classes[shares.index(max(shares))]}"


class Verdict(NamedTuple):
    """One measure of accuracy that a lay reader can follow, for the model and the baseline."""

    claim: str  # with {} for the figure
    model: float
    baseline: float | None
    rows: str
    baseline_name: str
    is_share: bool

    def shown(self, value: float) -> str:
        """The model's figure or the baseline's, as text."""
        return f"{min(value, 0.999) if value < 1 else 1:.1%}" if self.is_share else rounded(value)

    def __str__(self) -> str:
        text = f"{self.claim.format(self.shown(self.model))} {self.rows}"
        if self.baseline is None:
            return f"{text}."
        return f"{text}, against {self.shown(self.baseline)} for {self.baseline_name}."


def verdict_on(fit: Fit, model: Figures, baseline: Figures | None, rows: str) -> Verdict | None:
    """The verdict from metrics in the target's units. `rows` is a phrase for the rows scored."""
    if (below := model.get("share_below")) is not None:
        # A quantile model does not aim at the mean, so squared error would misjudge it.
        return Verdict(
            "Its prediction is at or above the target for {} of", below, None, rows, "", True
        )
    classes = fit.design.target.classes is not None
    key, claim = ("accuracy", "Right for {} of") if classes else ("rmse", "Typically off by {} on")
    if (value := model.get(key)) is None:
        return None
    return Verdict(claim, value, (baseline or {}).get(key), rows, baseline_name(fit), classes)


def verdict(fit: Fit) -> Verdict | None:
    """The verdict on the held-out rows, or else in cross-validation, or else in training."""
    result = fit.result
    if not (metrics := result.own_units if is_transformed(fit) else result.metrics):
        return None
    train, test = (result.baseline.train, result.baseline.test) if result.baseline else ({}, {})
    if metrics.test:
        return verdict_on(fit, metrics.test, test, "the held-out rows")
    if metrics.cv:
        found = verdict_on(fit, metrics.cv, train, "the rows in cross-validation")
        return found and found._replace(baseline_name=f"{found.baseline_name} in training")
    if (auto := result.auto) and auto.metric == "rmse" and auto.error is not None:
        trial = "rows held out for a trial"
        return verdict_on(fit, {"rmse": auto.error}, {"rmse": auto.baseline_error}, trial)
    return verdict_on(fit, metrics.train, train, "the training rows")


def figures_table(corner: str, keys: Iterable[str], rows: Mapping[str, Figures | None]) -> Cells:
    """A table with a column for each metric in `keys`, and a line for each row that has figures."""
    keys = list(keys)
    return [[corner, *(METRICS[key] for key in keys)]] + [
        [
            name,
            *(share(figures.get(k)) if k in _SHARES else number(figures.get(k), 6) for k in keys),
        ]
        for name, figures in rows.items()
        if figures
    ]


def metric_tables(fit: Fit) -> list[Cells]:
    """The table of the family's metrics and, after a transform, one in the original units."""
    result = fit.result
    metrics = fit.result.metrics
    baseline = fit.result.baseline
    rows = {
        "Train (uncentred R²)" if _is_uncentred(fit) else "Train": metrics.train,
        "Test": metrics.test,
        "CV": metrics.cv,
    }
    against = {}
    if baseline and (fit.design.target.classes or is_transformed(fit)):
        against = (
            {"Baseline, test": baseline.test} if baseline.test else {"Baseline": baseline.train}
        )
    if not is_transformed(fit):
        return [figures_table("", fit.family.metrics, rows | against)]
    tables = [figures_table(f"Of {result.target}", fit.family.metrics, rows)]
    if untransformed := result.own_units:
        rows = {"Train": untransformed.train, "Test": untransformed.test, **against}
        tables.append(figures_table(f"Of {own_name(fit)}", ("mae", "rmse", "r2"), rows))
    return tables


def headline(fit: Fit) -> list[str]:
    """A line with the one statistic that the family is judged by, on each set of rows."""
    result = fit.result
    key = next(each for each in _HEADLINES if each in fit.family.metrics)
    metrics = judged_metrics(fit)
    shown = share if key in _SHARES else number
    is_uncentred = metrics is result.metrics and _is_uncentred(fit)
    sets = (
        (metrics.test, "on the held-out rows"),
        (metrics.cv, "in cross-validation"),
        ({} if is_uncentred else metrics.train, "on the training rows"),
    )
    figures = [
        f"{shown(value)} {rows}" for each, rows in sets if (value := each.get(key)) is not None
    ]
    lines = []
    if is_uncentred and (value := metrics.train.get("r2")) is not None:
        lines.append(
            f"The uncentred R² is {share(value)} on the training rows. It is against always "
            "predicting 0, so it does not compare with that of a model with an intercept."
        )
    if not figures:
        return lines
    target = own_name(fit) if is_on_own_scale(fit) else result.target
    line = f"{_HEADLINES[key].format(target)} is {listing(figures)}"
    if (within := result.statistics.get("within_r2")) is not None:
        line += f"; within the absorbed levels it is {share(within)}"
    return [f"{line}.", *lines]


def _is_uncentred(fit: Fit) -> bool:
    """Whether the training R² is measured against zero, and not against the mean."""
    return "variance" in fit.family.statistics and not fit.design.has_constant


def is_for_coefficients(fit: Fit) -> bool:
    """Whether the model is of a kind that is fitted for its coefficients, and not to predict."""
    return bool(fit.design.groupings or fit.result.instruments)


def trial_lines(result: Result, after_verdict: bool = False) -> list[str]:
    """A line on the held-out error of an automatic fit; none for any other fit.

    `after_verdict` says that the line before has just given the verdict, with any RMSE.
    """
    if not (found := result.auto):
        return []
    if found.error is None:
        return ["There are too few rows to hold any out and measure the error."]
    if after_verdict and found.metric == "rmse":
        line = f"The trial had {counted(found.held_out, 'row')} that the choices had not seen"
        line += (
            f", so its error is give or take {rounded(found.margin, 2)}." if found.margin else "."
        )
        if found.plain_error is not None:
            line += f" The plain model was off by {rounded(found.plain_error)}."
        return [line]
    line = (
        f"{METRICS[found.metric]} on {counted(found.held_out, 'row')} that the choices had not "
        f"seen: {number(found.error)}"
    )
    if found.margin is not None:
        line += f" ± {number(float(f'{found.margin:.2g}'))}"
    if found.plain_error is not None:
        line += f", against {number(found.plain_error)} for the plain model"
    return [f"{line}."]
