"""SQLite reads an unknown name in double quotes as text. disbench does so only in comparisons."""

import warnings

import pytest

import disbench
from disbench.storage.workspace.folder import Workspace
from support.importing import import_table

TABLE = "dataset,method,seed,model.width,mig\nd,a,0,8,0.25\nd,a,0,16,0.5\nd,b,0,8,0.75\n"


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("quoted") / "workspace")
    import_table(workspace, TABLE, study="mine")
    return lambda query: disbench.query(query, workspace.root)


@pytest.mark.parametrize(
    "query",
    [
        'SELECT avg("mgi") FROM results_wide',
        'SELECT "mgi" FROM results_wide',
        'SELECT mig FROM results_wide ORDER BY "mgi"',
        'SELECT avg(mig) FROM results_wide GROUP BY "mgi"',
        'SELECT rank() OVER (PARTITION BY "mgi") FROM results_wide',
        'SELECT "mgi" FROM results_wide WHERE study = "mgi"',
        'SELECT mig FROM results_wide WHERE study = "mine" AND "mgi" > 0.5',
        'SELECT r."mgi" FROM results_wide r',
        ';WITH t AS (SELECT "mgi" FROM results_wide) SELECT * FROM t',
        *(
            f"SELECT mig FROM results_wide WHERE {condition}"
            for condition in (
                "\"mgi\" = 'a'",
                '"mgi" = "mgi"',
                '"mgi" IS NOT NULL',
                '"mgi" IN ("mgi", 1)',
                '"mgi" BETWEEN 0 AND 1',
                '"mgi" > (SELECT avg(mig) FROM results_wide)',
                '"mgi" > 2 * mig',
                'mig > "mgi" + 1',
                'mig IN (SELECT "mgi" FROM results_wide)',
                'mig = abs("mgi")',
            )
        ),
    ],
)
def test_an_unknown_name_is_an_error(ask, query):
    with pytest.raises(disbench.StorageError, match=r"no such column: (r\.)?mgi"):
        ask(query)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ('study = "mine"', 3),
        ('"mine" == r.study', 3),
        ('"method" = "a"', 2),
        ('method <> "a" AND study = "mine"', 1),
        ('method IN ("a", \'b\', "it\'s ""so""")', 3),
        ('method NOT IN ("a")', 1),
        ('"a" IN (method, dataset)', 2),
        ('study NOT LIKE "m%"', 0),
        ('study GLOB "m*"', 3),
        ('method IS NOT "a"', 1),
        ('method BETWEEN "a" AND "aa"', 2),
        ('method = ("A") COLLATE NOCASE', 2),
        ('upper(method) = "A"', 2),
        ("CAST(axes ->> 'model.width' AS TEXT) = \"8\"", 2),
        ("axes ->> 'model.width' != \"x\"", 3),
        ('(study, method) = ("mine", "b")', 1),
        ('CASE method WHEN "a" THEN 1 END', 2),
        ('run_id IN (SELECT run_id FROM runs WHERE method = "b"); -- the "end"', 1),
    ],
)
def test_the_value_of_a_comparison_is_text_with_a_warning(ask, condition, rows):
    with pytest.warns(UserWarning, match="is not a column, so it was read as text") as caught:
        assert len(ask(f"SELECT mig FROM results_wide r WHERE {condition}")) == rows
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    "start",
    [
        "SELECT CAST(seed AS unsigned big int) FROM runs",
        "SELECT 1 FROM runs r, scores s ON r.run_id = s.run_id",
    ],
)
def test_the_value_is_text_also_after_syntax_that_only_sqlite_has(ask, start):
    with pytest.warns(UserWarning, match="read as text"):
        assert len(ask(f'{start} WHERE method = "a"')) == 2


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT mig\n\u00a0\u00a0FROM results_wide", "no-break spaces"),
        ("SELECT mig FROM results_wide WHERE study = ‘mine’", "curly quotation marks"),
    ],
)
def test_a_pasted_query_is_told_what_is_wrong_with_it(ask, query, cause):
    with pytest.raises(disbench.StorageError, match=cause):
        ask(query)


def test_known_names_comments_and_text_are_left_alone(ask):
    query = """-- "mgi" isn't here
        WITH "t" AS (SELECT "mig" AS "é `x`", "seed" FROM "results_wide" WHERE "mig" > "seed")
        SELECT max("é `x`"), '"mgi"' AS [a"b] /* "mgi" */ FROM "t" ORDER BY "a""b" /* open"""
    with warnings.catch_warnings(action="error"):
        assert ask(query).to_dict("records") == [{'max("é `x`")': 0.75, 'a"b': '"mgi"'}]


def test_a_column_is_named_as_it_was_typed(ask):
    titles = ["axes ->> 'model.width'", "axes ->> '$.\"model.width\"'"]
    for title in titles:
        assert ask(f"SELECT {title} FROM results WHERE method = 'b'").to_dict("list") == {
            title: [8]
        }


def test_an_axis_is_no_column_and_the_advised_query_reads_it(workspace, each_database):
    import_table(workspace, TABLE)
    with pytest.raises(disbench.StorageError, match=r"write: axes ->> 'model\.width'"):
        disbench.query(
            'SELECT "model.width", avg(mig) FROM results_wide GROUP BY 1', workspace.root
        )
    for width in ("axes ->> 'model.width'", "settings -> 'imported' ->> 'model.width'"):
        query = f"SELECT CAST({width} AS int), avg(value) FROM results GROUP BY 1 ORDER BY 1"
        assert disbench.query(query, workspace.root).to_numpy().tolist() == [[8, 0.5], [16, 0.5]]
