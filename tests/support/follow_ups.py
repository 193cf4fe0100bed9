"""Synthetic results in the shape of Cheng et al.'s and Yang et al.'s studies."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from disbench.reports.study import Study
from disbench.storage.index.run_details import RunFiles
from disbench.storage.workspace.arrays import Sheet
from disbench.studies.planning.claims import known_claims
from support.reports import make_results

RHO = "model.noise_correlation"
CHENG_METHODS = ("factor_vae", "rtc_vae", "dip_vae_i", "dip_vae_ii")
YANG_METHODS = ("beta_vae", "factor_vae", "beta_tc_vae")


def planted(results, **scores):
    """Replaces the scores by functions of the runs' frame. `sampled_` names that representation."""
    runs = results.runs
    frames = [
        pd.DataFrame(
            {
                "run_id": runs["run_id"],
                "representation": "sampled" if name.startswith("sampled_") else "mean",
                "metric": name.removeprefix("sampled_"),
                "value": value(runs),
                "reason": None,
            }
        )
        for name, value in scores.items()
    ]
    return replace(results, scores=pd.concat(frames, ignore_index=True))


def noise(runs, scale, seed=0):
    return scale * np.random.default_rng(seed).normal(size=len(runs))


def cheng_results(gaps=(1.0, 0.02), tc_active=0.03, information=0.3, split=2, **shape):
    """`gaps` are FactorVAE's and the other methods'."""
    results = make_results(**{"methods": CHENG_METHODS, "seeds": 6, "scores": (), **shape})
    strengths = results.runs.groupby("method")["strength"].rank(method="dense")
    return planted(
        replace(results, runs=results.runs.assign(strength=strengths)),
        gaussian_tc=lambda r: 2 + np.where(r["method"] == "factor_vae", *gaps) + noise(r, 0.02),
        sampled_gaussian_tc=lambda r: 2 + noise(r, 0.02, 1),
        gaussian_tc_active=lambda r: tc_active + noise(r, 0.01, 2),
        mutual_information_active=lambda r: information + noise(r, 0.01, 3),
        factor_disintegration=lambda r: split,
        sap_continuous=lambda r: 0.3 + noise(r, 0.05, 4),
        mig=lambda r: 0.3 + noise(r, 0.05, 5),
        reconstruction_loss=lambda r: 50 + 5 * r["strength"] + noise(r, 2, 6),
    )


def yang_results(change=0.0, mig_change=-0.1, rhos=(0, 0.9), sizes=(10, 20), **shape):
    """`change` is the relative change of all scores but MIG, from ρ = 0 to the others."""
    shape = {"methods": YANG_METHODS, "strengths": 1, "seeds": 10, "scores": (), **shape}
    results = make_results(axes={RHO: rhos, "model.latent_dim": sizes}, **shape)
    runs = results.runs.assign(latent_dim=results.runs["model.latent_dim"])

    def scaled(size, seed):
        return lambda r: size * (1 + change * (r[RHO] > 0) + noise(r, 0.02, seed))

    return planted(
        replace(results, runs=runs),
        mig=lambda r: 0.3 + mig_change * (r[RHO] > 0) + noise(r, 0.03),
        reconstruction_loss=scaled(80, 1),
        kl_diagonal=scaled(20, 2),
        monte_carlo_tc=scaled(12, 3),
    )


def estimator_results(mws=9.0, mss0=1.0, mss1=0.5, sizes=(2, 4, 10), architecture="identity"):
    """Each estimator's bias is its argument, in nats, times the dimensions less one."""
    axes = {"model.latent_dim": sizes, "dataset.determinant": (0.1, 0.6, 1)}
    results = make_results(("gaussian",), ("beta_vae",), 1, 1, (), axes)
    runs = results.runs.assign(latent_dim=results.runs["model.latent_dim"], stack_key="stack")
    results = replace(
        results,
        runs=runs,
        metrics={"tc_estimates": {"num_train": 10_000, "batch_size": 500, "num_batches": 20}},
        stack_settings={
            "stack": {"dataset": {"name": "gaussian"}, "model": {"architecture": architecture}}
        },
    )

    def biased(bias):
        return lambda r: -0.5 * np.log(r["dataset.determinant"]) + bias * (r["latent_dim"] - 1)

    return planted(
        results,
        tc_closed_form=biased(0),
        tc_mws=biased(mws),
        tc_mws_unscaled=biased(mws - np.log(10_000)),
        tc_mss0=biased(mss0),
        tc_mss1=biased(mss1),
    )


def findings(judges, name, results):
    return list(judges[name](Study(results), known_claims()[name]))


class Files(RunFiles):
    """The same files for every run: `active` of its latents vary, and its factors are uniform."""

    def __init__(self, latents=10, active=5, names=("shape", "size"), sheet="plane"):
        self.latents, self.active, self.names, self.sheet = latents, active, list(names), sheet

    def representation(self, run_id):
        factors = np.tile(list(product(range(2), range(4))), (50, len(self.names)))
        means = np.random.default_rng(0).normal(size=(len(factors), self.latents))
        means[:, self.active :] *= 0.01
        table = pd.DataFrame(means).add_prefix("mean_").assign(split="train")
        table = table.join(pd.DataFrame(factors[:, : len(self.names)]).add_prefix("factor_"))
        table.attrs = {"factor_names": self.names}
        return table

    def matrices(self, run_id):
        entries = np.eye(self.latents, len(self.names))
        return {"r2": 0.9 * entries, "mutual_information": np.log(2) * entries}

    def pictures(self, run_id):
        rows = 9 if self.sheet == "plane" else 3
        tiles = np.random.default_rng(0).integers(256, size=(rows, 9, 8, 8, 1), dtype=np.uint8)
        return {self.sheet: Sheet(tiles, [str(row) for row in range(rows)])}

    def curves(self, run_id):
        steps = np.arange(1, 11)
        losses = ("generator_loss", "discriminator_loss", "information_loss")
        return pd.DataFrame({"step": steps} | {name: len(name) / steps for name in losses})
