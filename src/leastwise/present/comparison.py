"""Several solvers side by side."""

from leastwise.pipeline.compare import Trial
from leastwise.present.cautions import as_items, ranked
from leastwise.present.summary import wording
from leastwise.present.summary.working import loss_chart
from leastwise.present.text import Cells, Section, laid_out, number

_ITERATIONS = (0, 1, 3, 10, 100, 1000)


def comparison_table(trials: list[Trial]) -> Cells:
    """The table of each solver's time, iterations, loss and distance from the exact fit."""
    assert trials[0].fit is not None
    key = trials[0].fit.family.loss_name
    label = "MSE" if key == "mse" else "loss"
    rows = [["Solver", "Seconds", "Iterations", f"Train {label}", f"Test {label}", "Distance"]]
    for trial in trials:
        if trial.fit is None:
            rows.append([trial.label, "diverged" if trial.history else "failed"])
            continue
        solver = trial.fit.result.solver
        metrics = trial.fit.result.metrics
        steps = "-" if solver.iterations is None else f"{solver.iterations:,}"
        errors = [number(scores.get(key), 8) for scores in (metrics.train, metrics.test)]
        name = trial.label if solver.converged else f"{trial.label} *"
        rows.append([name, f"{trial.seconds:.3f}", steps, *errors, number(trial.distance, 2)])
    return rows if trials[0].fit.result.metrics.test else [row[:4] + row[5:] for row in rows]


def comparison_notes(trials: list[Trial]) -> list[str]:
    """Notes that explain the table's marks, and say why any solver failed."""
    notes = ["Distance: from the exact standardised coefficients, relative to the largest"]
    if any(trial.fit and not trial.fit.result.solver.converged for trial in trials):
        notes.append("* stopped before it converged")
    return notes + [f"{trial.label}: " + trial.error for trial in trials if trial.error]


def loss_curves(trials: list[Trial]) -> dict[str, list[float]]:
    """The history of the training loss for each gradient solver, by its label."""
    return {trial.label: trial.history for trial in trials if trial.learning_rate is not None}


def _progress(curves: dict[str, list[float]]) -> Cells:
    """The table of each solver's training loss after a few set numbers of iterations."""
    steps = [step for step in _ITERATIONS if step < max(map(len, curves.values()))]
    return [["Iterations", *(f"{step:,}" for step in steps)]] + [
        [name, *(number(curve[step]) if step < len(curve) else "ended" for step in steps)]
        for name, curve in curves.items()
    ]


def comparison(trials: list[Trial]) -> str:
    """The text that `leastwise compare` prints."""
    exact = trials[0].fit
    curves = loss_curves(trials)
    assert exact is not None
    grave, minor = ranked(exact.result.findings, exact.result)
    by_epoch = " (sgd counts epochs)" if "sgd" in curves else ""
    opening: list[Section] = [
        [wording.title(exact), *wording.setting(exact)],
        [comparison_table(trials)],
        comparison_notes(trials),
        [f"Training loss on the way{by_epoch}", _progress(curves)] if curves else [],
    ]
    of_one_solver = len({trial.solver for trial in trials[1:]}) == 1
    chart = loss_chart(curves) if of_one_solver else ""
    texts = [laid_out(opening), chart, laid_out([as_items("Findings", grave + minor)])]
    return "\n\n".join(filter(None, texts))
