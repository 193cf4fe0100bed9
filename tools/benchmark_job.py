"""What a job spends beside training, as a share of a protocol-length run.

One real job trains a β-VAE of `locatello2019` on generated sprites of dSprites' size, on one
thread, and computes all the study's metrics. Its updates and checkpoints are then scaled to the
protocol's length; everything else is counted as measured.

    python tools/benchmark_job.py [--steps 400]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import disbench
from disbench.benchmark.run import Training
from disbench.studies.dispatch.slurm.profile import Profile
from disbench.studies.job.training import CURVES_SECONDS

SPRITES = "datasets={sprites: {orientations: 40, positions: 32}}"  # 737,280 images
CHANGES = [SPRITES, "methods={beta_vae: {beta: 4}}", "seeds=1", "claims=[]"]


def run_job(steps: int, folder: Path) -> tuple[str, float]:
    """Its log, and its seconds from the start of its Python."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    os.environ.pop("DISBENCH_DB", None)
    os.environ |= {"DISBENCH_DATA": str(folder / "data"), "DISBENCH_CHECKPOINT_SECONDS": "10"}
    changes = [f"--set={change}" for change in (*CHANGES, f"training.steps={steps}")]
    command = [sys.executable, "-P", "-m", "disbench", "run", "locatello2019", *changes]
    subprocess.run([*command, "--workspace", folder / "workspace"], check=True, stdout=sys.stderr)
    (log,) = folder.glob("workspace/jobs/*/*_log.out")
    (seconds,) = disbench.query("SELECT seconds FROM attempts", folder / "workspace").seconds
    return log.read_text(), seconds


def moment(log: str, message: str) -> float:
    """When the last line that matches was written."""
    stamp = re.findall(rf"(\d{{4}}-\S+ [\d:]+,\d+).*{message}", log)[-1]
    return datetime.strptime(stamp, "%Y-%m-%d %H:%M:%S,%f").timestamp()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=400, help="enough for two checkpoints")
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as folder:
        log, whole = run_job(steps, Path(folder))
        stored = sum(file.stat().st_size for file in Path(folder).glob("workspace/runs/*/*/*"))

    saves = {int(n): float(s) for n, s in re.findall(r"Saved step (\d+) in (\S+) s", log)}
    first, *later = saves
    trained = moment(log, f"Saved step {steps} ")
    between = trained - moment(log, f"Saved step {first} ") - sum(saves[step] for step in later)
    update = between / (steps - first)
    training = Training().steps * update
    published = moment(log, ": done")
    checkpoints = training / Profile.parse({}, "").checkpoint_seconds
    (curves,) = re.findall(r"Live curves took (\S+) s", log)
    parts = {
        "imports, data and set-up": whole
        - (moment(log, "Job completed") - trained)
        - steps * update
        - sum(saves.values()),
        f"{checkpoints:.0f} checkpoints": checkpoints * statistics.median(saves.values()),
        "live curves": training / CURVES_SECONDS * float(curves),
        "encoding, pictures and storing": published - trained,
        "scoring": moment(log, "Job completed") - published,
    }
    total = training + sum(parts.values())
    print(f"{'training':<32}{training:9.0f} s  ({update * 1e3:.0f} ms an update)")
    for name, seconds in (parts | {"all but training": sum(parts.values())}).items():
        print(f"{name:<32}{seconds:9.1f} s {seconds / total:7.2%}")
    print(f"The finished run takes {stored / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
