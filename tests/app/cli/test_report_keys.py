"""The keys `report` and `compare`, from a study file and from `report --set`."""

import pytest

from disbench.benchmark.errors import InputError
from disbench.reports import report
from disbench.storage.workspace.folder import Workspace
from support.commands import command
from support.studies import rows, run_inline, tiny_plan, write_study

STUDY = {"methods": ["beta_vae", "dip_vae_i"], "report": {"labels": {"dip_vae_i": "Ours"}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    run_inline(Workspace.locate(folder / "workspace"), **STUDY)
    return folder


@pytest.fixture
def reported(folder, monkeypatch):
    """The results that the command hands to the report."""
    given = []
    monkeypatch.setattr(report, "write_report", lambda results, out: given.append(results) or out)

    def reported(*arguments, cwd=folder):
        assert command("report", *arguments, cwd=cwd).stderr == ""
        return given.pop()

    return reported


def test_the_key_changes_no_run_and_no_revision():
    assert tiny_plan(**STUDY).digest() == tiny_plan(**STUDY | {"report": None}).digest()


def test_set_and_the_file_change_one_report_and_nothing_stored(folder, reported):
    compare = "compare={reference: dip_vae_i, metrics: gaussian_tc}"
    results = reported("tiny", "--set", "report.width=page", "--set", compare)
    assert (results.report.width, results.report.labels) == (6.75, {"dip_vae_i": "Ours"})
    assert results.compare.scores == ["gaussian_tc"]
    edited = write_study(folder, **STUDY | {"report": {"width": 5.5, "labels": {"sprites": 1.10}}})
    assert reported(edited).report.model_dump() == {"width": 5.5, "labels": {"sprites": "1.1"}}
    results = reported("tiny")
    assert (results.revision, results.report.width, results.compare) == (1, None, None)


def test_a_launch_stores_new_labels_and_a_bundle_carries_them(tmp_path, workspace, reported):
    run_inline(workspace, **STUDY)
    run_inline(workspace, **STUDY | {"report": {"width": "column"}})
    assert rows(workspace, "SELECT count(*) FROM revisions") == [(1,)]
    command("export", "tiny", "--out", "tiny.zip", cwd=tmp_path)
    command("import", "bundle", "tiny.zip", "--workspace", "other", cwd=tmp_path)
    for place in ("workspace", "other"):
        assert reported("tiny", "--workspace", place, cwd=tmp_path).report.width == 3.25


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ({"width": "wide"}, "column, page, or a number of inches from 3 to 14"),
        ({"width": 400}, "column, page"),
        ({"width": 0}, "column, page"),
        ({"width": ["page"]}, "column, page"),
        ({"widht": 4}, "Did you mean 'width'"),
        ({"labels": ["Ours"]}, "should give names their labels"),
        ({"labels": {"beta_vea": "Ours"}}, "Did you mean 'beta_vae'"),
        ({"labels": {"beta_vae": None}}, "should be a text"),
        ({"labels": {"beta_vae": "DIP-VAE-I"}}, "would both be"),
    ],
)
def test_mistakes_are_refused_in_planning(section, words):
    with pytest.raises(InputError, match=words):
        tiny_plan(**STUDY | {"report": section})


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("seeds=5", "can change only `report` and `compare`"),
        ("report=page", "should hold keys"),
        ("report.width", "is not KEY=VALUE"),
        ("compare.reference=mine", "unknown method 'mine'"),
    ],
)
def test_a_wrong_override_is_refused(folder, override, words):
    assert words in command("report", "tiny", "--set", override, cwd=folder, check=2).stderr
