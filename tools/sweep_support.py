"""What the SLURM sweep scripts share: tiny studies, the command line, and the final audit."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import disbench

COMMAND = [sys.executable, "-P", "-m", "disbench"]
STRENGTHS = [1, 2, 4, 6, 8, 16]
METHODS: dict[str, dict[str, Any]] = {
    "beta_vae": {"beta": STRENGTHS},
    "annealed_vae": {"c_max": STRENGTHS, "anneal_steps": 100},
    "factor_vae": {"gamma": STRENGTHS, "discriminator_width": 8, "discriminator_depth": 1},
    "beta_tc_vae": {"beta": STRENGTHS},
    "dip_vae_i": {"lambda_od": STRENGTHS},
    "dip_vae_ii": {"lambda_od": STRENGTHS},
}


def require(holds: object, claim: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")


def enter(folder: Path) -> None:
    """Work in `folder`, on the cluster of tools/local-slurm and no other."""
    require(os.environ.get("DISBENCH_TEST_SLURM"), 'first: eval "$(tools/local-slurm start DIR)"')
    folder.mkdir(parents=True, exist_ok=True)
    require(not any(folder.iterdir()), f"{folder} is empty")
    os.chdir(folder)
    os.environ["DISBENCH_DATA"] = str(Path("data").resolve())
    for name in ("DISBENCH_DB", "DISBENCH_WORKSPACE"):
        os.environ.pop(name, None)


def write_study(name: str, steps: int, seeds: object, methods: object, **keys: object) -> str:
    study = {
        "name": name,
        "datasets": {"sprites": {"resolution": 8, "scales": 2, "orientations": 2, "positions": 4}},
        "methods": methods,
        "seeds": seeds,
        "model": {"architecture": "mlp", "width": 8, "depth": 1, "latent_dim": 2},
        "training": {"steps": steps, "batch_size": 8, "learning_rate": 1e-3},
        "metrics": {"mig": {"num_train": 200}, "elbo": {"num_images": 100}},
    }
    Path(f"{name}.yaml").write_text(json.dumps(study | keys))
    return f"{name}.yaml"


def write_profile(**keys: object) -> str:
    Path("cluster.yaml").write_text(json.dumps({"device": "cpu", "cpus": 1} | keys))
    return "cluster.yaml"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def audit(workspace: str, runs: int, steps: int) -> None:
    """Every run is done and scored, with one result that was trained to its last step."""
    table = disbench.query("SELECT run_id, status, attempt_id FROM runs", workspace)
    require(len(table) == runs and set(table.status) == {"done"}, f"all {runs} runs are done")
    folders = {folder.name: folder for folder in Path(workspace).glob("runs/*/*")}
    require(folders.keys() == set(table.run_id), "each run has a folder, and nothing else has")
    for run_id, attempt_id in zip(table.run_id, table.attempt_id, strict=True):
        manifest = json.loads((folders[run_id] / "run.json").read_text())
        require(manifest["attempt_id"] == attempt_id, f"{run_id} was never replaced")
        require_trained(folders[run_id], steps)
    counts = disbench.query("SELECT count(*) AS n FROM scores GROUP BY run_id", workspace)
    require(counts.n.tolist() == [6] * runs, "each run has MIG twice and four ELBO terms")


def require_trained(folder: Path, steps: int) -> None:
    last = pd.read_parquet(folder / "curves.parquet", columns=["step"]).step.max()
    require(last == steps, f"{folder.name} is done only after step {steps}, not {last}")
