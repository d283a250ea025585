"""Models of arrays, which skip the steps for each column, against frames and known answers."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from oracles import coefs, findings, stderrs

import leastwise as lw


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"missing": "mark"}, {"drop": "x1"}])
def test_an_array_gives_the_result_of_a_frame_of_its_columns(options, rng):
    x, y, weights = rng.normal(size=(90, 3)), rng.normal(size=90), rng.uniform(1, 2, 90)
    x[4, 2] = np.nan
    of_array = lw.fit(x, y, weights=weights, **options)
    of_frame = lw.fit(pd.DataFrame(x).add_prefix("x"), y, weights=weights, **options)
    assert list(of_array.coef) == list(of_frame.coef) and of_array.findings == of_frame.findings
    assert_allclose(coefs(of_array), coefs(of_frame), rtol=1e-13)


def test_a_wide_model_makes_its_records_late_and_holds_no_rows(rng, tmp_path):
    x, y = rng.normal(size=(20, 1500)), rng.normal(size=20)
    centred = x - x.mean(axis=0)
    true = centred.T @ np.linalg.solve(centred @ centred.T + 20 * np.eye(20), y - y.mean())
    model = lw.fit(x, y, penalty="ridge", alpha=1.0, standardize=False)
    rows, alive = x.copy(), weakref.ref(x)
    x[:] = 0
    del x
    gc.collect()
    assert alive() is None
    model.save(tmp_path / "model.json")
    for each in (model, lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(coefs(each)[1:], true, atol=1e-13)
        assert_allclose(each.predict(rows), centred @ true + y.mean(), atol=1e-12)


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_a_few_rows_get_the_predictions_and_the_warning_that_they_get_among_many(family, rng):
    x = rng.normal(size=(200, 14))
    model = lw.fit(x, rng.poisson(2, 200), family=family)
    x[1, 3], x[2, 5], x[3, 7] = np.nan, np.inf, 50
    said = r"range of x7 \(1\).*No prediction for 2 of .*x5 \(1\).*missing value: x3 \(1\)"
    with pytest.warns(lw.LeastwiseWarning, match=said):
        few = model.predict(x[:5])
    with pytest.warns(lw.LeastwiseWarning, match=said):
        assert_array_equal(few, model.predict(x)[:5])
    eta = coefs(model)[0] + x[0] @ coefs(model)[1:]
    assert (
        model.predict(x[:1])[0]
        == few[0]
        == pytest.approx(eta if family == "linear" else np.exp(eta))
    )


def test_a_model_with_an_exposure_beside_its_array_opens_again(rng, tmp_path):
    x, exposure = rng.normal(size=(300, 3)), rng.uniform(1, 2, 300)
    y = rng.poisson(2 * exposure)
    lw.fit(x, y, family="poisson", exposure=exposure).save(tmp_path / "model.json")
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), exposure=exposure).fit()
    assert_allclose(lw.load(tmp_path / "model.json").predict(np.c_[x, exposure]), peer.mu)


@pytest.mark.parametrize("options", [{"se": "hc1"}, {"cluster": np.arange(300) % 40}])
def test_a_fit_with_no_residual_at_all_has_no_robust_errors(options, rng):
    x = rng.integers(50, size=(300, 3)).astype(float)
    model = lw.fit(x, x[:, 2], **options)
    assert np.isnan(stderrs(model)).all() and "no-standard-errors" in findings(model)
