import io
import json
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from disbench.benchmark.errors import InputError
from disbench.cli.answers import Format, write_answer


def test_csv_keeps_a_negative_number_that_is_stored_as_text(capsys):
    write_answer(SimpleNamespace(columns="abcd", rows=[("-0.5", -0.5, "-a", None)]), Format.csv)
    assert capsys.readouterr().out == "a,b,c,d\n-0.5,-0.5,'-a,\n"


def test_a_table_shows_text_as_it_is_stored(capsys):
    answer = SimpleNamespace(columns=["a", "b", "c"], rows=[("007", 1 / 3, None)])
    write_answer(answer, Format.table)
    assert capsys.readouterr().out.splitlines()[-1].split() == ["007", "0.333333", "NULL"]


@pytest.mark.parametrize("count", [0, 1, 5000, 5001])
def test_every_format_holds_every_row_of_a_stream(count, capfdbinary):
    rows = [(n, None) for n in range(count - 1)] + [(0.5, "late")] * bool(count)

    def written(output):
        write_answer(SimpleNamespace(columns=["n", "text"], rows=iter(rows)), output)
        return capfdbinary.readouterr().out

    objects = [{"n": n, "text": text} for n, text in rows]
    assert json.loads(written(Format.json)) == objects
    table = pq.read_table(io.BytesIO(written(Format.parquet)))
    assert (table.column_names, table.to_pylist()) == (["n", "text"], objects)
    assert len(written(Format.csv).splitlines()) == 1 + count
    lines = written(Format.table).decode().splitlines()[2:]
    assert [line.split() for line in lines] == [[str(n), text or "NULL"] for n, text in rows]
    assert len(set(map(len, lines))) <= 1


def test_parquet_refuses_a_column_whose_type_changes_late(capfdbinary):
    answer = SimpleNamespace(columns=["n"], rows=[(1,)] * 5000 + [("one",)])
    with pytest.raises(InputError, match="the column n mixes types"):
        write_answer(answer, Format.parquet)
    assert not capfdbinary.readouterr().out
