"""A plug-in dataset whose file changes."""

import shutil

import numpy as np
import pytest
import torch

from disbench.benchmark.draws import table_rows
from disbench.benchmark.errors import InputError
from disbench.benchmark.randomness import Streams
from disbench.storage.workspace.folder import Workspace
from disbench.studies.dispatch.estimate import estimate
from disbench.studies.identity import restore_dataset
from disbench.studies.plugins.versions import activate_stored
from support.studies import Inline, run_inline, tiny_plan

SOURCE = """
import numpy as np

from disbench.plugin import ArrayDataset, register


@register
class FromFile(ArrayDataset):
    name = "from_file"

    def arrays(self):
        return np.load("raw.npy"), {"row": np.arange(8)}
"""
IMAGES = np.eye(8, dtype=bool)[:, :, None].repeat(8, axis=2)
STUDY = {"plugins": ["own.py"], "datasets": ["from_file"], "seeds": 1, "methods": ["beta_vae"]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path / "data"))
    (tmp_path / "own.py").write_text(SOURCE)
    np.save("raw.npy", IMAGES)


def images_in_job(workspace, spec, folder):
    activate_stored(workspace, spec.plugins)
    data = restore_dataset(spec.runs[0].settings, folder).open(folder, torch.device("cpu"))
    return data.images(torch.arange(8), Streams.of(0))[:, 0].numpy()


@pytest.mark.parametrize("is_of_first_release", [False, True])
def test_changed_data_is_refused_until_it_is_restored(workspace, is_of_first_release):
    run_inline(workspace, **STUDY)
    if is_of_first_release:
        (workspace.root / "plugins/contents.json").unlink()
    np.save("raw.npy", ~IMAGES)
    with pytest.raises(InputError, match="dataset from_file have changed"):
        estimate(tiny_plan(**STUDY), workspace, Inline())
    with pytest.raises(InputError, match="dataset from_file have changed"):
        run_inline(workspace, **STUDY)
    np.save("raw.npy", IMAGES.astype(np.uint8) * 255)
    assert estimate(tiny_plan(**STUDY), workspace, Inline()).missing == 0


def test_workspaces_that_share_a_data_folder_keep_their_own_content(workspace, tmp_path):
    old, fresh = run_inline(workspace, **STUDY)[1][0], Workspace(tmp_path / "fresh")
    np.save("raw.npy", ~IMAGES)
    new = run_inline(fresh, **STUDY)[1][0]
    assert (images_in_job(fresh, new, tmp_path / "data") == ~IMAGES).all()
    assert (images_in_job(workspace, old, tmp_path / "data") == IMAGES).all()
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(InputError, match="have changed"):
        estimate(tiny_plan(**STUDY), workspace, Inline())


def test_unseeded_arrays_keep_their_first_copy(workspace, tmp_path, caplog):
    random = "np.random.default_rng().random((8, 8, 8))"
    (tmp_path / "own.py").write_text(SOURCE.replace('np.load("raw.npy")', random))
    run_inline(workspace, **STUDY)
    assert estimate(tiny_plan(**STUDY), workspace, Inline()).missing == 0
    assert "gives other arrays at every call" in caplog.text


def test_a_plan_names_a_factor_that_its_rows_do_not_vary(tmp_path):
    source = SOURCE.replace('"row": np.arange(8)', '"row": np.arange(8), "rare": np.arange(8) == 0')
    (tmp_path / "own.py").write_text(source)
    assert 0 not in table_rows(np.arange(8), 0, "train", 3)
    plan = tiny_plan(**STUDY, metrics=[{"mig": {"num_train": 3}}])
    assert [caveat.text for caveat in plan.definition.caveats] == [
        "rare is the same in all 3 training rows, so it is left out."
    ]


def test_the_only_copy_stands_in_for_a_file_that_is_gone(workspace, tmp_path, caplog):
    run_inline(workspace, **STUDY)
    (tmp_path / "raw.npy").unlink()
    assert estimate(tiny_plan(**STUDY), workspace, Inline()).missing == 0
    assert "a change would go unnoticed" in caplog.text
