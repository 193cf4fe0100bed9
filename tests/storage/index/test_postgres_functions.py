"""Calls that PostgreSQL would refuse, or answer with its rounding errors."""

import pytest

from disbench.storage.index.sql import run_query

TABLE = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 11),
    v AS (SELECT nullif(i, 11) AS i, CAST(0.1 + i / 11 AS DOUBLE PRECISION) AS x FROM n)"""


def test_constants_filters_and_rounding(each_database, workspace):
    workspace.create()
    calls = {
        "corr(x, i)": None,  # x is constant wherever i has a value
        "corr(i, x) /* corr( */ FILTER (WHERE i > 1)": None,
        "stddev(x) FILTER (WHERE i > 0)": 0,
        "stddev(x) FILTER (WHERE i = 1)": None,
        "round(corr(i, -i * 0.3), 3)": -1,
        "ROUND(median(i / 3.0 -- a third, or so\n), 2)": 1.83,
        "'round(x, 2)'": "round(x, 2)",
    }
    assert run_query(workspace, f"{TABLE} SELECT {', '.join(calls)} FROM v").rows == [
        tuple(calls.values())
    ]


def test_postgresql_keeps_its_titles_and_windows(postgres, workspace):
    workspace.create()
    answer = run_query(workspace, f"{TABLE} SELECT corr(i, i), stddev(i) FROM v")
    assert answer.columns == ["corr", "stddev"]
    answer = run_query(workspace, f"{TABLE} SELECT stddev(i) OVER () FROM v WHERE i < 3")
    assert answer.rows == [(pytest.approx(0.5**0.5),)] * 2
