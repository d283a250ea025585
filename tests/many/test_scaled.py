"""scale() beside many fits and lags, against columns that pandas scales."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw


@pytest.fixture
def table(rng):
    g = np.repeat(np.arange(60), 8)
    x = rng.normal(g, 1 + g / 10)
    return pd.DataFrame({"g": g, "t": np.arange(len(g)), "x": x, "y": x + rng.normal(size=len(g))})


def line(x, y):
    return np.polyfit((x - x.mean()) / x.std(), y, 1)[::-1]


def test_each_of_many_groups_has_its_own_scale(table):
    models = lw.fit_each(table, formula="y ~ scale(x)", by="g", se="classical")
    assert_allclose(models.coef, [line(rows.x, rows.y) for _, rows in table.groupby("g")], 1e-9)


def test_each_of_many_windows_has_its_own_scale(table):
    models = lw.fit_each(table[:100], formula="y ~ scale(x)", window=30, se="classical")
    windows = (table[start : start + 30] for start in range(71))
    assert_allclose(models.coef, [line(rows.x, rows.y) for rows in windows], 1e-9)


def test_a_lag_of_a_scaled_column_is_scaled_by_all_the_rows(table, tmp_path):
    scaled = ((table.x - table.x.mean()) / table.x.std()).shift()
    expected = np.polyfit(scaled[1:], table.y[1:], 1)[::-1]
    table.to_csv(path := tmp_path / "table.csv", index=False)
    for data in (table, path):
        model = lw.fit(data, formula="y ~ lag(scale(x))", time="t")
        assert_allclose(list(model.coef.values()), expected, 1e-9)
