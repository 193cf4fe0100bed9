"""What `disbench check` makes of an encoder's files and image sizes, and how its jobs stop."""

import pytest
import torch

from disbench.api.components import Plugin
from disbench.benchmark.scoring.inference import Inference
from disbench.studies.job.stopping import StopRequest
from disbench.studies.launch import launch
from support.studies import Inline, do_job, rows, run_inline, tiny_plan

SOURCE = """
from pathlib import Path
import torch
from disbench.plugin import Encoder, register

FILE = Path("matrix.pt")

@register
class Linear(Encoder):
    name = "linear"
    {setting}

    def load(self, shape, seed):
        matrix = torch.load({file})
        return lambda images: (images.flatten(1) @ matrix).numpy()
"""
SETTING = 'weights: Path = "matrix.pt"'


@pytest.mark.parametrize(
    ("setting", "file", "pixels", "words"),
    [
        (SETTING, "self.weights", 32 * 32, None),
        (SETTING, "self.weights", 3 * 128 * 128, None),
        (SETTING, "self.weights", 5 * 7, "go on to `disbench run`"),
        ("", '"matrix.pt"', 64 * 64, "`load` reads matrix.pt"),
        ("", "FILE", 64 * 64, "`load` reads matrix.pt"),
    ],
)
def test_check(tmp_path, monkeypatch, setting, file, pixels, words):
    monkeypatch.chdir(tmp_path)
    torch.save(torch.ones(pixels, 2), "matrix.pt")
    (tmp_path / "linear.py").write_text(SOURCE.format(setting=setting, file=file))
    ((_, contracts),) = Plugin(tmp_path / "linear.py").check()
    assert [words in problem for _, problem in contracts if problem] == [True] * bool(words)


def test_a_job_that_scores_an_encoder_stops_between_batches(workspace, monkeypatch):
    study = {"methods": [], "encoders": "pixel_pca"}
    run_inline(workspace, **study)
    target, stop, encode = Inline(hold=True), StopRequest(), Inference.encode_afresh

    def stop_first(*arguments):
        stop.reason = "the time is up"
        return encode(*arguments)

    monkeypatch.setattr(Inference, "encode_afresh", stop_first)
    votes = {"factor_vae_score": {"num_train": 50, "num_test": 50}}
    launch(tiny_plan(**study, metrics=votes), workspace, target, True).advance()
    assert do_job(target.held[0], stop=stop).outcome == "stopped"
    assert not rows(workspace, "SELECT * FROM scores WHERE metric = 'factor_vae_score'")
