"""Against the losses that disentanglement_lib's own models and optimisers gave."""

import json

import numpy as np
import pytest
import torch

from disbench.benchmark.training.stack import Stack
from disbench.benchmark.training.ways import default_replay
from disbench.studies.identity import restore_run
from disbench.studies.planning.planner import plan_study
from disbench.studies.planning.study_file import StudyFile
from support.studies import SIX_METHODS
from support.training import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", SIX_METHODS)
def test_thirty_updates_give_the_same_losses(reference, data_folder, method, device):
    given = json.loads((reference / "training.json").read_text())
    plan = plan_study(StudyFile.parse(given["study"] | {"name": "reference"}, ""), data_folder)
    plan.prepare_data(data_folder)
    (run,) = (each for each in plan.runs if each.method == method)
    data = plan.stacks[run.stack_key].dataset.open(data_folder, torch.device(device))
    stack = Stack([restore_run(run.settings)], data)
    assert stack.start_replay(default_replay(device))
    for _ in range(30):
        stack.update()
    tolerance = 5e-4 if method == "factor_vae" else 2e-5
    np.testing.assert_allclose(
        stack.history.curves(0)["loss"], given["losses"][method], rtol=tolerance
    )
