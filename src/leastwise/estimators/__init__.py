"""scikit-learn estimators over the leastwise core. Changing the import line is enough.

>>> from leastwise.estimators import Ridge
>>> Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).coef_
array([1.])
"""

from importlib.util import find_spec

from leastwise.errors import MissingExtraError

if find_spec("sklearn") is None:
    raise MissingExtraError("leastwise.estimators", "sklearn")

from leastwise.estimators.descent import GradientDescentRegressor
from leastwise.estimators.glm import GammaRegressor, PoissonRegressor, TweedieRegressor
from leastwise.estimators.lasso import ElasticNet, Lasso
from leastwise.estimators.lasso_cv import ElasticNetCV, LassoCV
from leastwise.estimators.least_squares import LinearRegression, Ridge
from leastwise.estimators.logistic import LogisticRegression
from leastwise.estimators.ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GradientDescentRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "TweedieRegressor",
]
