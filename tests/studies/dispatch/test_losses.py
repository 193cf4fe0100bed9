"""What `status` says of runs while they train."""

import json
import time

import numpy as np
import pyarrow as pa
import pytest

from disbench.api.status_text import alert_lines
from disbench.api.stored import study_statuses
from disbench.cli import following
from disbench.cli.loss_table import loss_lines
from disbench.storage.workspace.files import read_parquet, write_parquet
from disbench.storage.workspace.results import CURVES
from disbench.storage.workspace.steps import live_curves_path
from disbench.studies.dispatch.losses import Alert, SettingLosses, has_collapsed, read_losses
from disbench.studies.launch import launch
from support.studies import TINY, Inline, run_inline, tiny_plan

STEPS = np.arange(20, 2001, 20)


def curves(kl, steps=STEPS, **more):
    terms = {"kl": kl, **more}
    return {"step": steps.tolist()} | {
        name: np.broadcast_to(values, steps.shape).tolist() for name, values in terms.items()
    }


@pytest.mark.parametrize(
    ("given", "warmup_steps", "expected"),
    [
        (curves(0.002), 0, True),
        (curves(np.where(STEPS < 900, 8, 0.04)), 0, True),
        (curves(0.002, capacity=5), 0, True),
        (curves(3), 0, False),
        (curves(0.002, STEPS[:10]), 0, False),  # it has just started
        (curves(0.002), 5000, False),
        (curves(0.002, capacity=0.002), 0, False),
        (curves(0.08 * STEPS / 2000), 0, False),  # annealed by a plug-in that reports no target
        (curves(np.where(STEPS < 1900, 8, 0.04)), 0, False),  # a dip, so far
        ({"step": STEPS.tolist(), "loss": [0] * len(STEPS)}, 0, False),
    ],
)
def test_what_counts_as_collapsed(given, warmup_steps, expected):
    assert has_collapsed(given, warmup_steps) is expected


def write_live(workspace, run, diverged_step=None, **terms):
    header = {"step": 2000, "diverged_step": diverged_step, "time": time.time()}
    write_parquet(live_curves_path(workspace, run.run_id), pa.table(curves(**terms)), header)


def test_seeds_are_averaged_but_settings_are_not_and_bad_runs_are_named(workspace, capsys):
    model, training = TINY["model"] | {"width": [8, 16]}, TINY["training"] | {"steps": 9000}
    plan = tiny_plan(model=model, training=training, seeds=3)
    launch(plan, workspace, Inline(), retry=True)
    runs = {(run.strength, run.axes["model.width"], run.seed): run for run in plan.runs}
    write_live(workspace, runs[1, 8, 0], loss=10, kl=2)
    write_live(workspace, runs[1, 8, 1], loss=20, kl=4)
    write_live(workspace, runs[1, 8, 2], diverged_step=2010, loss=1e30, kl=1e30)
    write_live(workspace, runs[1, 16, 0], loss=50, kl=0.001)
    live_curves_path(workspace, runs[4, 8, 0].run_id).write_bytes(b"damaged")

    narrow, wide = "beta_vae beta=1 model.width=8", "beta_vae beta=1 model.width=16"
    losses, alerts = read_losses(workspace, "tiny")
    assert losses == [
        SettingLosses(narrow, 2, 2000, 9000, {"kl": 3, "loss": 15}),
        SettingLosses(wide, 1, 2000, 9000, {"kl": 0.001, "loss": 50}),
    ]
    assert alerts == [
        Alert(runs[1, 8, 2].run_id, narrow, 2, "diverged", 2010),
        Alert(runs[1, 16, 0].run_id, wide, 0, "collapsed", 2000),
    ]
    following.status("tiny", workspace=workspace.root)
    assert f"{wide}: 1 run with all latents collapsed" in capsys.readouterr().out

    write_live(workspace, runs[1, 16, 0], loss=40, kl=1)  # it has recovered
    following.status("tiny", as_json=True, workspace=workspace.root)
    answer = json.loads(capsys.readouterr().out)
    assert [alert["problem"] for alert in answer["alerts"]] == ["diverged"]
    assert answer["losses"][1]["terms"] == {"kl": 1, "loss": 40}


def test_watching_a_finished_study_shows_its_last_losses_and_its_diverged_runs(workspace, capsys):
    _, (spec,) = run_inline(workspace, methods={"beta_vae": {"beta": [1, 1e39]}}, seeds=1)
    following.status("tiny", watch=True, workspace=workspace.root)
    *_, alert, header, row = capsys.readouterr().out.splitlines()
    stored = read_parquet(workspace.run(spec.runs[0].run_id) / CURVES)[0].to_pylist()[-1]
    assert "beta=1e+39: 1 run diverged" in alert and spec.runs[1].run_id in alert
    assert header.split() == ["setting", "runs", "step", "loss", "reconstruction_loss", "kl"]
    assert row.split()[:4] == ["beta_vae", "beta=1", "1", "6/6"]
    expected = [stored[name] for name in header.split()[3:]]
    assert list(map(float, row.split()[4:])) == pytest.approx(expected, rel=1e-3)
    assert study_statuses(workspace, "tiny")[0].counts["diverged"] == 1


def test_hundreds_of_settings_fit_on_a_screen():
    losses = [SettingLosses(f"s{n}", 5, 10, 20, {"loss": 1, "tc": 2}) for n in range(300)]
    alerts = [Alert(f"r{n}", f"s{n // 5}", n, "collapsed", 10) for n in range(1500)]
    table, named = loss_lines(losses, 20), alert_lines(alerts)
    assert len(table) == 22 and "tc=2" in table[1] and "280 more settings" in table[-1]
    assert len(named) == 7 and "1,500 runs with all latents collapsed" in named[-1]
