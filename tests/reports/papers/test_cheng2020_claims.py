"""The claims of Cheng et al. 2020, on planted results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from disbench.benchmark.datasets.generated.gaussian import Gaussian
from disbench.benchmark.scoring.inputs import Codes
from disbench.reports.papers.cheng2020 import disintegration, shutdown
from disbench.reports.papers.cheng2020.claims import JUDGES
from disbench.reports.statistics.verdicts import overall
from disbench.storage.index.run_details import RunFiles
from disbench.storage.workspace.declarations import DatasetDeclaration, Declarations
from disbench.studies.planning.claims import known_claims
from support.follow_ups import CHENG_METHODS, estimator_results, findings, noise, planted
from support.metrics import metric
from support.reports import blocks, data, figures, make_results

GAPS = {"beta_vae": 0.5, "factor_vae": 1.0, "rtc_vae": 0.02}
SPLITS = {"beta_vae": 1, "rtc_vae": 3}


def trained(
    gaps=GAPS,
    splits=SPLITS,
    tc=(0.15, 0.1),
    correlation=0.03,
    information=0.3,
    slope=-0.05,
    kl=8,
    spread=1,
    **shape,
):
    """`tc` is that of the samples at the strengths 1 and 2, and `spread` scales the noise."""
    shape = {"methods": ("beta_vae", *CHENG_METHODS), "seeds": 6, "scores": (), **shape}
    results = make_results(**shape)
    runs = results.runs.assign(strength=results.runs.groupby("method")["strength"].rank("dense"))
    sampled = np.where(runs["strength"] == 1, *tc)
    split = runs["method"].map(splits).fillna(1)
    split += (split > 0) * (noise(runs, 1, 7) > 0)
    return planted(
        replace(results, runs=runs),
        gaussian_tc=lambda r: sampled + r["method"].map(gaps) + noise(r, 0.02 * spread),
        sampled_gaussian_tc=lambda r: sampled,
        gaussian_tc_active=lambda r: correlation + noise(r, 0.01, 2),
        mutual_information_active=lambda r: information + noise(r, 1e-4, 3),
        factor_disintegration=lambda r: split,
        mig=lambda r: 0.1 * r["strength"] + slope * split + noise(r, 0.02, 4),
        sap_continuous=lambda r: slope * split + noise(r, 0.02, 5),
        kl=lambda r: kl,
    )


def gaussians(mws=-1, by_dimension=None, collapse=-1, **further):
    """`by_dimension` gives MSS's errors, and `collapse` the change for each collapsed latent."""
    results = estimator_results(mws, sizes=(2, 10), **further)
    whole = results.runs.assign(**{"dataset.collapsed": 0})
    shut = whole.assign(run_id="c" + whole["run_id"], **{"dataset.collapsed": 1})
    scores = results.scores
    if by_dimension:
        runs = whole.set_index("run_id").loc[scores["run_id"]].reset_index()
        mss = runs["latent_dim"].map(by_dimension) - 0.5 * np.log(runs["dataset.determinant"])
        scores = scores.assign(
            value=scores["value"].mask(scores["metric"].str.contains("mss"), mss)
        )
    changed = scores["value"] + collapse * (scores["metric"] != "tc_closed_form")
    return replace(
        results,
        axes=(*results.axes, "dataset.collapsed"),
        runs=pd.concat([whole, shut], ignore_index=True),
        scores=pd.concat([scores, scores.assign(run_id="c" + scores["run_id"], value=changed)]),
    )


def without(results, rule):
    return replace(results, runs=results.runs.query(f"not ({rule})"))


def verdict(name, results):
    return overall(findings(JUDGES, name, results))


def unmet(name, results):
    found = findings(JUDGES, name, results)
    assert overall(found) == "not tested"
    return found[0].unmet


def gaps(results):
    """[seeds] by (method, strength)."""
    tc = results.scores.query("metric == 'gaussian_tc'").merge(results.runs, on="run_id")
    tc = tc.pivot(index="seed", columns=["representation", "method", "strength"], values="value")
    return tc["mean"] - tc["sampled"]


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high))


# The changes that make a claim contradicted, and those that leave it open.
TRAINED = {
    "factor_vae_has_tc_gap": ({"gaps": GAPS | {"factor_vae": -1}}, {"spread": 300}),
    "factor_vae_widens_tc_gap": (
        {"gaps": GAPS | {"factor_vae": 0.02}},
        {"gaps": GAPS | {"beta_vae": 1}},
    ),
    "rtc_vae_shrinks_tc_gap": ({"gaps": GAPS | {"rtc_vae": 2}}, {"gaps": GAPS | {"rtc_vae": 1}}),
    "rtc_vae_eliminates_tc_gap": (
        {"gaps": GAPS | {"rtc_vae": 0.3}},
        {"gaps": {"factor_vae": 5, "rtc_vae": 0.3}},
    ),
    "dip_vae_means_uncorrelated": ({"correlation": 0.3}, {"correlation": 0.1}),
    "dip_vae_means_dependent": ({"information": 0}, {"information": 0.02}),
    "rtc_vae_disintegrates_factors": ({"splits": {"beta_vae": 3, "rtc_vae": 0}}, {"splits": {}}),
    "disintegration_lowers_scores": ({"slope": 0.05}, {"slope": 0}),
}
ESTIMATORS = {
    "mws_underestimates": ({"mws": 20}, None),  # no error is within chance of zero in all forms
    "mss_accurate_in_few_dimensions": (
        {"by_dimension": {2: 3, 10: 9}},
        {"by_dimension": {2: 0.9, 10: 9}},
    ),
    "mss_overestimates": ({"mss0": -1, "mss1": -1}, {"mss0": 0, "mss1": 0}),
    "mss1_closer_than_mss0": ({"mss1": -2}, {"mss1": -1}),
    "estimators_reward_shutdown": ({"collapse": 1}, {"collapse": 0}),
}


def test_every_claim_has_a_judge_that_is_silent_on_other_studies():
    claims = {name for name, claim in known_claims().items() if claim.paper == "cheng2020"}
    assert set(JUDGES) == claims == {*TRAINED, *ESTIMATORS}
    for results in (make_results(), make_results(seeds=0)):
        assert not [each for name in JUDGES for each in findings(JUDGES, name, results)]


@pytest.mark.parametrize("name", TRAINED)
def test_a_claim_on_trained_models_has_every_outcome(name):
    opposite, unclear = TRAINED[name]
    assert verdict(name, trained()) == "supported"
    assert verdict(name, trained(**opposite)) == "contradicted"
    assert verdict(name, trained(**unclear)) == "inconclusive"
    assert "collapsed" in unmet(name, trained(kl=0))


def test_small_images_cannot_contradict_a_comparison():
    name = "rtc_vae_eliminates_tc_gap"
    results = trained(**TRAINED[name][0])
    small = replace(results, runs=results.runs.assign(**{"dataset.resolution": 16}))
    assert "16 pixels" in unmet(name, small)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_claim_on_estimators_has_every_outcome(name):
    opposite, unclear = ESTIMATORS[name]
    usual = {"by_dimension": {2: 0.2, 10: 9}} if "accurate" in name else {}
    assert verdict(name, gaussians(**usual)) == "supported"
    assert verdict(name, gaussians(**opposite)) == "contradicted"
    assert unclear is None or verdict(name, gaussians(**unclear)) == "inconclusive"
    assert "true TC is unknown" in unmet(name, gaussians(architecture="mlp"))


def test_mws_is_not_tested_where_its_constants_decide_the_sign():
    reason = unmet("mws_underestimates", gaussians(mws=9.5))
    assert "-5.925 with weights of 1," in reason and "9.500 with weights of 1/(BN)" in reason


@pytest.mark.parametrize(
    ("name", "control"),
    [
        ("factor_vae_widens_tc_gap", "method == 'beta_vae' and strength == 1"),
        ("rtc_vae_disintegrates_factors", "method == 'beta_vae' and strength == 1"),
        ("rtc_vae_shrinks_tc_gap", "(method == 'rtc_vae') == (strength == 1)"),
        ("rtc_vae_eliminates_tc_gap", "method == 'factor_vae'"),
    ],
)
def test_a_comparison_needs_its_control(name, control):
    assert "no control" in unmet(name, without(trained(), control))


def test_no_gap_is_eliminated_where_the_control_has_none():
    results = trained(gaps={"factor_vae": 0.05, "rtc_vae": 0.02})
    assert "gap of only" in unmet("rtc_vae_eliminates_tc_gap", results)


class Curves(RunFiles):
    def __init__(self, estimate, terms=("discriminator_loss",)):
        self.frame = pd.DataFrame({"step": [10, 100], "tc_estimate": [9, estimate]})
        self.frame[list(terms)] = 0.6

    def curves(self, run_id):
        return self.frame


def test_training_must_have_worked():
    name, falling, rising = "rtc_vae_eliminates_tc_gap", trained(tc=(2, 1)), trained(tc=(0.5, 4))
    assert "beaten" in unmet(name, replace(falling, files=Curves(0.3)))
    assert verdict(name, replace(falling, files=Curves(1.5))) == "supported"
    assert verdict(name, replace(falling, files=Curves(-30, terms=()))) == "supported"
    assert "rose from 0.500 to 4.00" in unmet(name, replace(rising, files=Curves(4)))
    assert verdict(name, trained(tc=(0.02, 0.03))) == verdict(name, falling) == "supported"
    assert "nothing shows" in unmet(name, without(falling, "strength == 1"))


def test_dependence_counts_only_without_correlation_and_on_enough_images():
    name, results = "dip_vae_means_dependent", trained()
    assert "are correlated" in unmet(name, trained(correlation=0.5))
    few = DatasetDeclaration(source="cars3d", shape=(3, 32, 32), images=2_304)
    results = replace(
        results,
        runs=results.runs.assign(stack_key="s"),
        stack_settings={"s": {"dataset": {"fingerprint": "f"}}},
        declarations=Declarations(datasets={"f": few}),
    )
    assert "2,304 images" in unmet(name, results)


def test_the_gap_shrinks_by_a_paired_test_at_the_shared_strengths():
    results = trained(strengths=3)
    fewer = without(results, "method == 'rtc_vae' and strength == 3")
    (finding,) = findings(JUDGES, "rtc_vae_shrinks_tc_gap", fewer)
    rtc, factor = (gaps(results)[m][[1, 2]].mean(axis=1) for m in ("rtc_vae", "factor_vae"))
    assert tuple(stats.ttest_rel(rtc, factor).confidence_interval()) == ends(finding.estimate)
    assert len(finding.runs) == 2 * 2 * 6


def test_a_seed_that_lacks_a_strength_is_left_out():
    results = trained()
    lost = results.runs.query("seed == 0 and strength == 2")["run_id"]
    unfinished = replace(results, scores=results.scores[~results.scores["run_id"].isin(lost)])
    (finding,) = findings(JUDGES, "factor_vae_has_tc_gap", unfinished)
    expected = stats.ttest_1samp(gaps(results)["factor_vae"].mean(axis=1)[1:], 0)
    assert tuple(expected.confidence_interval()) == ends(finding.estimate)
    assert "pooled over strength, 1 of 12 runs lack a score" in finding.scope


@pytest.mark.parametrize(
    ("axis", "expected"), [("model.latent_dim", "not tested"), ("training.steps", "supported")]
)
def test_the_methods_may_differ_in_training_but_not_in_model(axis, expected):
    results = trained()
    runs = results.runs.assign(**{axis: np.where(results.runs["method"] == "rtc_vae", 4, 20)})
    assert verdict("rtc_vae_shrinks_tc_gap", replace(results, runs=runs, axes=(axis,))) == expected


def test_one_seed_or_unknown_seeds_decide_nothing():
    results = trained()
    for each in (trained(seeds=1), replace(results, runs=results.runs.assign(seed=None))):
        found = [finding for name in TRAINED for finding in findings(JUDGES, name, each)]
        assert len(found) == 11
        assert all(f.verdict == "inconclusive" and f.estimate.reason for f in found)


def test_the_slope_is_that_of_a_regression_with_a_term_for_each_setting():
    results = trained()
    runs = results.runs.query("method != 'beta_vae'").set_index("run_id")
    scores = results.scores.query("representation == 'mean'").pivot(
        index="run_id", columns="metric"
    )
    scores = scores["value"].loc[runs.index]
    design = pd.get_dummies(runs["method"] + runs["strength"].astype(str), dtype=float)
    design.insert(0, "split", scores["factor_disintegration"])
    finding, _ = findings(JUDGES, "disintegration_lowers_scores", results)
    assert finding.estimate.value == pytest.approx(np.linalg.lstsq(design, scores["mig"])[0][0])


@pytest.mark.filterwarnings("error")
def test_the_sections_on_shutdown_and_split_factors():
    table = data(blocks(shutdown, gaussians(collapse=-2)), "tc_shutdown")
    assert table["tc_mss1"].tolist() == pytest.approx([0, -2] * 2)
    assert blocks(shutdown, estimator_results()) == blocks(disintegration, make_results()) == []


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_their_figures_are_drawn():
    assert len(figures(shutdown, gaussians())) == len(figures(disintegration, trained())) == 1


def test_collapsed_dimensions_of_a_gaussian_keep_its_true_tc_and_lower_the_estimates():
    found = []
    for collapsed in (0, 3):
        (points,) = Gaussian(dimensions=6, points=2_000, collapsed=collapsed).source().chunks
        mean = points.reshape(-1, 6)
        assert (mean.std(axis=0) < 0.02).sum() == collapsed
        none, logvar = np.zeros((len(mean), 0), int), np.full(mean.shape, np.log(0.01))
        scorer = metric("tc_estimates", batch_size=50, num_batches=2)
        found.append(scorer.measure(Codes(mean, none, mean[:0], none[:0], logvar)))
    *changes, truth = np.subtract(*found)
    assert min(changes) > 1 and abs(truth) < 0.02
