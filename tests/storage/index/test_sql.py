"""A user's query: its functions, its stream of rows, and how it makes way."""

import threading
from itertools import islice

import numpy as np
import pytest

from disbench.storage.errors import StorageError
from disbench.storage.index import schema as t
from disbench.storage.index import sqlite_query
from disbench.storage.index.collector import open_index
from disbench.storage.index.sql import answering, run_query
from disbench.storage.workspace import lease

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


@pytest.fixture
def empty(workspace, monkeypatch):
    monkeypatch.setattr(lease, "_POLITE_SECONDS", 0)
    monkeypatch.setattr(sqlite_query, "_LOOK_SECONDS", 0.01)
    workspace.create()
    return workspace


def add_a_row(workspace):
    with open_index(workspace) as index:
        index.db.execute(t.collected_records.insert().values(name="new"))
        index.db.commit()


def test_functions_agree_with_numpy_on_both_databases(each_database, empty):
    random = np.random.default_rng(0)
    groups = [random.normal(1e6, 1, (size, 2)).round(3) for size in (2, 3, 10, 51)]
    rows = [f"({g}, {x}, {y})" for g, pairs in enumerate(groups) for x, y in pairs]
    rows += [f"({g}, NULL, 1)" for g in range(len(groups))]
    found = run_query(
        empty,
        f"""WITH v(g, x, y) AS (VALUES {", ".join(rows)})
        SELECT MEDIAN (x), quantile(x, 0.1), quantile(x + abs(0), 1), stddev(x), corr(x, y),
            median(x) FILTER (WHERE x > 0) - quantile(coalesce(x, NULL), 0.25), 'median(x)'
        FROM v GROUP BY g ORDER BY g""",
    ).rows
    for row, (x, y) in zip(found, (pairs.T for pairs in groups), strict=True):
        quantiles = np.quantile(x, [0.5, 0.1, 1, 0.25])
        others = [x.std(ddof=1), np.corrcoef(x, y)[0, 1], quantiles[0] - quantiles[3]]
        assert row[:6] == pytest.approx([*quantiles[:3], *others], rel=0, abs=1e-7)
        assert row[6] == "median(x)"


def test_functions_at_their_edges(each_database, empty):
    table = "WITH v(x, y) AS (VALUES (1, 0.1), (2, 0.1), (4, 0.1), (5, NULL))"
    functions = "median(x), quantile(x, 0.25), stddev(x), corr(x, x), corr(x, 1)"
    answers = [
        run_query(empty, f"{table} SELECT {functions} FROM v WHERE x < {limit}").rows[0]
        for limit in (1, 2, 3)
    ]
    assert answers == [
        (None,) * 5,
        (1, 1, None, None, None),
        pytest.approx((1.5, 1.25, 0.5**0.5, 1, None)),
    ]
    own_table = "WITH median(x) AS (SELECT 3) SELECT median(x) AS median FROM median"
    assert run_query(empty, own_table).rows == [(3,)]
    for wrong in ("quantile(x, 25)", "median('text' || x)", "quantile(x)", "median(x) OVER ()"):
        with pytest.raises(StorageError, match="from 0 to 1"):
            run_query(empty, f"{table} SELECT {wrong} FROM v")


def test_rows_come_before_the_query_ends(each_database, empty):
    with answering(empty, f"{COUNTING.format(10**15)} SELECT i FROM n") as answer:
        assert list(islice(answer.rows, 12_000)) == [(n,) for n in range(1, 12_001)]


def test_a_query_whose_reader_pauses_makes_way_and_keeps_its_answer(each_database, empty):
    query = f"{COUNTING.format(12_000)} SELECT i, (SELECT count(*) FROM collected_records) FROM n"
    with answering(empty, query) as answer:
        begun = list(islice(answer.rows, 6000))
        add_a_row(empty)
        assert [*begun, *answer.rows] == [(n, 0) for n in range(1, 12_001)]
    assert run_query(empty, "SELECT name FROM collected_records").rows == [("new",)]


def test_a_query_that_computes_makes_way(empty, monkeypatch):
    """It ends only once the other command has written."""
    writer = threading.Thread(target=add_a_row, args=[empty])

    def is_waiting():
        if not writer.ident:
            writer.start()
        return writer.is_alive()

    def add_function(connection):
        connection.create_function("is_waiting", 0, is_waiting)

    monkeypatch.setattr(sqlite_query, "add_functions", add_function)
    query = f"""{COUNTING.format("1e15 AND is_waiting()")}
        SELECT max(i) > 0, (SELECT count(*) FROM collected_records) FROM n"""
    assert run_query(empty, query).rows == [(1, 0)]


def test_rows_that_change_after_making_way_are_an_error(empty):
    with answering(empty, f"{COUNTING.format(12_000)} SELECT random() FROM n") as answer:
        add_a_row(empty)
        with pytest.raises(StorageError, match="the answer is incomplete"):
            list(answer.rows)
