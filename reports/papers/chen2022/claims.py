"""The claims of Chen, Wang and Zou, section 4. See docs/reference/claims/chen2022.md."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from disbench.reports.labels import strength_text
from disbench.reports.papers.chen2022 import groupings, needs, v_shape
from disbench.reports.papers.chen2022.groupings import CONTEST, GROUPED
from disbench.reports.papers.needs import FEW_DIVERGED
from disbench.reports.papers.paper import ClaimTest
from disbench.reports.statistics.contrasts import (
    Part,
    by_seed,
    differences,
    end_to_end,
    mean_difference,
    shared_seeds,
    smallest,
)
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Finding, above
from disbench.reports.study import Study
from disbench.storage.workspace.definition import Claim

MIG = "mig_groups"  # the paper's "latent variable" is a group


def _restricted(study: Study, part: Part, runs: pd.DataFrame) -> Part:
    """Under a stopping rule, other claims may have given some of these settings more seeds."""
    runs = shared_seeds(study, runs) if study.results.stopping else runs
    return replace(part, runs=groupings.with_capacity(runs))


def _covered(runs: pd.DataFrame) -> str:
    """Such as "12 latents, β = 2 to 8, widths 8 to 256"."""

    def span(column: str) -> str:
        ends = runs[column].min(), runs[column].max()
        return " to ".join(dict.fromkeys(map(strength_text, ends)))

    widths = f", width {span('width')}" if runs["width"].any() else ""
    return f"{span('latent_dim')} latents, β = {span('strength')}{widths}"


def _v_shape(study: Study, claim: Claim) -> Iterator[Finding]:
    for whole in groupings.capacity_parts(study, ["elbo"]):
        runs = groupings.with_widths(groupings.contested(whole.runs), v_shape.MIN_WIDTHS)
        part = _restricted(study, whole, runs)
        if part.runs["elbo"].isna().all():
            continue
        shape = v_shape.shape_of(study, part.runs)
        scope = _covered(part.runs)
        if shape.valley is not None:
            scope += f"; held-out seeds put the minimum at width {shape.valley:g}"
        effect = (
            "depth of the V: the best grouping coefficient at the lower of its two ends, minus "
            "that at the minimum between them"
        )
        yield part.finding(scope, effect, shape.depth, above(shape.depth), ["elbo"])


def _depth(study: Study, runs: pd.DataFrame) -> Estimate:
    return v_shape.shape_of(study, runs).depth


def _beats_tc_vae(study: Study, claim: Claim) -> Iterator[Finding]:
    for whole in groupings.capacity_parts(study, ["elbo"]):
        for arm in groupings.by_strength(whole):
            sizes = arm.runs.groupby(CONTEST, dropna=False)["group_size"]
            is_paired = (sizes.transform("min") == 1) & (sizes.transform("max") > 1)
            part = _restricted(study, whole, arm.runs[is_paired])
            pairs = groupings.gains_over_single(part.runs, "elbo")
            if pairs["elbo"].isna().all():
                continue
            estimate = _held_out_gain(study, pairs)
            effect = (
                "ELBO of the grouping that held-out seeds chose, minus β-TCVAE's (nats; the "
                "median over widths and latent sizes)"
            )
            yield part.finding(_covered(part.runs), effect, estimate, above(estimate), ["elbo"])


def _held_out_gain(study: Study, pairs: pd.DataFrame) -> Estimate:
    choosing = pairs["seed"].isin(groupings.choosing_seeds(study, pairs["seed"]))
    estimate = mean_difference(study, groupings.chosen_gains(pairs[choosing], pairs[~choosing]))
    if pairs["seed"].nunique() < 3:
        reason = "choosing a grouping and testing it needs at least three seeds"
        return Estimate(estimate.value, reason=reason)
    if not estimate.high < 0:
        return estimate
    # The choice may have been poor, so a contradiction must hold for the best one in hindsight.
    hindsight = mean_difference(study, groupings.chosen_gains(pairs, pairs))
    high = hindsight.value if hindsight.reason else hindsight.high
    return replace(estimate, high=max(estimate.high, high))


def _rises_with_strength(study: Study, claim: Claim) -> Iterator[Finding]:
    for whole in groupings.capacity_parts(study, ["elbo"]):
        runs = groupings.contested(whole.runs)
        strengths = runs.groupby(["latent_dim", "width"])["strength"]
        least, most = strengths.transform("min"), strengths.transform("max")
        is_end = (least < most) & ((runs["strength"] == least) | (runs["strength"] == most))
        part = _restricted(study, whole, runs[is_end])
        if part.runs["elbo"].isna().all():
            continue
        estimate = _rise(study, part.runs)
        effect = "rise in the best grouping coefficient from the smallest β to the largest"
        yield part.finding(_covered(part.runs), effect, estimate, above(estimate), ["elbo"])


def _rise(study: Study, runs: pd.DataFrame) -> Estimate:
    won = groupings.winners(runs)
    pairs = end_to_end(won, "coefficient", "strength", ["latent_dim", "capacity"])
    return mean_difference(study, by_seed(pairs))


def _mig_grows_faster(study: Study, claim: Claim) -> Iterator[Finding]:
    for whole in groupings.capacity_parts(study, [MIG]):
        runs = whole.runs[groupings.has_proper_groups(whole.runs) | (whole.runs["group_size"] == 1)]
        part = _restricted(study, whole, groupings.with_widths(runs, 2))
        pairs = groupings.gains_over_single(part.runs, MIG)
        if pairs["capacity"].nunique() < 2 or pairs[MIG].isna().all():
            continue
        estimate = smallest([groupings.capacity_slopes(pairs, y) for y in (MIG, "gain")], study)
        effect = (
            "rise in β-STCVAE's MIG by group per step of capacity, or how far that rise exceeds "
            "β-TCVAE's, whichever is smaller"
        )
        scope = f"{_covered(part.runs)}; mean over the coefficients below 1"
        yield part.finding(scope, effect, estimate, above(estimate), [MIG])


def _mig_beats_baselines(study: Study, claim: Claim) -> Iterator[Finding]:
    for whole in groupings.method_parts(study):
        part = _restricted(study, whole, whole.runs)
        if part.runs[MIG].isna().all():
            continue
        grouped = part.runs["method"] == GROUPED
        leads = {
            model: by_seed(differences(part.runs[grouped], own, MIG, ["width"]))
            for model, own in part.runs[~grouped].groupby("model")
        }
        estimate = smallest(list(leads.values()), study)
        scope = f"against {' / '.join(leads)}; mean over widths and each model's settings"
        effect = "β-STCVAE's lead in MIG by group over the best baseline"
        yield part.finding(scope, effect, estimate, above(estimate), [MIG])


_ALWAYS = (needs.FULL_SIZE, needs.TRAINED)
_OF_WINNERS = (*_ALWAYS, needs.WATCHED, needs.SETTLED)
_OF_MIG = (*_ALWAYS, FEW_DIVERGED, needs.HAS_FACTORS, needs.SPREAD_OVER_GROUPS, needs.WIDE_ENOUGH)

JUDGES = {
    "best_grouping_is_v_shaped": ClaimTest(
        _v_shape,
        (
            *_OF_WINNERS,
            needs.CLEAR_ENDS,
            needs.BOTH_ARMS_IN_RANGE,
            needs.same_by_equation_7(_depth),
        ),
        is_difference=True,
    ),
    "grouping_beats_tc_vae": ClaimTest(
        _beats_tc_vae,
        (*_ALWAYS, FEW_DIVERGED, needs.SETTLED, needs.WATCHED_TO_CONTRADICT, needs.NOT_EXCEPTED),
        is_difference=True,
    ),
    "best_grouping_rises_with_strength": ClaimTest(
        _rises_with_strength,
        (*_OF_WINNERS, needs.PENALTY_FELL, needs.same_by_equation_7(_rise)),
        is_difference=True,
    ),
    "grouped_mig_grows_faster": ClaimTest(_mig_grows_faster, _OF_MIG, is_difference=True),
    "grouped_mig_beats_baselines": ClaimTest(
        _mig_beats_baselines,
        (*_OF_MIG, needs.FAIR_BASELINES),
        is_difference=True,
        scale=replace(needs.SCALE, seeds=None, datasets=("dsprites", "shapes3d", "cars3d")),
    ),
}
