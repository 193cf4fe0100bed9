"""A user's component keeps a name that disbench has taken since, and is never taken for ours."""

import shutil

import pytest
import torch

import disbench
from disbench.benchmark.datasets.catalog import data_folder
from disbench.benchmark.errors import InputError
from disbench.benchmark.methods.base import METHODS
from disbench.storage.errors import StorageError
from disbench.storage.workspace.folder import Workspace
from disbench.studies.identity import restore_run
from support.studies import rows, run_inline, tiny_plan

# Each has the settings and the version of disbench's own.
MINE = """
from disbench.plugin import Method, TableMetric, register

@register
class Mine(Method):
    name, strength = "ae", "decay"
    decay: float = 0

    def losses(self, model, batch):
        vae = model.autoencode(batch)
        return vae.losses(vae.kl)

@register
class Seven(TableMetric):
    name, scores = "NAME", ("mcc",)
    correlation: str = "spearman"

    def measure(self, codes):
        return [7]
"""
STUDY = {"methods": ["ae"], "metrics": ["mcc"], "seeds": 1, "model": {"architecture": "mlp"}}
SCORES = "SELECT study, run_id, value FROM results WHERE representation = 'mean' ORDER BY 1"


def plugin(folder, name="mcc"):
    (folder / "mine.py").write_text(MINE.replace("NAME", name))
    return {"plugins": [str(folder / "mine.py")]}


@pytest.mark.parametrize("name", ["mcc", "my_mcc"])
def test_a_plugin_keeps_its_names(tmp_path, workspace, caplog, name):
    run_inline(workspace, name="mine", **STUDY, **plugin(tmp_path, name))
    for kind, word in (("method", "ae"), ("metric", "mcc")):
        assert f"its own {kind} with the name {word}. Your plug-in keeps" in caplog.text
    run_inline(workspace, name="ours", **STUDY)
    (_, mine, seven), (_, ours, mcc) = rows(workspace, SCORES)
    assert mine != ours and seven == 7 and 0 < mcc < 1
    runs = [disbench.load_run(each, workspace=workspace.root) for each in (mine, ours)]
    images = torch.zeros(1, 1, 8, 8)
    assert [run.encoder(images)[1] is None for run in runs] == [False, True]
    with pytest.raises(InputError, match="not the one that was planned"):
        restore_run(runs[0].settings)
    run_inline(workspace, name="shared", **STUDY | {"methods": ["qlae"]})
    run_inline(workspace, name="shared", **STUDY | {"methods": ["qlae"]}, **plugin(tmp_path, name))
    assert rows(workspace, SCORES)[-1][2] == 7


def test_their_bundles_are_not_merged(tmp_path, workspace):
    other, study = Workspace.locate(tmp_path / "other"), STUDY | {"metrics": ["gaussian_tc"]}
    run_inline(workspace, **study, **plugin(tmp_path))
    run_inline(other, **study)
    disbench.export_bundle("tiny", tmp_path / "bundle", workspace=other.root)
    with pytest.raises(StorageError, match=r"differs from the bundle's in method\.version"):
        disbench.import_bundle(tmp_path / "bundle", workspace=workspace.root)


def test_two_scores_of_one_name_are_refused(tmp_path):
    (tmp_path / "mine.py").write_text(MINE.replace("NAME", "top").replace('"mcc"', '"med_top"'))
    with pytest.raises(InputError, match="both give a score named med_top"):
        tiny_plan(metrics=["top", "med"], plugins=[str(tmp_path / "mine.py")])
    tiny_plan()
    assert METHODS.get("ae").__module__.startswith("disbench.")


def test_imported_data_keeps_its_name(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("DISBENCH_DATA", str(tmp_path))
    ours = tiny_plan(datasets=["falcor3d"]).runs[0]
    tiny_plan().prepare_data(data_folder())
    shutil.copytree(next((tmp_path / "generated").glob("sprites*")), tmp_path / "imported/falcor3d")
    mine = tiny_plan(datasets=["falcor3d"]).runs[0]
    assert mine.run_id != ours.run_id and "Your imported data keeps that name" in caplog.text
