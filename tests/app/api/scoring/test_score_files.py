"""Files as people save them: the clean file's scores, or a message that names the cause."""

import csv
import gzip
import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from disbench.storage.exchange.tables import reading, table
from support.scoring import sample_table, score_file, score_frame

TABLE = sample_table()
TEXT = TABLE.to_csv(index=False)
LINES = TEXT.splitlines()
FACTORS, MEAN = (TABLE.filter(like=prefix).to_numpy() for prefix in ("factor", "mean"))
SPLIT = np.array(TABLE["split"], dtype=str)


def text(frame=TABLE, **options):
    return frame.to_csv(**{"index": False} | options)


def npz(**arrays):
    np.savez_compressed(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def archive(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def arrow(frame, names):
    pq.write_table(pa.table([frame[each] for each in frame], names), buffer := io.BytesIO())
    return buffer.getvalue()


def huge_array():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**10, 3)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return archive({"mean.npy": buffer.getvalue()})


def renamed(**names):
    return text(TABLE.rename(columns=names))


def with_cell(column, value, **options):
    changed = TABLE.astype({column: object})
    changed.loc[5, column] = value
    return text(changed, **options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return score_frame(tmp_path_factory.mktemp("clean"), TABLE).scores


def score_content(folder, content):
    (folder / "file").write_bytes(content.encode() if isinstance(content, str) else content)
    return score_file(folder / "file")


R_NAMED = TABLE.rename(lambda row: str(row + 1))
AS_R = {"index": True, "index_label": False, "sep": " "}
ACCENTED = text(TABLE.assign(note="café"))
SAME = {
    "plain": TEXT,
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": text(sep="\t").encode("utf-16"),
    "utf-16 without a mark": TEXT.encode("utf-16-be"),
    "windows-1252": ACCENTED.encode("cp1252"),
    "shift-jis": text(TABLE.assign(note="形状")).encode("shift_jis"),
    "utf-8 with signs": text(TABLE.assign(note="−0.5 ÄÖÜ §")).encode(),
    "utf-8 in the last line only": (ACCENTED.replace("é", "e", 239)).encode(),
    "utf-16, big-endian": ("\ufeff" + ACCENTED).encode("utf-16-be"),
    "utf-16, little-endian without a mark": ACCENTED.encode("utf-16-le"),
    **{
        f"{separator!r} with {mark!r} below {titles} titles": "Codes, by epoch; final\n" * titles
        + text(TABLE.rename(columns={"factor_0": "Factor 0"}), sep=separator, decimal=mark)
        for separator in ",;\t| "
        for mark, titles in ((".", 0), (",", 0), (",", 99))
    },
    "aligned with spaces": TABLE.to_string(index=False),
    "spaces after commas": TEXT.replace(",", ", "),
    "a comma in a name": text(TABLE.assign(**{"size, cm": "a, b"}), sep=";"),
    "everything quoted": text(quoting=csv.QUOTE_ALL),
    "no last line end": TEXT.rstrip(),
    "factor0": renamed(factor_0="factor0"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "header spelling": renamed(factor_0=" Factor 0 ", mean_1="MEAN1", split="Split"),
    "named suffixes": renamed(factor_0="factor_colour", factor_1="factor_shape"),
    "pandas index": text(index=True),
    "index saved twice": text(pd.read_csv(io.StringIO(text(index=True))), index=True),
    "R row names": text(index=True, index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "R's write.table": text(R_NAMED, quoting=csv.QUOTE_NONNUMERIC, **AS_R),
    "R's write.table of a subset": text(
        R_NAMED.rename(lambda name: name + "0"), quoting=csv.QUOTE_NONNUMERIC, **AS_R
    ),
    "R's write.table without quotes": text(R_NAMED, **AS_R),
    "numpy header": "# " + text(sep=" "),
    "title": "Mean codes, by factor\n\n" + TEXT,
    "excel hint": "sep=;\n" + text(sep=";"),
    "blank rows": "\n\n".join(LINES) + "\n,,,,,\n  \n",
    "trailing separators": ",\n".join(LINES) + ",\n",
    "trailing separators below the header": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "factors as floats": text(TABLE.astype({"factor_0": float})),
    "negative factors": text(TABLE.assign(factor_1=TABLE.factor_1 * 1000 - 2000)),
    "fractions as factors": text(TABLE.assign(factor_1=TABLE.factor_1 / 8 + 0.5)),
    "numbered labels": text(TABLE.assign(factor_1=[f"size {k + 8}" for k in TABLE.factor_1])),
    "column order": text(TABLE[TABLE.columns[::-1]]),
    "split spelling": text(TABLE.assign(split=" " + TABLE.split.str.title())),
    "categories": TABLE.astype({"split": "category", "factor_0": "category"}).to_parquet(),
    "npz columns": npz(**{name: TABLE[name] for name in TABLE.columns[:-1]}, split=SPLIT),
    "npz arrays": npz(factors=FACTORS, mean=np.asfortranarray(MEAN), split=SPLIT.astype("S")),
    "npz extras": npz(
        factors=FACTORS, codes=MEAN.astype(">f8"), split=SPLIT, factor_names=["a", "b"], meta={}
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_files_scores(tmp_path, clean, form):
    outcome = score_content(tmp_path, SAME[form])
    assert outcome.scores == pytest.approx(clean, abs=1e-12), outcome.messages


THOUSANDS = TABLE.assign(mean_2=[f"{k + 1},{k:03}" for k in TABLE.index])
REFUSED = [
    (with_cell("mean_1", "NaN"), "line 7 (row 5, counting from 0): mean_1 is 'NaN'"),
    ("Title\n\n" + with_cell("mean_1", "-inf"), "line 9 (row 5, counting from 0): mean_1"),
    (with_cell("mean_1", "1e30"), "mean_1 is '1e30', but its square"),
    (with_cell("mean_1", None), "mean_1 is empty"),
    (with_cell("factor_1", "2x"), "factor_1 is '2x'"),
    (with_cell("split", "valid"), "split is 'valid'"),
    (with_cell("mean_1", "0,25", sep=";"), "mean_1 is '0,25', but the column has both"),
    (text(THOUSANDS), "mean_2 is '1,000', which may have a decimal mark or a thousands"),
    (text(THOUSANDS.replace(",", ".", regex=True), sep=";", decimal=","), "'1.000', which may"),
    (text(sep=";", decimal=",").replace(";", ","), "line 2 has 9 cells"),
    (TEXT[:-20], "line 241 has 4 cells"),
    (TEXT.replace(",split", ""), "line 2 has 6 cells"),
    *(
        (
            text(TABLE.set_axis(ids), index=True, index_label="id", quoting=quoting).replace(
                lost, "", 1
            ),
            "missing column name",
        )
        for ids in (range(240), range(1, 241), [f"img{row}" for row in range(240)])
        for quoting, lost in ((csv.QUOTE_MINIMAL, ",factor_1"), (csv.QUOTE_ALL, ',"factor_1"'))
    ),
    (TEXT.replace("train", "tr\0in", 1), "line 2 holds a NUL byte"),
    (TEXT.replace("train", '"train', 1), "line 2 cannot be split"),
    (TEXT + TEXT, "line 242"),
    ("\n".join([LINES[1], LINES[0], *LINES[2:]]), "line 1 looks like data"),
    ("\n".join(LINES[1:]), "no mean_* columns"),
    (LINES[0], "no rows"),
    ("", "is empty"),
    (renamed(mean_2="maen_2"), "'maen_2', which looks like a misspelled mean_*"),
    (renamed(factor_0="factor_a", factor_1="facter_b"), "'facter_b', which looks like"),
    (renamed(split="spilt"), "'spilt', which looks like"),
    (renamed(mean_2="Mean_1"), "mean_1 twice"),
    (renamed(mean_2="mean_01"), "mean_1 twice"),
    (renamed(factor_1="factor_0.1"), "factor_0 twice"),
    (arrow(TABLE, ["factor_0", "factor_1", "mean_0", "mean_1", "mean_1", "split"]), "twice"),
    (renamed(mean_2="mean_loss"), "and also 'mean_loss'"),
    (renamed(mean_2="logvar_1"), "has mean_0 but no logvar_0"),
    (TEXT.encode("utf-16")[:-1], "truncated"),
    (TABLE.to_parquet()[:-100], "truncated or damaged Parquet"),
    (TABLE.assign(mean_2=np.where(TABLE.index == 7, np.nan, 1)).to_parquet(), "row 7 (counting"),
    (TABLE.assign(mean_2=[[1.0]] * len(TABLE)).to_parquet(), "mean_2 holds list"),
    (npz(mean=MEAN)[:-30], "truncated or damaged npz"),
    (npz(mean=MEAN, factors=FACTORS.astype(object)), "unpickled"),
    (npz(mean=MEAN.T, factors=FACTORS.T), "should be [rows, columns]"),
    (npz(mean=MEAN[None]), "has the shape (1, 240, 3)"),
    (npz(mean=MEAN, codes=MEAN), "twice"),
    (huge_array(), "damaged npz"),
    (npz(mean=np.zeros(2_000_001, bool)), "over the limit of 2,000,000 rows"),
    (archive({"xl/workbook.xml": ""}), "xlsx"),
    (gzip.compress(TEXT.encode()), "compressed"),
    (pickle.dumps(MEAN), "pickle"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_refusal_names_the_cause(tmp_path, content, cause):
    outcome = score_content(tmp_path, content)
    assert (outcome.status, outcome.scores) == (2, None)
    assert cause in outcome.messages


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (text(TABLE.drop(columns="mean_1")), "has no mean_1"),
        (renamed(factor_1="shape"), "are ignored: ['shape']"),
        (renamed(factor_1=""), "column 2, which has no name"),
        (ACCENTED.encode("cp1252"), "Windows-1252"),
        (text(R_NAMED, **AS_R), "taken as a row name"),
        (text(TABLE.assign(factor_1=["Oval", *["oval"] * 239])), "both 'Oval' and 'oval'"),
        (text(TABLE.assign(factor_1=["ovl", *["oval"] * 239])), "'ovl' in just one row"),
    ],
    ids=range(7),
)
def test_what_is_assumed_is_said(tmp_path, content, warning):
    outcome = score_content(tmp_path, content)
    assert outcome.status == 0 and warning in outcome.messages


def test_three_decimals_are_fractions_where_other_numbers_show_it(tmp_path):
    fractions = TABLE.assign(mean_2=1 + TABLE.index / 8).round(3)
    found = score_content(tmp_path, text(fractions, sep=";", decimal=",", float_format="%.3f"))
    assert found.scores == score_frame(tmp_path, fractions).scores


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("label", ["Größe", "ÄÖÜ §", "5 €", "-30°", "cœur", "“ÉTÉ”"])
def test_labels_keep_their_letters(tmp_path, encoding, label):
    filler = f"{'a' * 75}.png,b\n" * 4000  # a detector may look at the beginning only
    for content in (f"file,label\nz.png,{label}\n", f"file,label\n{filler}z.png,{label}\n"):
        (tmp_path / "file").write_bytes(content.encode(encoding))
        found = reading.read_table(tmp_path / "file", {"file", "label"}.__contains__)
        assert found.columns[1].texts()[-1] == label


def test_limits_and_missing_files(tmp_path, monkeypatch):
    assert "No such file" in score_file(tmp_path / "absent.csv").messages
    assert "Is a directory" in score_file(tmp_path).messages
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(reading.MAX_BYTES + 1)
    assert "over the limit of 512 MiB" in score_file(tmp_path / "sparse.csv").messages
    monkeypatch.setattr(table, "MAX_ROWS", 100)
    for content in (TEXT, TABLE.to_parquet()):
        assert "over the limit of 100 rows" in score_content(tmp_path, content).messages


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(
    content=st.sampled_from([TEXT.encode(), TABLE.to_parquet(), SAME["npz arrays"]]),
    place=st.floats(0, 1),
    patch=st.binary(max_size=4),
)
def test_damage_never_crashes(tmp_path_factory, content, place, patch):
    start = int(place * len(content))
    damaged = content[:start] + patch + content[start + 2 :]
    assert score_content(tmp_path_factory.getbasetemp(), damaged).status in (0, 2)
