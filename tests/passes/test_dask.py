"""A real Dask cluster on this machine gives the very same bits as threads."""

import os
import socket
import time

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import WorkerPlugin
from numpy.testing import assert_allclose
from oracles import coefs, mixed_frame

import leastwise as lw
from leastwise.passes.execution.runner import Monitor
from leastwise.passes.execution.running import running
from leastwise.tables.opening import open_table
from leastwise.tables.table import ReadOptions
from leastwise.tables.text import text_table


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setattr(text_table, "RANGE_BYTES", 1024)
    rng = np.random.default_rng(0)
    frame = mixed_frame(rng, 2500).assign(firm=rng.integers(0, 50, 2500))
    frame.loc[::40, "a"] = np.nan
    return frame.assign(won=frame.y + rng.normal(0, 9, 2500) > 38)


@pytest.mark.parametrize(
    "options",
    [
        {"se": "hc3", "weights": "w", "diagnose": True, "test_size": 0.2},
        {"cluster": "firm", "categorical": "firm", "missing": "impute"},
        {"penalty": "lasso", "cv": 3},
        {"target": "won", "family": "logistic", "se": "hc1"},
        {"target": "won", "family": "logistic", "firth": True, "features": "b"},
        {"target": "city", "family": "multinomial", "features": "b,y", "cluster": "firm"},
        {"target": "firm", "family": "negative-binomial", "features": "b", "exposure": "w"},
        {"family": "huber", "features": "b,city"},
        {"family": "quantile", "features": "b,city"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_same_bits_everywhere(options, client, frame, write, monkeypatch):
    monkeypatch.setattr(text_table, "RANGE_BYTES", 8192)  # a dozen parts or more, for many passes
    path, options = write(frame.to_csv(index=False)), {"target": "y", **options}
    expected = lw.fit(path, threads=1, **options).to_dict()
    assert lw.fit(path, threads=2, **options).to_dict() == expected
    assert lw.fit(path, scheduler=client, **options).to_dict() == expected


def test_other_sources(client, frame, tmp_path, small_parts):
    frame = frame[:300]
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=70)
    frame.assign(city=frame.city + "\n\n\nx").to_csv(tmp_path / "t.csv.gz", index=False)
    expected = coefs(lw.fit(frame, "y"))
    for source in (tmp_path / "t.parquet", tmp_path / "t.csv.gz", frame, dd.from_pandas(frame, 10)):
        on_cluster = lw.fit(source, "y", scheduler=client.scheduler.address)
        assert on_cluster.coef == lw.fit(source, "y").coef, type(source)
        assert_allclose(coefs(on_cluster), expected, rtol=1e-10)
    x, y = frame[["b", "w"]].to_numpy(), frame.y.to_numpy()
    assert lw.fit(x, y, scheduler=client).coef == lw.fit(x, y).coef


def test_a_bad_row_is_named_from_afar(client, frame, write, cli):
    frame = frame.astype({"b": str})
    frame.loc[[2000, 2400], "b"] = "oops"
    done = cli(
        "fit", write(frame.to_csv(index=False)), "-y", "y", "--scheduler", client.scheduler.address
    )
    assert done.status == 1 and "line 2002: column 'b' holds 'oops'" in done.err


@pytest.mark.parametrize("victims", [1, 2])
def test_killed_workers_change_nothing(client, frame, write, tmp_path, victims):
    class Assassin(WorkerPlugin):
        finished = 0

        def setup(self, worker):
            self.marker = tmp_path / f"killed-{worker.name % victims}"

        def transition(self, key, start, finish, **_):
            self.finished += finish == "memory" and str(key).startswith("_run")
            if self.finished == 3 and not self.marker.exists():
                self.marker.touch()
                os._exit(1)

    path = write(frame.to_csv(index=False))
    client.wait_for_workers(2)
    client.register_plugin(Assassin(), name="assassin")
    assert lw.fit(path, "y", scheduler=client).to_dict() == lw.fit(path, "y").to_dict()
    client.wait_for_workers(2)
    client.unregister_worker_plugin("assassin")
    assert len(list(tmp_path.glob("killed-*"))) == victims


def test_a_summary_that_is_slow_to_arrive_is_waited_for(client):
    class SlowToSend:
        def __reduce__(self):
            time.sleep(0.7)
            return str, ("arrived",)

    class Impatient(Monitor):
        looks = 0

        def passing(self, *_):
            self.looks += 1
            assert self.looks < 60, "the fetch keeps starting again"

    table = open_table({"x": [1.0, 2.0]}, ReadOptions())
    with running(1, client, Impatient()) as runner:
        assert runner.reduce(table, lambda *_: SlowToSend(), max, "Reading") == "arrived"


def test_an_unreachable_scheduler(frame):
    with socket.socket() as closed:  # bound, so that nobody else can be listening there
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(lw.FitError, match="Cannot reach a Dask scheduler"):
            lw.fit(frame, "y", scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_polars_text_and_a_workbook_reach_the_workers(client, frame, tmp_path):
    import polars as pl

    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for source in (pl.from_pandas(frame), tmp_path / "t.xlsx"):
        assert lw.fit(source, "y", scheduler=client).coef == lw.fit(source, "y").coef


def test_workers_parse_a_file_once_and_keep_nothing_afterwards(client, frame, write):
    def start_counting():
        from leastwise.tables.text.parser import Parser

        Parser.sizes, Parser.plain_parse = [], Parser.parse
        Parser.parse = lambda self, data, request: (
            Parser.sizes.append(len(data)) or Parser.plain_parse(self, data, request)
        )

    def stop_counting():
        from leastwise.passes.execution import cache
        from leastwise.tables.text.parser import Parser

        Parser.parse = Parser.plain_parse
        return sum(Parser.sizes), len(cache._WORKER_CACHES)

    path = write(frame.to_csv(index=False))
    client.run(start_counting)
    lw.fit(path, "y", cv=3, se="hc1", diagnose=True, scheduler=client)
    parsed, caches = np.sum(list(client.run(stop_counting).values()), axis=0)
    assert parsed < 2 * path.stat().st_size and caches == 0  # of five passes; a task may be stolen


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "n ~ a | city + k", "family": "poisson", "cluster": "city,k"},
        {"formula": "y ~ w | k | a ~ b + city", "se": "hac", "time": "k"},
    ],
)
def test_effects_and_instruments_give_the_same_bits(client, frame, write, small_parts, options):
    rows = frame.assign(k=frame.index % 40, n=(frame.y % 3).round())
    path = write(rows.to_csv(index=False))
    assert lw.fit(path, scheduler=client, **options).to_dict() == lw.fit(path, **options).to_dict()


@pytest.mark.parametrize("columns", [np.s_[::2], np.s_[30:0:-1], np.s_[:30]])
def test_the_bits_of_a_view_with_gaps_are_the_same_on_a_cluster(columns, client, rng, small_parts):
    x = rng.normal(size=(400, 60))[:, columns]
    y = 1.0 * (x[:, 0] + 3 * rng.normal(size=400) > 0)
    y[7] = np.nan
    assert lw.fit(x, y, scheduler=client).coef == lw.fit(x, y).coef
