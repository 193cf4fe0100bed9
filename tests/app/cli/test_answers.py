from types import SimpleNamespace

from disbench.cli.answers import Format, write_answer


def test_csv_keeps_a_negative_number_that_is_stored_as_text(capsys):
    write_answer(SimpleNamespace(columns="abcd", rows=[("-0.5", -0.5, "-a", None)]), Format.csv)
    assert capsys.readouterr().out == "a,b,c,d\n-0.5,-0.5,'-a,\n"


def test_a_table_shows_text_as_it_is_stored(capsys):
    answer = SimpleNamespace(columns=["a", "b", "c"], rows=[("007", 1 / 3, None)])
    write_answer(answer, Format.table)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["007", "0.333333", "NULL"]
