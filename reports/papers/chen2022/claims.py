"""The claims of Chen, Wang and Zou, section 4. See docs/reference/claims/chen2022.md."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from disbench.reports.papers.chen2022 import groupings
from disbench.reports.papers.chen2022.groupings import GROUPED, MIGS, SERIES
from disbench.reports.papers.paper import ClaimTest
from disbench.reports.statistics.contrasts import by_seed, differences, end_to_end, smallest
from disbench.reports.statistics.intervals import over_seeds
from disbench.reports.statistics.verdicts import Finding, above
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim


def _v_shape(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in groupings.capacity_parts(study, ["elbo"]):
        runs = groupings.contested(part.runs)
        widths = np.sort(runs["width"].unique())
        if len(widths) < 3 or runs["elbo"].isna().all():
            continue
        won = groupings.winners(runs)
        cell = [won.groupby(keys, dropna=False).ngroup() for keys in ("seed", SERIES, "capacity")]
        best = np.full([index.max() + 1 for index in cell], np.nan)
        best[tuple(cell)] = won["coefficient"]
        estimate, lowest = groupings.v_depth(best)
        scope = "mean over latent sizes and β"
        if lowest is not None:
            scope += f"; held-out seeds put the minimum at width {widths[lowest]:g}"
        effect = (
            "depth of the V: the best grouping coefficient at the lower of its two ends, minus "
            "that at the minimum between them"
        )
        yield part.finding(scope, effect, estimate, above(estimate), ["elbo"])


def _beats_tc_vae(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in groupings.capacity_parts(study, ["elbo"]):
        pairs = groupings.gains_over_single(part.runs, "elbo")
        if pairs["elbo"].isna().all():
            continue
        estimate = over_seeds(groupings.held_out_gains(pairs))
        if pairs["seed"].nunique() < 3:
            reason = "choosing a grouping and testing it needs at least three seeds"
            estimate = replace(estimate, reason=reason)
        effect = "ELBO of the grouping that held-out seeds chose, minus β-TCVAE's (nats)"
        scope = "mean over latent sizes, widths and β"
        yield part.finding(scope, effect, estimate, above(estimate), ["elbo"])


def _rises_with_strength(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in groupings.capacity_parts(study, ["elbo"]):
        runs = groupings.contested(part.runs)
        if runs["elbo"].isna().all():
            continue
        won = groupings.winners(runs)
        pairs = end_to_end(won, "coefficient", "strength", ["latent_dim", "capacity"])
        if len(pairs):
            estimate = over_seeds(by_seed(pairs))
            effect = "rise in the best grouping coefficient from the smallest β to the largest"
            scope = "mean over latent sizes and widths"
            yield part.finding(scope, effect, estimate, above(estimate), ["elbo"])


def _mig_grows_faster(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in groupings.capacity_parts(study, MIGS):
        for score in MIGS:
            pairs = groupings.gains_over_single(part.runs, score)
            pairs = pairs[groupings.has_proper_groups(pairs)]
            if pairs["capacity"].nunique() < 2 or pairs[score].isna().all():
                continue
            estimate = smallest([groupings.capacity_slopes(pairs, y) for y in (score, "gain")])
            effect = (
                f"rise in β-STCVAE's {study.score_label(score)} per step of capacity, or how far "
                "that rise exceeds β-TCVAE's, whichever is smaller"
            )
            scope = "mean over latent sizes, β and coefficients below 1"
            yield part.finding(scope, effect, estimate, above(estimate), [score])


def _mig_beats_baselines(study: Study, claim: Claim) -> Iterator[Finding]:
    for part in groupings.method_parts(study):
        grouped = part.runs["method"] == GROUPED
        for score in MIGS:
            if part.runs[score].isna().all():
                continue
            pairs = {
                model: differences(part.runs[grouped], own, score, ["width"])
                for model, own in part.runs[~grouped].groupby("model")
            }
            leads = {model: by_seed(pair) for model, pair in pairs.items()}
            estimate = smallest(list(leads.values()))
            scope = f"against {' / '.join(leads)}; mean over widths and each model's settings"
            effect = f"β-STCVAE's lead in {study.score_label(score)} over the best baseline"
            yield part.finding(scope, effect, estimate, above(estimate), [score])


JUDGES = {
    "best_grouping_is_v_shaped": ClaimTest(_v_shape),
    "grouping_beats_tc_vae": ClaimTest(_beats_tc_vae),
    "best_grouping_rises_with_strength": ClaimTest(_rises_with_strength),
    "grouped_mig_grows_faster": ClaimTest(_mig_grows_faster),
    "grouped_mig_beats_baselines": ClaimTest(_mig_beats_baselines),
}
