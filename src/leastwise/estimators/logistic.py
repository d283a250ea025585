"""LogisticRegression."""

import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from msgspec import structs
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from leastwise.checks import check_number
from leastwise.errors import DataError, UsageError
from leastwise.estimators.base import Data, Estimator, coefficients
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import choose_shift
from leastwise.passes.gather import as_operator
from leastwise.passes.model_frame import learn_design
from leastwise.present.text import number, table
from leastwise.solvers import multinomial
from leastwise.spec.keywords import speaking_python

_NOT_CONVERGED = "The multinomial fit found no finite minimum. Are the classes separated? Lower C."


class LogisticRegression(ClassifierMixin, Estimator):
    """Minimises C times the summed log-loss, plus l1_ratio |w|_1 + (1 - l1_ratio) / 2 |w|^2.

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
        self.penalty, self.C, self.l1_ratio = penalty, C, l1_ratio
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.dual, self.tol, self.intercept_scaling = dual, tol, intercept_scaling
        self.random_state, self.solver, self.max_iter = random_state, solver, max_iter
        self.verbose, self.warm_start, self.n_jobs = verbose, warm_start, n_jobs

    def _penalty(self) -> tuple[float, float]:
        """Its strength beside the summed loss, and its l1 share."""
        ratio = self.l1_ratio or 0.0
        shares = {"deprecated": ratio, "elasticnet": ratio, "l1": 1.0, "l2": 0.0, None: 0.0}
        if self.penalty not in shares:
            raise UsageError(f"penalty must be l1, l2, elasticnet or None, not {self.penalty!r}.")
        check_number("l1_ratio", ratio, 0, 1)
        if self.penalty is None or self.C == math.inf:  # noqa: SIM300
            return 0.0, 0.0
        check_number("C", self.C, 0, kind="open")
        return 1 / self.C, shares[self.penalty]

    @speaking_python()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by Newton's method. Separation without a penalty is a ConvergenceWarning."""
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
        self._names = data.names
        strength, share = self._penalty()
        if len(self.classes_) == 2:
            self._fit_two(data, strength, share)
        else:
            self._fit_many(data, strength, share)
        return self

    def _fit_two(self, data: Data, strength: float, share: float) -> None:
        penalty: dict[str, Any] = {}
        if strength:
            kind = {0.0: "ridge", 1.0: "lasso"}.get(share, "elastic-net")
            penalty = {"penalty": kind, "alpha": strength / data.weight, "l1_ratio": share}
        fit = data.fit(self._spec(family="logistic", **penalty)).fit
        # The core saw the classes as 0 and 1.
        result = structs.replace(fit.result, positive_class=str(self.classes_[1]))
        fit = structs.replace(fit, result=result)
        coef, intercept = coefficients(fit)
        self._fits, self.coef_, self.intercept_ = [fit], coef[None], np.array([intercept])
        self.n_iter_ = np.array([fit.result.solver.iterations])

    def _fit_many(self, data: Data, strength: float, share: float) -> None:
        with data.frame(self._spec()) as (frame, spec):
            rows = frame.dataset.encoded(learn_design(frame, spec, degree=1))
            first = rows.first()
            assert first is not None
            shift = choose_shift(first.x, first.y)
            matrix = as_operator(
                rows, shift if self.fit_intercept else 0 * shift, self.fit_intercept
            )
            l1, l2 = strength * share, strength * (1 - share)
            found = multinomial.solve(matrix, len(self.classes_), l1, l2)
        if not found.converged:
            warnings.warn(_NOT_CONVERGED, ConvergenceWarning, stacklevel=3)
        self._fits, self.coef_, self.intercept_ = [], found.coef.T, found.intercepts
        self.n_iter_, self._converged = np.array([found.iterations]), found.converged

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

    def summary(self) -> str:
        """The text that `leastwise fit` would print; for more classes, their coefficients."""
        if text := super().summary():
            return text
        values = np.column_stack([self.intercept_, self.coef_]).T.tolist()
        named = zip(["intercept", *self._names], values, strict=True)
        rows = [[name, *map(number, row)] for name, row in named]
        lines = table([["Term", *(ascii(str(each))[1:-1] for each in self.classes_)], *rows])
        ending = [] if self._converged else ["", _NOT_CONVERGED]
        return "\n".join(["Multinomial logistic regression", "", *lines, *ending])
