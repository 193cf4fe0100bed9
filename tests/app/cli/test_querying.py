import json

import pytest

from disbench.benchmark.errors import InputError
from disbench.cli.answers import Format
from disbench.cli.querying import sql
from disbench.storage.index.sql import run_query


def test_the_schema_names_columns_that_can_be_selected(each_database, workspace, capsys):
    workspace.create()
    sql(schema=True, output=Format.json, workspace=workspace.root)
    listed = {}
    for row in json.loads(capsys.readouterr().out):
        assert row["description"]
        listed.setdefault(row["relation"], []).append(row["column"])
    assert {"mig", "train_loss"} <= set(listed["results_wide"])
    functions = ", ".join(listed.pop("functions"))
    run_query(workspace, f"SELECT {functions} FROM (SELECT 1 AS x, 2 AS y) AS one")
    for relation, columns in listed.items():
        found = run_query(workspace, f"SELECT * FROM {relation}").columns
        is_view = relation in ("results", "results_wide", "evaluations", "matrix_entries")
        assert found == columns if is_view else set(columns) <= set(found)


def test_the_schema_needs_no_workspace_and_can_show_one_view(workspace, capsys):
    sql("matrix_entries", schema=True, workspace=workspace.root)
    printed = capsys.readouterr().out
    assert printed.startswith("matrix_entries: ") and "factor_index" in printed
    assert "results_wide" not in printed and not workspace.exists()
    with pytest.raises(InputError, match="matrix_entries"):
        sql("matrix_entry", schema=True, workspace=workspace.root)
