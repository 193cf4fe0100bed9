"""Synthetic studies on the grids of Mathieu et al. and of Chen, Wang and Zou."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from disbench.reports.papers import PAPERS
from disbench.reports.study import Study
from disbench.storage.index.run_details import RunFiles
from disbench.studies.planning.claims import known_claims
from support.reports import make_results

PAPER_GROUPINGS = [(n, i) for n in range(6, 21, 2) for i in range(1, n) if n % i == 0]
TWELVE = [(12, i) for i in (1, 2, 3, 4, 6)]
COLUMNS = ["run_id", "dataset", "method", "strength", "seed", "latent_dim", "status"]


def grid(settings, seeds, datasets=("sprites",)):
    rows = [{"dataset": d, "latent_dim": 10} | s for d, s in product(datasets, settings)]
    runs = pd.DataFrame(rows).merge(pd.DataFrame({"seed": range(seeds)}), how="cross")
    return runs.assign(run_id=[f"{row:016x}" for row in runs.index], status="done")


def results_of(runs, **scores):
    """Every further column of `runs` is an axis. A run that is not done has no score."""
    rows = [
        runs[["run_id"]].assign(representation="mean", metric=name, value=values, reason=None)
        for name, values in scores.items()
    ]
    return replace(
        make_results(seeds=1),
        axes=tuple(name for name in runs if name not in COLUMNS),
        runs=runs,
        scores=pd.concat([each[runs["status"] == "done"] for each in rows], ignore_index=True),
    )


def noise(runs, scale, seed=0):
    return np.random.default_rng(seed).normal(0, scale, len(runs))


def with_scores(results):
    """The runs, with a column for each score."""
    wide = results.scores.pivot(index="run_id", columns="metric", values="value")
    return results.runs.join(wide, on="run_id")


def findings(results, name):
    claim = known_claims()[name]
    return list(PAPERS[claim.paper].judges[name](Study(results), claim))


def verdicts(results, name):
    return [finding.verdict for finding in findings(results, name)]


def axes_study(sign=1, seeds=6, datasets=("sprites",), shift=0.0):
    """Fixed variances add 0.05 to the score, learned ones 0.1 and heavy tails 0.08."""
    priors = [{"prior": "normal"}]
    priors += [{"prior": "anisotropic", "prior.learned": each} for each in (False, True)]
    settings = [{"strength": b, "training.steps": 20} | p for b in (1, 2, 4, 8) for p in priors]
    settings += [
        {"strength": 1, "training.steps": 10, "prior": "student_t", "prior.degrees": degrees}
        for degrees in (3, 9, 100, 1e6)
    ]
    runs = grid([{"method": "beta_vae"} | each for each in settings], seeds, datasets)
    anisotropic = runs["prior"] == "anisotropic"
    loss = 40 + 10 * runs["strength"] + shift * anisotropic + noise(runs, 0.5)
    loss += (10 / runs["prior.degrees"]).fillna(0)
    gain = 0.05 * anisotropic + 0.05 * runs["prior.learned"].eq(True)
    gain += 0.08 * (runs["prior.degrees"] < 100) - 0.002 * (loss - 50)
    score = 0.7 + sign * gain + noise(runs, 0.01, 1)
    return results_of(runs, factor_vae_score=score, reconstruction_loss=loss)


def weights_study(priors, sign=1, seeds=4, datasets=("sprites",), latent_dim=10):
    """Every effect of sections 6.2 and 6.3, or with `sign` -1 its opposite."""
    settings = [
        {"method": "alpha_beta_vae", "strength": a, "method.beta": b, "latent_dim": latent_dim} | p
        for a, b, p in product((0, 1, 8), (0.1, 1, 5), priors)
    ]
    runs = grid(settings, seeds, datasets)
    alpha, beta = runs["strength"], runs["method.beta"]
    gamma = runs.get("prior.gamma", 0)
    return results_of(
        runs,
        hoyer_sparsity=0.4 + sign * gamma * (0.1 + 0.02 * alpha) + noise(runs, 0.01),
        mmd=1 + sign * (0.1 * (beta == 5) - 0.05 * alpha) + noise(runs, 0.01, 1),
        kl=10 - sign * beta + noise(runs, 0.1, 2),
        reconstruction_loss=10 * beta + gamma * (1 if sign > 0 else 30) + noise(runs, 0.3, 3),
    )


SPARSE = [{"prior": "sparse", "prior.gamma": gamma} for gamma in (0, 0.9)]
MIXTURE = [{"prior": "mixture"}]


class Posteriors(RunFiles):
    """Four sharp clusters at the corners of the unit square."""

    def representation(self, run_id):
        random = np.random.default_rng(int(run_id, 16))
        points = random.integers(2, size=(200, 4)) + random.normal(0, 0.15, (200, 4))
        table = pd.DataFrame(points, columns=["mean_0", "mean_1", "prior_0", "prior_1"])
        return table.assign(logvar_0=-5.0, logvar_1=-4.0)


def capacity_runs(groupings=TWELVE, widths=5, betas=(2, 4), seeds=8, datasets=("sprites",)):
    settings = [
        {"method": "beta_stcvae", "strength": beta, "latent_dim": n, "model.latent_dim": n}
        | {"method.group_size": size, "model.width": 25 * 2**index}
        for (n, size), index, beta in product(groupings, range(widths), betas)
    ]
    return grid(settings, seeds, datasets)


def trained(results, steps=20_000, resolution=64, architecture="locatello"):
    """By default at the scale of Chen, Wang and Zou."""
    settings = {
        "dataset": {"resolution": resolution},
        "model": {"architecture": architecture},
        "training": {"steps": steps},
    }
    runs = results.runs.assign(stack_key="stack")
    return replace(results, runs=runs, stack_settings={"stack": settings})


def capacity_study(runs, best, sign=1, **changes):
    """The ELBO peaks at the coefficient `best[capacity]`, which β moves up (or down).

    Equation 7 has the same winners. `changes` replaces scores.
    """
    index = np.log2(runs["model.width"] / 25).astype(int)
    coefficient = 2 * runs["method.group_size"] / runs["latent_dim"]
    peak = np.asarray(best)[index] + sign * 0.04 * (runs["strength"] - 3)
    mig = 0.3 + index * (0.005 + sign * 0.01 * (runs["method.group_size"] > 1))
    mig += noise(runs, 0.01, 1) - index * 0.1 * (coefficient == 1)
    elbo, kl = -100 - 10 * abs(coefficient - peak) + noise(runs, 1), 10 + 20 * coefficient
    scores = {
        "elbo": elbo,
        "kl": kl,
        "reconstruction_loss": -elbo - kl,
        "tc_between_groups": 1 / runs["strength"],
        "tc_within_groups": 0.0,
        "largest_group_share": 0.5,
        "mig": mig,
        "mig_groups": mig + 0.02 * (runs["method.group_size"] > 1),
        "omniscient_latents": ((coefficient > 0.6) & (index == index.max())).astype(float),
    }
    return trained(results_of(runs, **scores | changes))


def watched(results, halfway, steps=2000):
    """Short training, after half of which the runs had the ELBOs of the results `halfway`."""
    rows = [
        each.scores.query("metric == 'elbo'").drop(columns="reason").assign(step=step)
        for each, step in ((halfway, steps // 2), (results, steps))
    ]
    return replace(trained(results, steps), evaluations=pd.concat(rows, ignore_index=True))


def methods_study(lead, datasets=("sprites",), widths=(800, 1000), **changes):
    """In MIG by group, β-STCVAE leads β-VAE by `lead`, and the others by 0.1 more."""
    models = [("beta_stcvae", 16), ("beta_tc_vae", 16), ("beta_tc_vae", 8), ("beta_vae", 8)]
    settings = [
        {"method": method, "strength": 2, "latent_dim": n, "model.latent_dim": n}
        | {"method.group_size": 2 if method == "beta_stcvae" else None, "model.width": width}
        | {"training.steps": 20 if method == "factor_vae" else 10}
        for (method, n), width in product([*models, ("factor_vae", 8)], widths)
    ]
    runs = grid(settings, 6, datasets)
    mig = runs["method"].map({"beta_stcvae": 0.3 + lead, "beta_vae": 0.3}).fillna(0.2)
    scores = {
        "mig": mig.mask(runs["method"] == "beta_stcvae", 0.05) + noise(runs, 0.01),
        "mig_groups": mig + noise(runs, 0.01, 1),
        "kl": 15.0,
        "largest_group_share": 0.3,
        "gaussian_tc": 0.05,
    }
    results = trained(results_of(runs, **scores | changes))
    sampled = results.scores.query("metric == 'gaussian_tc'").assign(representation="sampled")
    return replace(results, scores=pd.concat([results.scores, sampled], ignore_index=True))
