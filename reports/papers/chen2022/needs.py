"""What a fair test of Chen, Wang and Zou needs. See docs/reference/claims/chen2022.md."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from disbench.reports.labels import number_text
from disbench.reports.papers import discriminators, needs
from disbench.reports.papers.chen2022 import groupings, settling, v_shape
from disbench.reports.papers.chen2022.groupings import GROUPED, TC_PARTS, UNGROUPED
from disbench.reports.papers.paper import Need, Scale
from disbench.reports.papers.scale import data_of
from disbench.reports.statistics.contrasts import numbers
from disbench.reports.statistics.intervals import Estimate
from disbench.reports.statistics.verdicts import Verdict
from disbench.reports.study import Study

PIXELS, MNIST_PIXELS, STEPS = 64, 28, 20_000
SCALE = Scale(
    pixels=PIXELS,
    steps=STEPS,
    seeds=20,
    architectures=("mlp", "locatello"),
    datasets=("dsprites", "celeba", "shapes3d", "cars3d", "mnist"),
)
MLP_WIDTH, CONVOLUTIONAL_WIDTH = 3000, 800  # the least of section 4.3
NARROW = 0.1  # of those widths
WHOLE_KL = 0.9  # a group with such a share holds nearly all that the code says
MAX_SUCH_RUNS = 0.2

_AGAINST: tuple[Verdict] = ("contradicted",)
_FOR: tuple[Verdict] = ("supported",)


def _described(study: Study, runs: pd.DataFrame, *scores: str) -> pd.DataFrame:
    return groupings.with_capacity(groupings.grouped_runs(study, ["elbo", *scores]).loc[runs.index])


def _small_images(study: Study, runs: pd.DataFrame) -> str | None:
    data = data_of(study, runs)
    least = (data["source"] == "mnist").map({True: MNIST_PIXELS, False: PIXELS})
    if (small := data["pixels"] < least).any():
        return (
            f"the images have {data['pixels'][small].min():g} pixels a side, the paper's have "
            f"{least[small].max()}, and what grouping gains depends on that"
        )
    return None


def _failed_model(study: Study, runs: pd.DataFrame) -> str | None:
    """One width or one baseline can fail whole, and still be a small share of all runs."""
    models = _described(study, runs).groupby(["method", "latent_dim", "width"], dropna=False)
    for _, own in models:
        if reason := needs.NO_COLLAPSE.unmet(study, runs.loc[own.index]):
            first = own.iloc[0]
            width = f" at width {first['width']:g}" if first["width"] else ""
            return f"{study.method_label(first['method'])}{width}: {reason}"
    return None


def _moves(study: Study, runs: pd.DataFrame) -> list[settling.Move] | None:
    """Training as long as the paper's is fair, whatever the winner still does."""
    if (numbers(study, "training.steps")[runs.index] >= STEPS).all():
        return []
    return settling.moves(settling.runs_by_step(study, _described(study, runs)))


def _unsettled(study: Study, runs: pd.DataFrame) -> str | None:
    moves = _moves(study, runs)
    return f"{settling.describe(moves[0])} (train for longer)" if moves else None


def _unwatched(study: Study, runs: pd.DataFrame) -> str | None:
    if _moves(study, runs) is None:
        return (
            "nothing shows whether the best grouping has settled (add evaluate, to score the ELBO "
            f"halfway through training, or train for the paper's {STEPS:,} steps)"
        )
    return None


def _excepted(study: Study, runs: pd.DataFrame) -> str | None:
    """Generated sprites and the noisy variants stand in for dSprites, so they share its lot."""
    cited = study.results.citations.get(runs["dataset"].iloc[0], "")  # older revisions have no more
    if data_of(study, runs)["source"].str.endswith("sprites").any() or "dSprites" in cited:
        return "β-TCVAE is ahead, but the paper's figure 2 allows for that on dSprites"
    return None


def _no_true_factors(study: Study, runs: pd.DataFrame) -> str | None:
    if data_of(study, runs)["source"].isin(["mnist", "celeba"]).any():
        return "the paper measures no MIG on this data, whose labels are not its true factors"
    return None


def _papers_width(study: Study, runs: pd.DataFrame) -> int:
    is_mlp = (study.setting("model.architecture", "")[runs.index] == "mlp").any()
    return MLP_WIDTH if is_mlp else CONVOLUTIONAL_WIDTH


def _too_narrow(study: Study, runs: pd.DataFrame) -> str | None:
    widest, papers = _described(study, runs)["width"].max(), _papers_width(study, runs)
    if widest < papers:
        own = f"the widths end at {widest:g}" if widest else "the network has no known width"
        return f"the effect is reversed here, but {own} and the paper's reach {papers:,} and more"
    return None


def _arm_out_of_range(study: Study, runs: pd.DataFrame) -> str | None:
    """A trajectory that only falls may be the left arm of a V, and one that rises its right arm."""
    own, papers = _described(study, runs), _papers_width(study, runs)
    least, most = own["width"].min(), own["width"].max()
    low_ends = v_shape.shape_of(study, own).low_ends
    if (least in low_ends and least <= NARROW * papers) or (most in low_ends and most >= papers):
        return None
    return (
        f"there is no V between the widths {least:g} and {most:g}, but its other arm may lie "
        f"outside them (cover {NARROW * papers:g} to {papers:,})"
    )


def _ends_by_chance(study: Study, runs: pd.DataFrame) -> str | None:
    own = _described(study, runs)
    shape = v_shape.shape_of(study, own)
    if shape.valley is None:
        return None
    ends = shape.low_ends or (own["width"].min(), own["width"].max())
    unclear = [e for e in ends if not v_shape.lead_over_valley(own, e, shape.valley).low > 0]
    # A V needs both of its ends. One low end is enough to refute it.
    if len(unclear) >= max(1, len(shape.low_ends)):
        return (
            f"at width {unclear[0]:g}, no grouping is clearly better than the best one of width "
            f"{shape.valley:g}, so the winners there may be noise"
        )
    return None


def _one_group_holds_all(study: Study, runs: pd.DataFrame) -> str | None:
    own = _described(study, runs, "largest_group_share")
    shares = own.loc[own["group_size"] > 1, "largest_group_share"].dropna()
    if shares.empty:
        return "nothing shows whether one group holds nearly all the KL (add the metric grouped_tc)"
    if (count := (shares >= WHOLE_KL).sum()) > MAX_SUCH_RUNS * len(shares):
        return (
            f"in {count:,} of {len(shares):,} grouped runs one group holds nearly all the KL, "
            "which inflates the MIG"
        )
    return None


def same_by_equation_7(effect: Callable[[Study, pd.DataFrame], Estimate]) -> Need:
    """The paper never defines its ELBO, and may mean its objective."""

    def unmet(study: Study, runs: pd.DataFrame) -> str | None:
        own = _described(study, runs, *TC_PARTS)
        value = effect(study, own.assign(elbo=groupings.equation_7(own))).value
        if pd.isna(value):
            return "nothing shows the winners by the paper's equation 7 (add the metric grouped_tc)"
        if value > 0:
            return (
                "the paper's ELBO may be its equation 7, and with that the effect is "
                f"{number_text(value)}"
            )
        return None

    return Need("to contradict it, equation 7 shows no such effect either", unmet, _AGAINST)


FULL_SIZE = Need(f"the images have {PIXELS} pixels a side, or are MNIST's", _small_images)
TRAINED = Need("at most a fifth of any model's runs collapsed or diverged", _failed_model)
PENALTY_FELL = needs.penalty_falls(TC_PARTS[0], "the TC between groups", [GROUPED, UNGROUPED])
SETTLED = Need("the best grouping was not still moving in the second half of training", _unsettled)
WATCHED = Need(f"the ELBO was scored along training, or that took {STEPS:,} steps", _unwatched)
WATCHED_TO_CONTRADICT = replace(WATCHED, text=f"to contradict it, {WATCHED.text}", guards=_AGAINST)
NOT_EXCEPTED = Need(
    "to contradict it, the data is not dSprites or its like", _excepted, _AGAINST, is_exception=True
)
HAS_FACTORS = Need("the data is not MNIST or CelebA", _no_true_factors)
WIDE_ENOUGH = Need("to contradict it, the widths reach the paper's", _too_narrow, _AGAINST)
BOTH_ARMS_IN_RANGE = Need(
    "to contradict it, the widths leave no room for the missing arm", _arm_out_of_range, _AGAINST
)
CLEAR_ENDS = Need(
    "the winners at the ends are more than noise", _ends_by_chance, (*_FOR, *_AGAINST)
)
SPREAD_OVER_GROUPS = Need(
    "to support it, one group seldom holds nearly all the KL", _one_group_holds_all, _FOR
)
FAIR_BASELINES = replace(
    discriminators.NOT_BEATEN, text=f"to support it, {discriminators.NOT_BEATEN.text}", guards=_FOR
)
