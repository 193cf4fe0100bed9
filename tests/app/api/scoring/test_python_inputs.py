import numpy as np
import pandas as pd
import pytest
import torch

import disbench
from disbench.benchmark.randomness import Streams
from disbench.benchmark.scoring.metric import resolve_metrics
from support.datasets import opened

pytestmark = pytest.mark.filterwarnings("ignore:The sample is", "ignore:About")
SPRITES = {"resolution": 8, "scales": 2, "orientations": 2, "positions": 4}
METRICS = ["mig", "irs", {"factor_vae_score": {"num_train": 50, "num_test": 50}}]


def encoder(images):
    return torch.cat([images.sum((1, 2))[:, 1:4], images.sum((1, 3))[:, 1:4]], dim=1)


@pytest.mark.parametrize(
    "form", [torch.clone, lambda x: (x * 255).byte().numpy(), torch.Tensor.bool]
)
def test_own_arrays_score_as_the_named_dataset(data_folder, form):
    data = opened("sprites", data_folder, **SPRITES)
    images = form(data.images(torch.arange(len(data)), Streams.of(0)))
    own = disbench.score_encoder(encoder, (images, np.array(data.factors)), metrics=METRICS)
    assert own == disbench.score_encoder(encoder, {"sprites": SPRITES}, metrics=METRICS)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ((np.zeros((4, 8, 8)), np.zeros((4, 1))), r"shape \(4, 8, 8\)"),
        ((np.zeros((4, 1, 8, 8), int), np.zeros((4, 1))), "holds int64"),
        ((np.zeros((4, 1, 8, 8)), np.zeros((3, 1))), "each of the 4 images"),
        ((np.zeros((4, 1, 8, 8)), np.full((4, 1), np.nan)), "row 0"),
        (torch.utils.data.TensorDataset(torch.zeros(1)), "encode it yourself"),
    ],
)
def test_bad_arrays_are_named(dataset, message):
    with pytest.raises(disbench.InputError, match=message):
        disbench.score_encoder(encoder, dataset, metrics="mig")


def test_protocol_stands_for_the_default_set():
    chosen = resolve_metrics([("protocol", {}), ("udr", {}), ("mig", {"num_train": 9})])
    assert {metric.name for metric in chosen} == {"udr", *(m.name for m in resolve_metrics(None))}
    assert [metric.num_train for metric in chosen if metric.name == "mig"] == [9]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["round", "square", "#NV"] * 30, "'#NV', so its value is missing"),
        (["round", "square", "#¡VALOR!"] * 30, "its value is missing"),
        (["2", "4", "more"] * 30, "mixes numbers and text"),
        (list(range(90)), "90 distinct values in 90 rows"),
    ],
)
def test_factors_that_are_no_classes(labels, message):
    with pytest.raises(disbench.InputError, match=message):
        disbench.score(np.eye(90)[:, :2], np.array(labels)[:, None], metrics="mig, irs")


@pytest.mark.parametrize(
    ("codes", "logvar", "message"),
    [
        (["Unnamed: 0", "a"], None, "looks like an index"),
        (["mean_0", "epoch"], None, "'epoch', which looks like"),
        (["mean_0", "mean_1"], ["logvar_1", "logvar_0"], "different orders"),
    ],
)
def test_frames_whose_names_speak_against_their_positions(codes, logvar, message):
    codes, logvar = (
        each and pd.DataFrame(np.eye(9)[:, :2], columns=each) for each in (codes, logvar)
    )
    with pytest.raises(disbench.InputError, match=message):
        disbench.score(codes, None, logvar=logvar, metrics="gaussian_tc")
