"""Scores outlive files. A run is trained again only if a wanted score needs what it has lost."""

import shutil

import pytest

from disbench.api import stored
from disbench.storage.index.collector import open_index
from disbench.storage.workspace.folder import Workspace
from disbench.storage.workspace.job_folder import JobFolder
from disbench.storage.workspace.results import CURVES, PICTURES, REPRESENTATION, WEIGHTS
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.launch import launch
from support.studies import TINY, Inline, all_weights, rows, run_inline, tiny_plan

OF_TABLE = TINY["metrics"] | {"active_latents": {}}
OF_MODEL = TINY["metrics"] | {"elbo": {"num_images": 50}}
SCORES = (
    "SELECT run_id, status, attempt_id, representation, metric, value FROM results ORDER BY 1, 4, 5"
)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workspace = Workspace.locate(tmp_path_factory.mktemp("original"))
    run_inline(workspace)
    return workspace


@pytest.fixture
def finished(original, tmp_path):
    return Workspace.locate(shutil.copytree(original.root, tmp_path / "finished"))


def rebuild(workspace):
    with open_index(workspace, rebuild=True):
        pass


def files(workspace):
    kept = (*workspace.runs.rglob("*"), *(workspace.root / "records").rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in kept}


def trained(specs):
    return [run.run_id for spec in specs if spec.trains for run in spec.runs]


def test_reading_leaves_damaged_runs_and_their_scores_alone(finished, caplog):
    scores = rows(finished, SCORES)
    emptied, cut, unreadable, _ = sorted(finished.runs.glob("*/*"))
    for name in (WEIGHTS, REPRESENTATION, CURVES, PICTURES):
        (emptied / name).unlink()
        (cut / name).write_bytes(b"PAR1")
    (unreadable / "run.json").write_text("{")
    before = files(finished)
    for anew in (False, True):
        stored.collect(finished, anew)
        (status,) = stored.study_statuses(finished, "tiny")
        needs = estimate(tiny_plan(), finished, Inline())
        assert (status.counts["done"], status.unscored, needs.missing) == (4, 0, 0)
        assert rows(finished, SCORES) == scores
    assert f"2 finished runs have a missing or damaged {WEIGHTS}" in caplog.text
    assert run_inline(finished)[1] == []
    assert files(finished) == before and not (finished.root / "damaged").exists()


@pytest.mark.parametrize(
    ("name", "metrics", "is_needed"),
    [
        (WEIGHTS, OF_TABLE, False),
        (WEIGHTS, OF_MODEL, True),
        (REPRESENTATION, OF_TABLE, True),
        (CURVES, OF_MODEL, False),
        ("run.json", OF_TABLE, True),
    ],
)
def test_plan_and_run_agree_on_what_a_new_metric_retrains(finished, name, metrics, is_needed):
    path = next(finished.runs.glob("*/*")) / name
    path.write_bytes(path.read_bytes()[:100])
    needs = estimate(tiny_plan(metrics=metrics), finished, Inline())
    assert (needs.missing, needs.retrained, needs.steps) == (is_needed, is_needed, 6 * is_needed)
    assert (f"{path} is damaged" in " ".join(needs.notes)) == is_needed
    status, specs = run_inline(finished, metrics=metrics)
    assert trained(specs) == [path.parent.name] * is_needed
    assert not (status.failures or status.unscored or status.setbacks)
    assert len(list(finished.root.glob("replaced/*"))) == is_needed


def test_a_decision_to_retrain_holds_after_a_rebuild(finished):
    folder = next(finished.runs.glob("*/*"))
    (folder / WEIGHTS).unlink()
    launch(tiny_plan(metrics=OF_MODEL), finished, Inline(), retry=True)
    rebuild(finished)
    assert rows(finished, "SELECT run_id FROM runs WHERE status != 'done'") == [(folder.name,)]
    assert rows(finished, f"SELECT * FROM scores WHERE run_id = '{folder.name}'") == []


def test_udr_is_that_of_the_peers_as_they_are_now(workspace):
    study = {
        "methods": {"beta_vae": {"beta": 1}},
        "metrics": {"udr": {"min_kl": 0, "similarity": "spearman"}},
    }
    query = "SELECT seed, value FROM results ORDER BY 1"
    run_inline(workspace, **study)
    first, weights = rows(workspace, query), all_weights(workspace)
    ((peer,),) = rows(workspace, "SELECT run_id FROM runs WHERE seed = 0")
    shutil.rmtree(workspace.run(peer))

    class OtherNode(Inline):
        """It trains to other weights, as another processor would."""

        def send(self, workspace, study, submission_id, jobs):
            for job_id in jobs:
                folder = JobFolder(workspace, job_id)
                spec = folder.read_spec()
                for run in spec.runs if spec.trains else ():
                    run.settings["training"]["learning_rate"] = 0.05
                folder.write_spec(spec)
            return super().send(workspace, study, submission_id, jobs)

    run_inline(workspace, OtherNode(), **study)
    assert all_weights(workspace)[peer] != weights[peer]
    second = rows(workspace, query)
    # The UDR of two runs is their similarity, so both have the same.
    assert second[1][1] == pytest.approx(second[0][1]) and second[1][1] != pytest.approx(
        first[1][1]
    )
    rebuild(workspace)
    assert rows(workspace, query) == second
