"""The reduction of a linear mixed model, whose random effects are eliminated by their sums.

One pass after that of least squares sums the rows by level. The variances, the coefficients and
each level's effects all follow from those sums, by `numerics.solvers.mixed`.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.design import Design, RandomEffects
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import DataError, listing
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.optimum import Information, Mixed, Optimum
from leastwise.fitting.random.identification import check_identified
from leastwise.fitting.random.satterthwaite import Satterthwaite
from leastwise.fitting.random.sums import Summed, summed
from leastwise.fitting.reductions.intercept import Intercept
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.solve import Solver, check_determined
from leastwise.numerics.arrays import EPSILON, row_lengths
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.mixed.deviance import Deviance, Point
from leastwise.numerics.solvers.mixed.search import Minimum, Search
from leastwise.passes.model_frame import ModelFrame

_LEAST_NOISE = 1e-12  # as a share of the squares that least squares leaves
_SEARCH_ERROR = 1e-7  # of a coefficient, in its standard errors
# With more numbers than this, a factor has so many levels that the coefficients' errors are slight
# beside theirs, and the part that they share is not saved.
_MOST_SHARES = 200_000


class RandomEffectsReduction(Intercept):
    """A reduction for least squares alone. The design of `sample` holds no effects' values."""

    chooses_precision = True

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        if sample.design.random[0].values is not None:
            bare = tuple(RandomEffects(e.group, e.terms, e.blocks) for e in sample.design.random)
            sample = sample.redesigned(sample.design.alike(random=bare))
        super().__init__(sample, family, penalty)

    @classmethod
    def needs(cls, family: Family, penalty: PenaltySpec, solver: SolverSpec) -> Needs:
        return Needs(gram=True, centred_powers=True, precision=True)

    @classmethod
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        remedy = "Give its large categories as groups too, as in (1 | g)."
        limits.TERMS_BESIDE_EFFECTS.check(design.width, "The model", remedy)
        variances = sum(each.parameters for each in design.random)
        limits.VARIANCES.check(variances, "The model", "Use fewer random slopes.")
        count = sum(each.width * len(each.group.levels) for each in design.random)
        limits.LEVEL_BYTES.check(8 * (design.width + 2) * count, "The model", "Use fewer terms.")

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        sample = self.sample
        columns = sample.columns
        check_determined(columns)
        plain = cholesky.solve(sample.system, solver.penalty)
        assert plain.root is not None and sample.moments is not None
        basis = columns.basis(plain.root)
        sums = summed(sample, LinearPredictor.of(columns.shift[:-1], plain), basis)
        check_identified(sample.design.random, sums.equations, columns.rows)
        deviance = Deviance(sums.equations, columns.rows, restricted=not solver.spec.ml)
        squares = float(sums.equations.gram[-1, -1])
        found = (
            Search(deviance).minimum() if squares > 1e-24 * sample.system.total_squares else None
        )
        if found is None or found.point.variance * deviance.df < _LEAST_NOISE * squares:
            raise _no_noise(sample.design)
        point = found.point
        root = basis @ point.root
        move = basis @ point.coef
        shrunk = squares / (point.variance * deviance.df)  # by which factor the sums cancelled
        errors = row_lengths(root[1:]) * columns.scale * math.sqrt(point.variance)
        solution = replace(
            plain,
            name="reml" if deviance.restricted else "maximum-likelihood",
            coef=plain.coef + move[1:],
            anchor=plain.anchor + move[0],
            error=plain.error + errors.max(initial=0.0) * (_SEARCH_ERROR + 100 * EPSILON * shrunk),
            converged=found.converged,
            iterations=found.steps,
        )
        # The deviance is of orthonormal terms and unit weights, and R's is of those as they are.
        constant = -sample.moments.log_weights
        kept = np.append(columns.intercept, plain.kept)
        of_terms = -2 * float(np.linalg.slogdet(basis[kept])[1]) * deviance.restricted
        unrestricted = point.deviance
        if deviance.restricted:
            unrestricted = Search(replace(deviance, restricted=False)).least_near(found) or math.nan
        effects = [point.of_residual(each) for each in point.eliminated.effects]
        mixed = Mixed(
            random=_with_values(sample.design.random, sums, point),
            log_likelihood=-(point.deviance + of_terms + constant) / 2,
            ml_log_likelihood=-(unrestricted + constant) / 2,
            lost=found.lost,
            is_flat=found.curvature.is_flat,
            variances=[point.variance * np.square(each).sum(axis=0) for each in point.roots],
            means=[
                float(np.sum(u * z)) / columns.weight
                for u, z in zip(effects, sums.totals, strict=True)
            ],
        )
        information = Information(
            root, dispersion=point.variance, satterthwaite=_satterthwaite(found, deviance.df)
        )
        residuals = map(point.of_residual, point.eliminated.residuals)
        shrinkage = sum(np.sum(u * a) for u, a in zip(effects, residuals, strict=True))
        return Optimum(
            sample=sample,
            family=family,
            solution=solution,
            problem=sample.system,
            precise=True,
            information=lambda weigh: information,
            residual_squares=float(point.variance * deviance.df - shrinkage),
            mixed=mixed,
        )


def _satterthwaite(found: Minimum, df: int) -> Satterthwaite:
    point = found.point
    inverse = np.linalg.inv(point.root * math.sqrt(point.variance))
    changes = inverse @ found.curvature.uncertainties() @ inverse.T
    return Satterthwaite(changes.reshape(-1, len(inverse)), df)


def _with_values(
    bare: tuple[RandomEffects, ...], sums: Summed, point: Point
) -> tuple[RandomEffects, ...]:
    """The random effects with their values and errors, for the columns as the user wrote them."""
    errors = sums.equations.errors(point.eliminated)
    bases = sums.bases
    # Each level keeps the mean over its cells of its covariance with each later factor.
    for pair in sums.equations.pairs:
        count = len(bare[pair.factors[0]].group.levels)
        means = np.zeros((count, *pair.sums.shape[1:]))
        np.add.at(means, pair.levels[0], errors[pair.factors])
        cells = np.bincount(pair.levels[0], minlength=count)
        errors[pair.factors] = means / np.maximum(cells, 1)[:, None, None]
    deviation = math.sqrt(point.variance)
    fitted = []
    for k, (random, basis) in enumerate(zip(bare, bases, strict=True)):
        effects = np.tensordot(basis, point.eliminated.effects[k], 1)
        blocks = [basis @ errors[k, j] @ bases[j].T for j in range(k, len(bare))]
        shares = (deviation * point.root.T @ effects[:, :-1]).transpose(2, 0, 1)
        fitted.append(
            structs.replace(
                random,
                values=np.ascontiguousarray(point.of_residual(effects).T),
                root=deviation * basis @ point.roots[k],
                errors=point.variance * np.concatenate(blocks, axis=2).reshape(len(shares), -1),
                shares=shares.reshape(len(shares), -1) if shares.size <= _MOST_SHARES else None,
            )
        )
    return tuple(fitted)


def _no_noise(design: Design) -> DataError:
    names = listing([each.group.name for each in design.random])
    return DataError(
        f"The terms and the effects of {names} fit {design.target.name} all but exactly, so there "
        "is no noise to weigh those effects against. If the target is the same in all the rows "
        "of a group, keep one row for each group, and leave out the random effects."
    )
