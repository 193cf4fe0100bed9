"""A small table, and `disbench score` in the test's own process."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

from support.commands import command

CHEAP = "mig,irs,sap,sap_continuous,gaussian_tc"


class Outcome(NamedTuple):
    status: int
    scores: dict | None
    messages: str


def sample_table(rows=240, sizes=(3, 4), latents=3, split=True):
    """Latent k is factor k plus noise; the last third of the rows is the test split."""
    random = np.random.default_rng(0)
    factors = random.integers(sizes, size=(rows, len(sizes)))
    mean = random.normal(scale=0.5, size=(rows, latents))
    mean[:, : len(sizes)] += factors
    table = pd.DataFrame(factors).add_prefix("factor_")
    table = table.join(pd.DataFrame(mean.round(5)).add_prefix("mean_"))
    if split:
        table["split"] = np.where(np.arange(rows) < rows - rows // 3, "train", "test")
    return table


def score_file(path, *options, metrics=CHEAP):
    chosen = ["--metrics", metrics] if metrics is not None else []
    done = command("score", path, "--json", *options, *chosen, check=None)
    return Outcome(done.returncode, json.loads(done.stdout or "null"), done.stderr)


def score_frame(folder, table, *options, **named):
    table.to_parquet(folder / "table.parquet")
    return score_file(folder / "table.parquet", *options, **named)
