"""Thousands separators, lists and names in a table's cells, and values that cannot be right."""

import pytest

from disbench.storage.errors import StorageError
from disbench.storage.exchange.importers.doubts import doubtful_names, doubtful_scores
from disbench.storage.exchange.importers.table import read_score_table
from disbench.storage.exchange.tables.reading import read_table
from support.importing import import_table


@pytest.fixture
def write(tmp_path):
    def write(title, cells, other="0.21", separator="\t"):
        rows = [("dataset", "method", "seed", title, "mig")]
        rows += [("d", "m", str(seed), cell, other) for seed, cell in enumerate(cells)]
        (path := tmp_path / "t.csv").write_text("\n".join(map(separator.join, rows)), "utf-8")
        return path

    return write


def numbers(path):
    return read_table(path, bool, landmarks={"mig"}.__contains__).columns[3].numbers().tolist()


def settings(path, title):
    findings = read_score_table(path, axes=[title])
    return [dict(run.settings)[title] for run in findings.runs], findings.notes


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,234,567", "1,234"], "0.2", [1234567, 1234]),
        (["1.234.567", "1.234"], "0,2", [1234567, 1234]),
        (["-2,839.5", "950.25", "1,000"], "0.2", [-2839.5, 950.25, 1000]),
        (["−2.839,5", "950,25"], "0,2", [-2839.5, 950.25]),
        (
            ["1 234", "1\u00a0234.5", "1\u202f234", "1'234", "1’234"],
            "0.2",
            [1234, 1234.5, *[1234] * 3],
        ),
        (["1 234,567", "2,500"], "0,2", [1234.567, 2.5]),
        (["3,00,000", "1"], "0.2", [300000, 1]),
        (["950", "1,200"], "0.2", [950, 1200]),
        (["1.000", "2.500"], "0.2", [1, 2.5]),
        (["0.125", "1.000"], "0,2", [0.125, 1]),
        (["1,000", "2,500"], "0,2", [1, 2.5]),
    ],
)
def test_numbers_are_read_by_the_evidence(write, cells, other, expected):
    assert numbers(write("x", cells, other)) == expected


@pytest.mark.parametrize(
    ("cells", "other", "separator"),
    [
        (["1,234", "0.5"], "0.2", "\t"),
        (["1.234", "5"], "0,2", ";"),
        (["1.500", "5"], "1", ";"),
        (["1.500", "500"], "1", ","),
    ],
)
def test_a_number_without_evidence_is_named(write, cells, other, separator):
    with pytest.raises(StorageError, match=f"line 2.*x is '{cells[0]}'.*thousands separator"):
        numbers(write("x", cells, other, separator))


@pytest.mark.parametrize(
    ("title", "cells", "other", "expected"),
    [
        ("steps", ["300.000", "30.000"], "0,21", [300_000, 30_000]),
        ("steps", ["300,000", "300000"], "0.21", [300_000, 300_000]),
        ("steps", ["12,500", "all"], "0.21", [12_500, "all"]),
        ("width", ["1,024", "512"], "0.21", [1024, 512]),
        ("budget", ["12,500", "12500"], "0.21", [12_500, 12_500]),
        ("budget", ["300 000", "12 500"], "0.21", [300_000, 12_500]),
        ("layers", ["64,128", "32,64", "64,128,256"], "0.21", ["64,128", "32,64", "64,128,256"]),
        ("dropout", ["0,1", "0,25"], "0,21", [0.1, 0.25]),
        ("beta", ["1.000", "4.000"], "0.21", [1, 4]),
        ("tag", ["007", "1e5", "NA", "7"], "0.21", ["007", "1e5", "NA", 7]),
        ("build", ["123e4567", "abc"], "0.21", ["123e4567", "abc"]),
        ("step_size", ["1.125", "2"], "0.21", [1.125, 2]),
        ("lr", ["1e-4", "auto"], "0.21", [1e-4, "auto"]),
    ],
)
def test_settings(write, title, cells, other, expected):
    assert settings(write(title, cells, other), title)[0] == expected


def test_a_setting_that_may_be_a_number_is_named(write):
    values, notes = settings(write("layers", ["64,128", "128"]), "layers")
    assert values == ["64,128", 128]
    assert any("'64,128' may be a list" in note for note in notes)
    with pytest.raises(StorageError, match=r"steps is '300\.000', which may have"):
        read_score_table(write("steps", ["300.000", "30.000"]))


def test_a_header_without_known_names_is_found_below_a_title(tmp_path):
    (path := tmp_path / "t.csv").write_text("My labels\n\nhue;size\n1;2\n3;4\n5;6\n")
    assert read_table(path, {"file"}.__contains__).others == ["hue", "size"]


def test_names_stay_as_typed(tmp_path):
    (path := tmp_path / "t.csv").write_text("dataset,method,mig\n007,NA,0.1\n1e5,true,0.2\n")
    assert [run[:2] for run in read_score_table(path).runs] == [("007", "NA"), ("1e5", "true")]


@pytest.mark.parametrize(
    ("title", "cells", "words"),
    [
        (
            "sap",
            ["0.1", "7.5"],
            ["sap should be at least 0 and at most 1, but is 7.5 in", "line 3"],
        ),
        ("sap", ["21", "35"], ["line 2", "line 3", "in percent"]),
        ("gaussian_tc", ["-2", "35"], ["at least 0, but is -2 in"]),
        ("own", ["3", "3", "3"], ["own is 3 in all 3 runs"]),
    ],
)
def test_scores_that_cannot_be_right_are_named(write, title, cells, words):
    (warning,) = doubtful_scores(read_score_table(write(title, cells, other="")))
    assert all(word in warning for word in words)


def test_doubts_reach_the_user(workspace):
    change = import_table(workspace, "dataset,method,mig\ndsprites,beta_vae.,7.5\n")
    assert "7.5 in" in change.warnings[0]
    assert "'beta_vae.' is kept as a name of its own. If it is beta_vae," in change.notes[0]


def test_only_slips_of_known_names_are_named():
    slips = {"method": ["β-VAE", "factr_vae"]}
    meant = [note.split("If it is ")[1].split(",")[0] for note in doubtful_names(slips)]
    assert meant == ["factor_vae", "beta_vae"]
    own = {"dataset": ["sprites", "dsprites", "toys"], "method": ["s2_factor_vae", "vae", "mlvae"]}
    assert not list(doubtful_names(own))
    (note,) = doubtful_names({"dataset": ["dsprites", "dSprites."]})
    assert "look alike, but count as different datasets" in note


@pytest.mark.parametrize(
    ("title", "cells", "other"),
    [
        ("sap", ["21%", "0.5 %", "0.3"], "0.21"),
        ("sap", ["21\u00a0%", "0,5%", "30%"], "0,21"),
        ("SAP (%)", ["21", "0.5", "30"], "0.21"),
    ],
)
def test_values_that_are_marked_as_percent_are_divided(write, title, cells, other):
    findings = read_score_table(write(title, cells, other))
    found = [
        s.value for run in findings.runs.values() for (v, _), s in run.items() if v[0] == "sap"
    ]
    assert found == [0.21, 0.005, 0.3]
    assert any("in percent, starting at" in note and "line 2" in note for note in findings.notes)
