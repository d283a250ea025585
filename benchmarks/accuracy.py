"""Prints the tables of docs/accuracy.md: python benchmarks/accuracy.py FOLDER_OF_NIST_SETS"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import leastwise as lw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from oracles import coefs, conditioned, digits, exact_ols, stderrs

R_FIT = """
a <- commandArgs(TRUE); d <- read.csv(a[1]); x <- as.matrix(d[-ncol(d)])
if (a[2] != "1") x <- outer(x[, 1], 1:as.integer(a[2]), "^")
cat(sprintf("%.17g", coef(if (a[3] == "True") lm(d$y ~ x) else lm(d$y ~ x - 1))))
"""


def worst_digits(found, certified):
    """Of the least accurate value; a term that was dropped has none."""
    certified = np.array(certified, dtype=float)
    if not certified.all():
        return "-"
    error = np.nan_to_num(np.abs(found / certified - 1), nan=1).max()
    return f"{np.clip(-np.log10(max(error, 1e-15)), 0, 15) + 0:.1f}"


def nist_row(path, known):
    degree, intercept = known["degree"], known["intercept"]
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    x, y = table[:, :-1] ** (np.arange(1, degree + 1) if degree > 1 else 1), table[:, -1]
    ours = lw.fit(path, "y", degree=degree, intercept=intercept, se="classical")
    learn = LinearRegression(fit_intercept=intercept).fit(x, y)
    peers = [
        np.append([learn.intercept_] * intercept, learn.coef_),
        sm.OLS(y, sm.add_constant(x) if intercept else x).fit().params,
    ]
    if shutil.which("Rscript"):
        command = ["Rscript", "-e", R_FIT.strip(), path, str(degree), str(intercept)]
        words = subprocess.check_output(command, text=True).replace("NA", "nan").split()
        peers.append(np.array(words, dtype=float))
    cells = [worst_digits(coefs(ours), known["coef"]), worst_digits(stderrs(ours), known["stderr"])]
    return cells + [worst_digits(values, known["coef"]) for values in peers]


def generated_row(condition):
    figures = []
    for seed in range(10):
        x, y = conditioned(np.random.default_rng(seed), 400, 8, condition)
        true, model = exact_ols(x.T, y)[0][1:], lw.fit(x, y)
        lapack = np.linalg.lstsq(sm.add_constant(x), y, rcond=1e-16)[0]
        found = [digits(each[1:], true, x.std(axis=0)) for each in (coefs(model), lapack)]
        figures.append([found[0], model.to_dict()["solver"]["digits"], found[1]])
    found, reported, lapack = np.min(figures, axis=0)
    return [f"{min(found, 16):.1f}", f"{reported:.0f}", f"{lapack:.1f}"]


def show(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    sets = json.loads((folder / "certified.json").read_text())
    show(
        ["Set", "leastwise", "its standard errors", "scikit-learn", "statsmodels", "R `lm`"],
        [[name.title(), *nist_row(folder / f"{name}.csv", known)] for name, known in sets.items()],
    )
    show(
        ["Condition of X", "leastwise", "`digits` reported", "LAPACK `lstsq`"],
        [[f"1e{power}", *generated_row(10.0**power)] for power in (2, 4, 6, 8, 10)],
    )
