"""Codes in one file, and their factors in another."""

import numpy as np
import pandas as pd
import pytest

import disbench
from support.scoring import CHEAP, sample_table, score_file, score_frame

TABLE = sample_table(split=False)
MEAN = TABLE.filter(like="mean").to_numpy()
LABELS = TABLE.filter(like="factor").set_axis(["size", "Shape"], axis=1)
FILES = np.array([f"shots/{row}.png" for row in range(240)])
NAMED = LABELS.assign(filename=FILES)
SPLIT = np.where(np.arange(240) % 3, "train", "test")


def shuffled(table):
    return table.sample(frac=1, random_state=0)


def csv(table, **options):
    return table.to_csv(**{"index": False} | options)


def scored(folder, labels, **arrays):
    np.savez(folder / "codes.npz", mean=MEAN, **arrays)
    (folder / "labels").write_bytes(labels.encode() if isinstance(labels, str) else labels)
    return score_file(folder / "codes.npz", "--factors", str(folder / "labels"))


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    return score_frame(tmp_path_factory.mktemp("joined"), TABLE).scores


SAME = {
    "plain": (csv(LABELS), {}),
    "a title": ("Labels of my images\n\n" + csv(LABELS), {}),
    "Excel's hint": ("sep=;\n" + csv(LABELS, sep=";"), {}),
    "an index": (csv(LABELS, index=True), {}),
    "a spreadsheet's": (csv(LABELS, sep=";", lineterminator="\r\n").encode("utf-8-sig"), {}),
    "parquet": (LABELS.to_parquet(), {}),
    "names in one file": (csv(NAMED), {}),
    "prefixed": (csv(TABLE.filter(like="factor").assign(note="x")), {}),
    "by file": (csv(shuffled(NAMED)), {"filename": FILES}),
    "by other names": ("Labels\n\n" + csv(shuffled(NAMED)).replace("/", "\\"), {"paths": FILES}),
    "by any name": (csv(shuffled(LABELS.assign(scan=range(240)))), {"scan": np.arange(240.0)}),
    "file names under any title": (csv(shuffled(LABELS.assign(Datei=FILES))), {"files": FILES}),
    "file names as the index": (
        csv(shuffled(LABELS.set_axis(FILES)), index=True),
        {"files": FILES},
    ),
    "without folder and extension": (csv(shuffled(LABELS.assign(id=range(240)))), {"files": FILES}),
    "a factor called name": (csv(LABELS.rename(columns={"Shape": "name"})), {}),
    "more labels": (csv(shuffled(NAMED)) + "1,,other.png\n", {"filename": FILES}),
    "other factors": (csv(LABELS), {"factors": np.arange(240) % 2}),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_scores_of_one_table(tmp_path, joined, form):
    labels, arrays = SAME[form]
    outcome = scored(tmp_path, labels, **arrays)
    assert outcome.scores == joined, outcome.messages
    assert ("matched by position" in outcome.messages) == (not arrays or "factors" in arrays)


@pytest.mark.parametrize(
    ("labels", "arrays", "cause"),
    [
        (csv(LABELS[1:]), {}, "has 240 rows, but"),
        (csv(LABELS, header=False), {}, "no column names"),
        (csv(NAMED[2:]), {"filename": FILES}, "2 of the 240 codes have no factors"),
        (csv(pd.concat([NAMED, NAMED[:1]])), {"filename": FILES}, "line 242"),
        (csv(NAMED[["filename"]]), {}, "has no factors"),
        (csv(LABELS.assign(split=SPLIT)), {"split": SPLIT[::-1]}, "belong together"),
        (csv(NAMED[::-1].assign(size=[1, None, *[2] * 238])), {"filename": FILES}, "line 3"),
    ],
    ids=range(7),
)
def test_rows_that_may_not_match_are_refused(tmp_path, labels, arrays, cause):
    outcome = scored(tmp_path, labels, **arrays)
    assert outcome.status == 2 and cause in outcome.messages


def test_different_pandas_indexes_are_refused(tmp_path):
    TABLE.filter(like="mean").to_csv(tmp_path / "codes.csv")
    shuffled(LABELS).to_csv(tmp_path / "labels.csv")
    with pytest.raises(disbench.InputError, match="different pandas indexes"):
        disbench.score(tmp_path / "codes.csv", tmp_path / "labels.csv")


def test_the_split_may_be_among_the_labels(tmp_path):
    found = scored(tmp_path, csv(shuffled(NAMED.assign(split=SPLIT))), filename=FILES)
    assert found.scores == score_frame(tmp_path, TABLE.assign(split=SPLIT)).scores


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_python_takes_the_two_paths(tmp_path, joined):
    np.savez(tmp_path / "codes.npz", codes=MEAN)
    np.savez(tmp_path / "labels.npz", labels=LABELS, images=np.zeros((240, 2, 2)))
    paths = str(tmp_path / "codes.npz"), tmp_path / "labels.npz"
    assert disbench.score(*paths, metrics=CHEAP) == joined
    with pytest.raises(disbench.InputError, match="cannot be mixed"):
        disbench.score(MEAN, paths[1])
