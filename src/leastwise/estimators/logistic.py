"""LogisticRegression."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from msgspec import structs
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from leastwise.checks import check_number
from leastwise.errors import DataError, UsageError
from leastwise.estimators.base import Estimator, coefficients
from leastwise.inference.results.record import Fit
from leastwise.messages import speaking_python
from leastwise.numerics.arrays import Array

_NEVER = -1000.0  # a score whose probability is 0


class LogisticRegression(ClassifierMixin, Estimator):
    """Penalised logistic regression, which minimises

        C (the summed log-loss) + l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2.

    More than two classes get the multinomial loss. The parameters are scikit-learn's. The fit
    always runs to the optimum and never penalises the intercept, so only `C`, `l1_ratio`,
    `penalty`, `fit_intercept` and `class_weight` have an effect.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.dual = dual
        self.tol = tol
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _penalty(self) -> tuple[float, float]:
        """The penalty's strength relative to the summed loss, 1 / C, and its l1 ratio."""
        ratio = self.l1_ratio or 0.0
        shares = {"deprecated": ratio, "elasticnet": ratio, "l1": 1.0, "l2": 0.0, None: 0.0}
        if self.penalty not in shares:
            raise UsageError(f"penalty must be l1, l2, elasticnet or None, not {self.penalty!r}.")
        check_number("l1_ratio", ratio, 0, 1)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise UsageError("l1_ratio must be specified when penalty is elasticnet.")
        for message in self._overridden():
            warnings.warn(message, stacklevel=4)
        if self.penalty is None or self.C == math.inf:  # noqa: SIM300
            return 0.0, 0.0
        check_number("C", self.C, 0, kind="open")
        return 1 / self.C, shares[self.penalty]

    def _overridden(self) -> Iterator[str]:
        """The warnings for parameters that `penalty` overrides.

        They use scikit-learn's words, because programs filter warnings by their text.
        """
        penalty = self.penalty
        ratio = self.l1_ratio
        if penalty in ("l1", "l2", None) and 0 < (ratio or 0.0) < 1:
            yield (
                "l1_ratio parameter is only used when penalty is 'elasticnet'. "
                f"Got (penalty={penalty})"
            )
        if penalty in ("l1", "l2") and ratio not in (None, float(penalty == "l1")):
            yield f"Inconsistent values: penalty={penalty} with l1_ratio={ratio}. penalty counts."
        if penalty is None and self.C != 1:
            yield "Setting penalty=None will ignore the C and l1_ratio parameters"

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """The estimator, fitted by Newton's method.

        Separation without a penalty is a ConvergenceWarning.
        """
        data = self._data(X, y, sample_weight)
        check_classification_targets(data.y)
        self.classes_, codes = np.unique(data.y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"y has only one class, {self.classes_[0]!r}; at least two are needed.")
        weights = data.weights
        if self.class_weight is not None:
            extra = {} if weights is None else {"sample_weight": weights}
            each = compute_class_weight(self.class_weight, classes=self.classes_, y=data.y, **extra)
            weights = each[codes] * (1.0 if weights is None else weights)
        data = replace(data, y=codes, weights=weights)
        strength, share = self._penalty()
        penalty: dict[str, Any] = {}
        if strength:
            kind = {0.0: "ridge", 1.0: "lasso"}.get(share, "elastic-net")
            penalty = {"penalty": kind, "alpha": strength / data.weight, "l1_ratio": share}
        if len(self.classes_) == 2:
            self._keep_two(data.fit(self._spec(family="logistic", **penalty)).fit)
        else:
            self._keep_many(data.fit(self._spec(family="multinomial", **penalty)).fit, share)
        self.n_iter_ = np.array([self._fits[0].result.solver.iterations])
        return self

    def _keep_two(self, fit: Fit) -> None:
        """A step that sets the fitted attributes from a fit to two classes, coded as 0 and 1."""
        result = structs.replace(fit.result, positive_class=str(self.classes_[1]))
        coef, intercept = coefficients(fit)
        self._fits = [structs.replace(fit, result=result)]
        self.coef_ = coef[None]
        self.intercept_ = np.array([intercept])

    def _keep_many(self, fit: Fit, l1_share: float) -> None:
        """A step that sets the fitted attributes from a multinomial fit.

        The fit gives each class's coefficients less those of the first class, but scikit-learn has
        a row for every class. A class whose rows all have zero weight is never predicted.
        """
        seen = [int(each) for each in fit.design.target.classes or ()]
        predictor = fit.estimate.predictor
        slopes = np.vstack([np.zeros(len(predictor.shift)), predictor.coef.T])
        intercepts = np.append(0.0, predictor.anchor - predictor.shift @ predictor.coef)
        self.coef_ = np.zeros((len(self.classes_), slopes.shape[1]))
        self.intercept_ = np.full(len(self.classes_), _NEVER)
        self.coef_[seen] = slopes - _least_penalised(slopes, l1_share)
        self.intercept_[seen] = (intercepts - intercepts.mean()) * bool(self.fit_intercept)
        self._fits = [_with_classes(fit, tuple(str(self.classes_[at]) for at in seen))]

    def decision_function(self, X: Any) -> Array:
        """The log-odds of the second class; for more classes, a score for each."""
        scores = self._linear(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """The log of each class's probability, in the order of `classes_`."""
        scores = self._linear(X)
        if scores.shape[1] == 1:
            return np.asarray(special.log_expit(np.hstack([-scores, scores])))
        return np.asarray(special.log_softmax(scores, axis=1))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        scores = self.decision_function(X)
        chosen = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[chosen])


def _least_penalised(slopes: Array, l1_share: float) -> Array:
    """For each term, the number to take off every class's slope so that the penalty is least.

    That is the mean under ridge and the median under the lasso. For a mix it is the median of the
    slopes together with points to either side of their mean (Li and Osher, 2009).
    """
    count = len(slopes)
    mean = slopes.mean(axis=0)
    if l1_share == 0:
        return np.asarray(mean)
    if l1_share < 1:
        reach = np.linspace(-1, 1, count + 1)[:, None] * l1_share / (1 - l1_share)
        slopes = np.vstack([slopes, mean + reach])
    return np.asarray(np.sort(slopes, axis=0)[len(slopes) // 2])


def _with_classes(fit: Fit, classes: tuple[str, ...]) -> Fit:
    """The fit with the caller's names for the classes, in place of their integer codes."""
    design = structs.replace(fit.design, target=structs.replace(fit.design.target, classes=classes))
    named = zip(
        fit.result.terms, structs.replace(fit, design=design).coefficient_names, strict=True
    )
    terms = [structs.replace(term, name=name) for term, name in named]
    result = structs.replace(fit.result, classes=classes, terms=terms)
    return structs.replace(fit, design=design, result=result)
