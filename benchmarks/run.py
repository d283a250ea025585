"""Prints the tables of docs/performance.md. Name benchmarks to run only those."""

import sys
from importlib import import_module
from importlib.metadata import distributions

BENCHMARKS = [
    *("real.numeric", "real.flights"),
    "small.calls",
    *("arrays.peers", "arrays.limits"),
    *("files.peers", "files.limits", "files.predict", "files.growth", "files.categories"),
    *("sources.stream", "sources.folders"),
    *("models.descent", "models.lasso", "models.logistic", "models.wide", "models.huge_sparse"),
    *("families.poisson", "families.robust"),
    *("panels.simple", "panels.difficult", "panels.memory", "mixed.slopes", "mixed.crossed"),
    *("many.groups", "many.windows", "many.targets", "many.memory"),
    "automatic.speed",
    "defaults.cost",
    *("sql.numeric", "sql.automatic"),
    *("cliffs.logistic_lasso", "cliffs.sparse_ridge", "cliffs.nested", "cliffs.clusters"),
    *("cliffs.folds", "cliffs.saving", "cliffs.small_lasso", "cliffs.row_group"),
    *("cliffs.many_classes", "cliffs.long_lags", "cliffs.refusals"),
]
ON_REQUEST = ["automatic.accuracy", "arrays.threads", "files.threads"]
PACKAGES = """numpy scipy pyarrow scikit-learn statsmodels pandas polars polars-ds polars-ols glum
celer pyfixest"""


def main(wanted):
    versions = {each.name.replace("_", "-"): each.version for each in distributions()}
    print(", ".join(f"{name} {versions[name]}" for name in PACKAGES.split() if name in versions))
    print("\n| Work | leastwise | Against | Its figure | Ratio |\n" + "| --- " * 5 + "|")
    for name in BENCHMARKS + [name for name in ON_REQUEST if name in wanted]:
        module, function = name.split(".")
        if not wanted or {name, module} & set(wanted):
            getattr(import_module(module), function)()


if __name__ == "__main__":
    main(sys.argv[1:])
