"""What goes with what, where that depends on terms that a formula shows only once it is parsed."""

from leastwise.design.plan import Plan
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import UsageError


def check_plan(plan: Plan, spec: ModelSpec) -> None:
    """Refuse the options that the plan's terms cannot take."""
    _check_panel(plan, spec)
    if len(plan.clusters) > 1 and spec.errors.kind == "hc3":
        raise UsageError("The jackknife takes one --cluster column. For several, use --se hc1.")
    if spec.updatable:
        _check_updatable(plan, spec)
    if spec.steps:
        _check_steps(plan, spec)
    if not any(atom.spline == 0 for atom in plan.splines):
        return
    for asked, option in (
        (not spec.family.smooths, spec.family.title),
        (spec.penalty.present, "--penalty"),
        (spec.solver.name != "auto", "another solver"),
        (spec.split.leave_one_out, "--cv loo"),
        (plan.endogenous, "instruments"),
    ):
        if asked:
            raise UsageError(
                f"spline(x) chooses its own smoothness, which does not go with {option}. Give it "
                "degrees of freedom, as in spline(x, 4)."
            )


def _check_panel(plan: Plan, spec: ModelSpec) -> None:
    if plan.endogenous and not spec.family.quadratic:
        raise UsageError("Instruments are for --family linear, by two-stage least squares.")
    if plan.effects and not spec.family.absorbs:
        raise UsageError(
            "Effects can be absorbed under --family linear, poisson or logistic, without --firth. "
            "For another model, give them as terms, with C(...)."
        )
    if not (plan.effects or plan.endogenous):
        return
    what = "instruments" if plan.endogenous else "absorbed effects"
    as_terms = "" if plan.endogenous else ", or give the effects as terms, with C(...)"
    for asked, option, remedy in (
        (spec.penalty.present, "--penalty", f"Leave it out{as_terms}"),
        (len(spec.degrees) > 1, "several values of --degree", "Give one"),
        (spec.split.cross_validates, "--cv", f"Use --test-size{as_terms}"),
        (spec.solver.name != "auto", "another solver", "Use fit with --solver auto"),
    ):
        if asked:
            raise UsageError(f"A model with {what} does not take {option}. {remedy}.")
    if len(plan.effects) > 1 and spec.errors.kind in ("hc2", "hc3") and not plan.clusters:
        raise UsageError(
            f"A model with several absorbed effects does not take --se {spec.errors.kind}, since "
            "its rows' leverage is not known. Use --se hc1."
        )


def _check_updatable(plan: Plan, spec: ModelSpec) -> None:
    for asked, what in (
        (not spec.family.quadratic, f"--family {spec.family.name}"),
        (spec.auto, "--auto"),
        (spec.penalty.chooses_alpha, "a penalty without --alpha"),
        (len(spec.degrees) > 1, "several values of --degree"),
        (spec.split.cross_validates, "--cv"),
        (spec.split.test_size, "--test-size"),
        (plan.clusters, "--cluster"),
        (spec.errors.kind != "classical", f"--se {spec.errors.kind}"),
        (spec.rows.fills, f"--missing {spec.rows.missing}"),
        (spec.rows.min_count, "--min-count"),
        (spec.solver.name != "auto", f"--solver {spec.solver.name}"),
        (spec.solver.tol is not None or spec.solver.max_iter, "--tol or --max-iter"),
        (plan.splines, "a spline"),
        (plan.effects, "absorbed effects"),
        (plan.endogenous, "instruments"),
    ):
        if asked:
            raise UsageError(
                f"A model with {what} cannot be updated exactly without its earlier rows. "
                "--updatable is for least squares, and for a penalty at a fixed --alpha."
            )


def _check_steps(plan: Plan, spec: ModelSpec) -> None:
    for asked, what in (
        (spec.auto, "--auto"),
        (not (spec.family.quadratic or spec.solver.by_gradient), f"--family {spec.family.name}"),
        (spec.penalty.l1_ratio > 0, f"--penalty {spec.penalty.kind}"),
        (any(atom.spline == 0 for atom in plan.splines), "spline(x)"),
        (plan.effects, "absorbed effects"),
        (plan.endogenous, "instruments"),
    ):
        if asked:
            raise UsageError(
                f"--steps has no working to show for {what}. It is for least squares and ridge, "
                "and for a logistic model with --solver gd."
            )
