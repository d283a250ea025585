"""The hold on BLAS's threads, in processes that have not imported SciPy yet."""

import os
import subprocess
import sys

import pytest

MANY_CURVES = """
import hashlib, numpy as np, leastwise as lw
x = np.random.default_rng(0).normal(size=(600, 13))
table = {f"x{at}": x[:, at] for at in range(12)} | {"y": np.sin(x).sum(axis=1)}
formula = "y ~ " + " + ".join(f"spline(x{at})" for at in range(12))
for _ in range(2):
    print(hashlib.sha256(lw.fit(table, formula=formula).predict(table).tobytes()).hexdigest())
"""


def printed(code):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()


def test_the_bits_do_not_depend_on_what_was_imported_first():
    hashes = printed(MANY_CURVES) + printed("import scipy.linalg" + MANY_CURVES)
    assert len(hashes) == 4 and len(set(hashes)) == 1


@pytest.mark.parametrize("module", ["linalg", "optimize", "sparse.linalg"])
def test_a_blas_that_any_thread_loads_during_a_fit_is_held_and_then_let_go(module):
    code = f"""
import sys, threading, threadpoolctl
from leastwise.numerics.blas import one_blas_thread, scipy_module
def threads():
    return max(e["num_threads"] for e in threadpoolctl.threadpool_info() if e["user_api"] == "blas")
before = threads()
with one_blas_thread():
    print("scipy" in sys.modules)
    worker = threading.Thread(target=scipy_module, args=["{module}"])
    worker.start()
    worker.join()
    print(threads())
print(all(e["num_threads"] == before for e in threadpoolctl.threadpool_info()))
"""
    assert printed(code) == ["False", "1", "True"]


def test_a_fit_on_another_thread_than_the_last_is_held_too():
    code = """
import threading, threadpoolctl
from leastwise.numerics.blas import one_blas_thread
def fit():
    with one_blas_thread():
        print(max(each["num_threads"] for each in threadpoolctl.threadpool_info()))
fit()
threading.Thread(target=fit).start()
"""
    assert printed(code) == ["1", "1"]
