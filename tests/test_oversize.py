"""A model that is past a limit is refused from its widths and counts, before it is built."""

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise import limits
from leastwise.design import coding, design
from leastwise.inference.covariances.jackknife import Jackknife
from leastwise.passes import batches

ROWS = 30_000
MULTINOMIAL_RIDGE = {"family": "multinomial", "penalty": "ridge"}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcy"))
    sizes = {"few": 40, "g": 300, "h": 300, "i": 3000, "j": 3000, "most": 900, "id": 10**6}
    codes = {name: rng.integers(0, size, ROWS) for name, size in sizes.items()}
    return numbers.assign(**{name: pd.Categorical(each) for name, each in codes.items()})


@pytest.fixture
def nothing_is_built(monkeypatch):
    """Fail the test if a column of the model is named or encoded."""
    encode = batches.encode

    def only_without_terms(own, *arguments):
        assert not own.terms
        return encode(own, *arguments)

    monkeypatch.setattr(batches, "encode", only_without_terms)
    for module in (coding, design):
        monkeypatch.setattr(module, "names_of", lambda term: pytest.fail("a term was named"))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ spline(a,100):spline(b,100):spline(c,100)", {}, "interaction with splines"),
        ("y ~ spline(a,100)*spline(b,100)*spline(c,100)", {}, "interaction with splines"),
        ("y ~ spline(a,200):spline(b,200)", {}, "40,000 terms on 30,000 rows.*wide matrix"),
        ("y ~ spline(a,100):spline(b,100)", {"se": "hc1"}, "5,000 terms"),
        ("y ~ spline(a):spline(b):spline(c)", {}, "5,000 terms.*cross fewer splines"),
        ("y ~ i:j", {}, "2,000,000 terms"),
        ("y ~ i:poly(a,30):poly(b,30)", {}, "2,000,000 terms"),
        ("y ~ g*h", {"se": "hc1"}, "5,000 terms"),
        ("y ~ i | g", {}, "beside absorbed or random effects"),
        ("y ~ i | g | a ~ b", {}, "beside absorbed or random effects"),
        ("y ~ i", {"cv": 100}, "summaries for the folds"),
        ("few ~ g", {"family": "multinomial"}, "5,000 terms.*ridge"),
        ("most ~ id", MULTINOMIAL_RIDGE, "all the equations"),
    ],
    ids=str,
)
def test_the_refusal_comes_first(frame, nothing_is_built, formula, options, words):
    with pytest.raises(lw.DataError, match=words):
        lw.fit(frame, formula=formula, **options)


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("LEVEL_BYTES", "y ~ a + b | i", {}),
        ("CLASS_CELLS", "few ~ g", MULTINOMIAL_RIDGE),
        ("SUMMARY_TERMS", None, {"features": "a,b,c", "degree": [1, 30], "se": "hc1"}),
    ],
)
def test_a_lowered_limit_comes_first(frame, nothing_is_built, monkeypatch, name, formula, options):
    monkeypatch.setattr(limits, name, limits.Limit(50, "of these"))
    with pytest.raises(lw.DataError, match="50 of these"):
        lw.fit(frame, None if formula else "y", formula=formula, **options)


def test_a_jackknife_is_refused_before_its_matrices(frame, monkeypatch):
    monkeypatch.setattr(Jackknife, "_sum", lambda *_: pytest.fail("a matrix was made"))
    with pytest.raises(lw.DataError, match="clusters for a jackknife"):
        lw.fit(frame, formula="y ~ g", cluster="i", se="hc3")
