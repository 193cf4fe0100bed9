"""An encoder that came in a bundle, to a workspace that lacks its weights."""

import pytest

from disbench import export_bundle, import_bundle
from disbench.storage.errors import StorageError
from disbench.storage.workspace.folder import Workspace
from support.studies import rows, run_inline

PLUGIN = """
from pathlib import Path
from disbench.plugin import Encoder, register

@register
class Scaled(Encoder):
    name = "scaled"
    weights: Path

    def load(self, shape, seed):
        return lambda images: images.flatten(1)[:, 27:29] * float(self.weights.read_text())
"""


def test_its_result_is_not_discarded_for_a_new_metric(workspace, tmp_path):
    (tmp_path / "scaled.py").write_text(PLUGIN)
    for name in "12":
        (tmp_path / name).write_text(name)
    study = {"plugins": [str(tmp_path / "scaled.py")], "methods": []}
    theirs, ours = ({"scaled": {"weights": str(tmp_path / name)}} for name in "12")
    other = Workspace.locate(tmp_path / "other")
    run_inline(other, **study, encoders=theirs)
    export_bundle("tiny", tmp_path / "bundle", workspace=other.root)
    import_bundle(tmp_path / "bundle", workspace=workspace.root)
    with pytest.raises(StorageError, match="no bundle holds the weights of scaled"):
        run_inline(workspace, **study, encoders=ours, metrics="mig")
    assert rows(workspace, "SELECT status FROM runs WHERE origin IS NOT NULL") == [("done",)]
