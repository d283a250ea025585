"""How often default 90% prediction intervals hold the held-out rows of real tables.

Each table is split at random into three quarters to fit and one to judge, several times if it is
small. The shares are of all the judged rows, and of the fifths with the lowest and the highest
predictions. `python benchmarks/real_intervals.py plain lasso` runs only those models.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from automatic import AMOUNTS, tables

import leastwise as lw

LEVEL = 0.9
JUDGED_ROWS = 2000  # or as near as `MOST_SPLITS` gets
MOST_SPLITS = 12
MODELS = {
    "plain": {"missing": "mark", "min_count": 1},
    "lasso": {"missing": "mark", "min_count": 1, "penalty": "lasso"},
    "auto": {"auto": True},
}


def coverage(frame, target, options):
    """The shares held of all the judged rows, of the lowest fifth and of the highest."""
    shares = []
    for seed in range(min(-(-4 * JUDGED_ROWS // len(frame)), MOST_SPLITS)):
        test = np.random.default_rng(seed).random(len(frame)) < 0.25
        model = lw.fit(frame[~test], target, **options)
        rows = pd.DataFrame(model.predict_table(frame[test], interval=LEVEL))
        rows = rows.assign(y=frame[target][test].to_numpy()).dropna().sort_values("prediction")
        held = rows.y.between(rows.prediction_lower, rows.prediction_upper).to_numpy()
        fifths = np.array_split(held, 5)
        shares.append([held.mean(), fifths[0].mean(), fifths[-1].mean()])
    return np.mean(shares, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    for model in sys.argv[1:] or MODELS:
        found = {name: coverage(*rest, MODELS[model]) for name, *rest in tables(AMOUNTS)}
        table = pd.DataFrame(found, index=["all", "lowest fifth", "highest fifth"]).T
        table = pd.concat([table, table.agg(["min", "mean", "max"])])
        print(f"\n{model}\n{(100 * table).round(1)}", flush=True)
