"""The ways in which `disbench sql` takes its query."""

import pytest
from typer.testing import CliRunner

from disbench import InputError
from disbench.cli import app

QUERY = "-- a = b, isn't it?\r\nSELECT 'größer' AS \"β\";\r\n-- the end\r\n"


@pytest.fixture
def sql(workspace):
    workspace.create()
    options = ["--format", "csv", "--workspace", str(workspace.root)]
    return lambda *arguments, **given: CliRunner().invoke(
        app, ["sql", *arguments, *options], catch_exceptions=False, **given
    )


def test_a_query_may_begin_with_a_comment(sql, each_database):
    assert sql(QUERY).output == "β\ngrößer\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_query_comes_from_a_file_or_standard_input(sql, tmp_path, encoding):
    path, content = tmp_path / "my query.txt", QUERY.replace("\n", "", 1).encode(encoding)
    path.write_bytes(content)
    for result in (sql(str(path)), sql("-", input=content), sql(input=content)):
        assert result.output == "β\ngrößer\n"


def test_the_warning_stays_out_of_the_answer(sql):
    result = sql('SELECT count(*) AS n FROM results WHERE study = "mine"')
    assert result.stdout == "n\n0\n" and 'Warning: "mine" is not a column' in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--fromat", "csv", "SELECT 1"], "no option --fromat"), (["lost.sql"], "no file lost.sql")],
)
def test_a_mistyped_option_or_file_is_not_taken_for_a_query(sql, arguments, message):
    with pytest.raises(InputError, match=message):
        sql(*arguments)
