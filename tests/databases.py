"""Runs exported SQL in each database. PostgreSQL is a real server, started here on 127.0.0.1."""

import atexit
import functools
import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi
from numpy.testing import assert_allclose

DIALECTS = ["duckdb", "sqlite", "postgres"]
INITDB = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
ERRORS = (duckdb.Error, sqlite3.Error, dbapi.Error)


@functools.cache
def postgres():
    """The address of this process's own server, which stops when the tests end."""
    if not INITDB:
        pytest.skip("no PostgreSQL server is installed")
    programs, folder = Path(INITDB).resolve().parent, tempfile.mkdtemp(prefix="postgres-")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *arguments):
        command = [programs / program, "-D", f"{folder}/data", *arguments]
        subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-locale", "--no-sync")
    settings = f"-h 127.0.0.1 -p {port} -k {folder} -F -c TimeZone=Asia/Tokyo -c DateStyle=German"
    run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", settings)
    atexit.register(shutil.rmtree, folder)
    atexit.register(run, "pg_ctl", "stop", "--mode=immediate")
    return f"postgresql://test@127.0.0.1:{port}/postgres"


def selected(sql, dialect, frame):
    """The expression's value for each row of the frame."""
    if dialect == "postgres":
        with dbapi.connect(postgres()) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("t", pa.table(frame.reset_index(drop=True)), temporary=True)
            return [row[0] for row in cursor.execute(f"SELECT {sql} FROM t").fetchall()]
    with closing(duckdb.connect() if dialect == "duckdb" else sqlite3.connect(":memory:")) as db:
        if dialect == "duckdb":
            db.register("frame", pa.table(frame.reset_index(drop=True)))
            db.execute("CREATE TABLE t AS SELECT * FROM frame")
        else:
            frame.to_sql("t", db, index=False)
        return [row[0] for row in db.execute(f"SELECT {sql} FROM t").fetchall()]


def evaluated(sql, dialect, frame):
    """The same as numbers, with NaN for NULL."""
    values = selected(sql, dialect, frame)
    assert all(value is None or np.isfinite(value) for value in values)
    return np.array(values, dtype=float)


def in_each_database(model, frame, **options):
    """The model's predictions by its SQL, in each database that is at hand."""
    for dialect in DIALECTS if INITDB else DIALECTS[:-1]:
        yield pd.Series(selected(model.to_sql(dialect, **options), dialect, frame))


def assert_sql_gives(expected, model, frame):
    for found in in_each_database(model, frame):
        assert_allclose(found.astype(float), expected, atol=1e-9)
