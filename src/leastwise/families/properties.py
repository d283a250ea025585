"""The properties that one piece of a model can need of the others.

A piece is a family, or a stage such as absorbed effects, a penalty or a kind of standard errors.
Each piece declares the properties that it lacks, with a reason, and a stage also those that it
needs. `design.spec.combinations` makes the refusals, and the manual's table, from these.
"""

from enum import Enum, auto


class Property(Enum):
    """Something that holds for plain least squares, and that a stage may rest on."""

    NEWTON_STEPS = auto()  # near any point, the loss is a weighted least-squares problem
    LIKELIHOOD = auto()  # the loss is minus the log of a likelihood, or of a quasi-likelihood
    ONE_PREDICTOR = auto()  # each row has a single linear predictor
    ONE_SLOPE = auto()  # each term has a single slope
    SQUARED_ERROR = auto()  # the loss is the squared error of a linear mean
    FIXED_SUMS = auto()  # the fit follows from one Gram matrix, which more rows only add to
    PLAIN_MATRIX = auto()  # the fit is a solve of the model matrix, with nothing around it
    BOUNDED_CURVATURE = auto()  # no row's curvature passes a known number
    MINIMISED_LOSS = auto()  # the coefficients minimise the loss of the model's residuals
    UNCORRECTED = auto()  # the slopes are reported as they were found, with no bias taken off
    ZERO_SCORES = auto()  # at the true coefficients, each row's score has a mean of zero
    ROW_ERRORS = auto()  # the fit weighs each row by itself, with no model of shared errors
    LEVERAGE = auto()  # each row's residual is its error times about 1 - leverage
    NAMED_TERMS = auto()  # the terms, and how they are shrunk, are those that the user gave
    CLOSED_FORM = auto()  # the coefficients are a fixed linear function of the target


Reasons = dict[Property, str]  # each completes "..., since ", and is a clause that stands alone
