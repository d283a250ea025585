"""The training range of each number, and what prediction says of rows outside it."""

import numpy as np
import pytest
from oracles import ROOT
from scipy import sparse

import leastwise as lw

TRAINING = {"x": [0, 10, 20, 40], "g": list("abab"), "y": [1, 2, 2, 5]}


def test_predict_counts_them_and_can_withhold_them(cli, write, tmp_path):
    lw.fit(TRAINING).save(model := tmp_path / "m.json")
    new = write("x,g\n50,a\n50.5,a\n-10.5,b\n900,c\n")
    done = cli("predict", model, new)
    assert "2 of 4 rows lie well outside the training range of x" in done.err
    statuses = [line.split(",")[-1] for line in done.out.splitlines()[1:]]
    assert statuses == ["ok", "extrapolated: x", "extrapolated: x", "unseen level: g"]
    done = cli("predict", model, new, "--within-range")
    assert done.out.count(",,outside range: x") == 2 and "lie well outside" not in done.err
    withheld = lw.load(model).predict(new, within_range=True)
    assert np.isnan(withheld).tolist() == [False, True, True, True]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(9001, 7), (30, 600)])
def test_the_range_is_that_of_the_training_rows(shape, layout, rng):
    x = rng.uniform(1, 2, shape) * (rng.random(shape) < [1, *[0.5] * (shape[1] - 1)])
    x[-1] = 50
    options = {"test_size": 0.1, "split": "ordered", "penalty": "ridge", "alpha": 1.0}
    model = lw.fit(layout(x), rng.normal(size=len(x)), **options)
    training = x[: model.to_dict()["rows"]["used"]]
    low, high = training.min(axis=0), training.max(axis=0)
    rows = [
        end + side * (high - low)
        for end, s in ((low, -1), (high, 1))
        for side in (0.24 * s, 0.26 * s)
    ]
    withheld = np.isnan(model.predict(layout(np.array(rows)), within_range=True))
    assert withheld.tolist() == [False, True, False, True]


def test_format_1_has_no_ranges_and_says_so(cli):
    folder = ROOT / "tests" / "models" / "format-1"
    done = cli("predict", folder / "linear.json", folder / "rows.csv", "--within-range")
    assert done.status == 2 and "no training ranges" in done.err


def test_a_tsv_has_tabs(cli, write, tmp_path):
    lw.fit(TRAINING).save(model := tmp_path / "m.json")
    cli("predict", model, write('x,g,n\n1,a,"p,\tq"\n'), "-o", tmp_path / "out.tsv")
    header, row = (tmp_path / "out.tsv").read_text().splitlines()
    assert header == "x\tg\tn\tprediction\tprediction_status" and row.startswith('1\ta\t"p,\tq"\t')
