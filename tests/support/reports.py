"""Synthetic study results, with effects of method and strength planted in them."""

import io
from dataclasses import replace
from functools import cache
from itertools import product

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib.layout_engine import ConstrainedLayoutEngine
from PIL import Image

from disbench.reports.content import EVERYTHING, Data, Figure
from disbench.reports.figures.plotting import report_style
from disbench.reports.study import Study
from disbench.storage.index.study_results import StudyResults
from disbench.storage.workspace.declarations import Declarations, MethodDeclaration

STRENGTHS = {
    "beta_vae": ("beta", [1, 2, 4, 6, 8, 16]),
    "annealed_vae": ("c_max", [5, 10, 25, 50, 75, 100]),
    "factor_vae": ("gamma", [10, 20, 30, 40, 50, 100]),
    "beta_tc_vae": ("beta", [1, 2, 4, 6, 8, 10]),
    "dip_vae_i": ("lambda_od", [1, 2, 5, 10, 20, 50]),
    "dip_vae_ii": ("lambda_od", [1, 2, 5, 10, 20, 50]),
}
METRICS = ("beta_vae_score", "factor_vae_score", "mig", "modularity", "sap", "sap_continuous")
MODEL_SCORES = {"elbo": -120, "reconstruction_loss": 100, "kl": 20}
KINDS = ("mean", "sampled")
ALL_SCORES = (*METRICS, "gaussian_tc", *MODEL_SCORES)


def make_results(
    datasets=("sprites",),
    methods=("beta_vae", "factor_vae"),
    strengths=2,
    seeds=3,
    scores=("mig", "sap"),
    axes=None,
    name="example",
):
    """A finished study over the full product of its arguments; `axes` maps names to values."""
    axes = axes or {}
    random = np.random.default_rng(0)
    settings = {method: STRENGTHS.get(method, STRENGTHS["beta_vae"]) for method in methods}
    levels = np.linspace(0, 5, strengths).astype(int)
    runs, rows = [], []
    for dataset, method, level, seed, *values in product(
        datasets, methods, levels, range(seeds), *axes.values()
    ):
        run_id = f"{len(runs):016x}"
        strength = float(settings[method][1][level])
        runs.append([run_id, dataset, method, strength, seed, 10, "done", *values])
        quality = 0.3 * methods.index(method) + 0.2 * level + 0.5 * random.normal() - 1
        for score in scores:
            if score in MODEL_SCORES:
                pair = [MODEL_SCORES[score] * (1 + 0.05 * level + 0.02 * random.normal())]
            elif score == "gaussian_tc":
                pair = np.array([0.5 + 0.4 * level, 0.5 / (1 + level)]) * random.lognormal(0, 0.15)
            else:
                pair = 1 / (1 + np.exp(-quality - 0.5 * random.normal(size=2)))
            for representation, value in zip(KINDS, pair, strict=False):
                rows.append([run_id, representation, score, value, None])
    columns = ["run_id", "dataset", "method", "strength", "seed", "latent_dim", "status", *axes]
    return StudyResults(
        name=name,
        description="Synthetic scores.",
        revision=1,
        axes=tuple(axes),
        strength_names={method: setting[0] for method, setting in settings.items()},
        citations={method: f"The source of {method}" for method in methods},
        metrics={score: {"version": 1, "train_size": 10000} for score in scores},
        settings={"all runs": {"training.steps": [3000]}},
        unscored={},
        libraries={"numpy": ["2.4.6"]},
        runs=pd.DataFrame(runs, columns=columns),
        scores=pd.DataFrame(
            rows, columns=["run_id", "representation", "metric", "value", "reason"]
        ),
    )


def with_encoders(results, encoders):
    """Adds runs on sprites. Each is an encoder's name, its seed, its axes, and all its scores."""
    runs, rows = [], []
    for number, (name, seed, axes, value) in enumerate(encoders):
        run = {"run_id": f"e{number:015x}", "dataset": "sprites", "method": name, "seed": seed}
        runs.append(run | {"latent_dim": 5, "status": "done"} | axes)
        rows += [[run["run_id"], kind, s, value, None] for s in results.metrics for kind in KINDS]
    seeded = {name for name, seed, *_ in encoders if seed}
    methods = {
        name: MethodDeclaration(label=name, is_encoder=True, seeded=name in seeded)
        for name, *_ in encoders
    }
    return replace(
        results,
        axes=tuple(dict.fromkeys([*results.axes, *(a for each in encoders for a in each[2])])),
        runs=pd.DataFrame([*results.runs.to_dict("records"), *runs]),
        scores=pd.DataFrame([*results.scores.to_numpy(), *rows], columns=results.scores.columns),
        declarations=Declarations(methods=methods),
    )


@cache
def stand_in():
    pdf, png = io.BytesIO(), io.BytesIO()
    matplotlib.figure.Figure().savefig(pdf, format="pdf")
    Image.new("L", (1, 1)).save(png, "png")
    return Figure("stand-in", "", pdf.getvalue(), png.getvalue(), (1, 1))


def blank(figure, name, caption, source=EVERYTHING):
    return replace(stand_in(), name=name, caption=caption, source=source)


def laid_out(figure, *about, **more):
    ConstrainedLayoutEngine().execute(figure)
    return blank(figure, *about, **more)


def drawn(blocks):
    """A section's blocks, with its figures drawn."""
    with report_style():
        return [block() if callable(block) else block for block in blocks]


def blocks(section, results):
    return list(section.blocks(Study(results)))


def figures(section, results):
    return [block for block in drawn(blocks(section, results)) if isinstance(block, Figure)]


def words(blocks):
    """All notes and captions of some blocks, as one text."""
    return " ".join(getattr(block, "text", getattr(block, "caption", "")) for block in blocks)


def data(blocks, name):
    (frame,) = (block.frame for block in blocks if isinstance(block, Data) and block.name == name)
    return frame
