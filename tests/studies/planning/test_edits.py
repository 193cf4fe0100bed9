import pytest

from disbench.benchmark.datasets.catalog import data_folder
from disbench.storage.workspace.folder import Workspace
from disbench.studies.planning.edits import warn_if_edited
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import load_study
from disbench.studies.search.planning import plan_search
from disbench.studies.search.trials import start_trials

STUDY = """\
name: a
datasets: [sprites]
methods: {beta_vae: {beta: 2}}
seeds: 2
metrics: [elbo]
training: {steps: 1000, batch_size: 8}
"""


@pytest.fixture
def warning(tmp_path, caplog):
    """Launches STUDY, and returns what `status` would say of the file once it holds `text`."""
    path, workspace = tmp_path / "a.yaml", Workspace(tmp_path)

    def said(text, plan=None):
        path.write_text(STUDY)
        plan = plan or plan_study(load_study(str(path)), data_folder())
        plan.last_launch().write(workspace, "a")
        path.write_text(text)
        caplog.clear()
        warn_if_edited(workspace, str(path), "a")
        return caplog.text

    return said


@pytest.mark.parametrize(
    "text",
    [
        "# A comment\n" + "".join(reversed(STUDY.splitlines(keepends=True))),
        STUDY.replace("{beta: 2}", "{beta: [2.0]}").replace("1000", "1e3"),
        STUDY.replace("seeds: 2", "seeds: [0, 1]") + "model:\npriors: normal\n",
    ],
)
def test_another_spelling_is_no_edit(warning, text):
    assert not warning(text)


def test_the_edited_keys_are_named(warning):
    edited = STUDY.replace("1000", "2000").replace("seeds: 2\n", "")
    assert "differs from the stored revision of a, in seeds, training" in warning(edited)
    assert "unknown key 'sedes'" in warning(STUDY + "sedes: 3\n")


def test_a_searchs_objective_is_no_edit_of_its_metrics(warning, tmp_path):
    text = STUDY + "search: {objective: mig, space: {method.beta: [1, 2]}}\n"
    (tmp_path / "search.yaml").write_text(text)
    search = plan_search(load_study(str(tmp_path / "search.yaml")), data_folder())
    start_trials(search, summary := search.start(), 0)
    assert not warning(text, search.plan(summary))


def test_a_workspace_without_the_record_gets_no_warning(tmp_path, caplog):
    (tmp_path / "a.yaml").write_text(STUDY)
    warn_if_edited(Workspace(tmp_path), str(tmp_path / "a.yaml"), "a")
    assert not caplog.text
