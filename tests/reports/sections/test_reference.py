"""`compare` and the stopping history, on planted scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from disbench.reports.judgements import judge_contrasts
from disbench.reports.sections import reference, stopping
from disbench.reports.statistics.reference import comparisons
from disbench.reports.study import Study
from disbench.storage.workspace.declarations import Declarations, MethodDeclaration
from disbench.storage.workspace.definition import Compare
from disbench.storage.workspace.stopping import Contrast, Stopping
from disbench.studies.planning.claims import known_claims
from support.planted_grids import capacity_runs, capacity_study, trained
from support.reports import blocks, data, make_results, words

RULE = Stopping(min=5, max=50)


def planted(mean, score="mig", seed=0, rule=None, **keys):
    """`mean` gives each run's expected score. The reference is `mine`."""
    keys = {"methods": ("mine", "beta_vae"), "strengths": 1, "seeds": 10} | keys
    results = make_results(scores=[score], **keys)
    runs = results.runs
    values = mean(runs) + np.random.default_rng(seed).normal(0, 0.02, len(runs))
    scores = results.scores.assign(value=results.scores["run_id"].map(values.set_axis(runs.run_id)))
    compare = Compare(reference="mine", scores=[score])
    return replace(results, scores=scores, compare=compare, stopping=rule)


def leads_by(gain):
    return lambda runs: 0.5 + gain * (runs["method"] == "mine")


def values_of(results, query):
    scores = results.scores.query("representation == 'mean'").set_index("run_id")["value"]
    return scores[results.runs.query(query)["run_id"]].to_numpy()


def test_each_other_method_gets_a_paired_t_test_with_bonferronis_correction():
    means = {"mine": 0.5, "beta_vae": 0.3, "factor_vae": 0.5, "dip_vae_i": 0.7}
    results = planted(lambda runs: runs["method"].map(means), methods=tuple(means))
    table = data(blocks(reference, results), "reference_comparison").set_index("method")
    expected = {"beta_vae": "better", "factor_vae": "undecided", "dip_vae_i": "worse"}
    assert table["outcome"].to_dict() == expected
    test = stats.ttest_rel(*(values_of(results, f"method == '{m}'") for m in ("mine", "beta_vae")))
    ends = table.loc["beta_vae", ["low", "high"]].to_list()
    assert ends == pytest.approx(test.confidence_interval(1 - 0.05 / 3))


def test_a_lower_loss_is_better():
    (found,) = comparisons(Study(planted(leads_by(-0.2), "reconstruction_loss")))
    assert found.outcome == "better" and found.estimate.high < 0


@pytest.mark.parametrize(("rule", "tested"), [(None, "seed % 2 == 0"), (RULE, "seed >= 5")])
def test_the_seeds_that_choose_a_strength_are_not_tested(rule, tested):
    def mean(runs):  # β = 16 is best only on the seeds that choose
        return 0.5 + runs.eval(f"method == 'beta_vae' and strength == 16 and not ({tested})")

    results = planted(mean, rule=rule, strengths=2, seeds=20)
    results = replace(results, runs=results.runs.query("method != 'mine' or strength == 1"))
    (found,) = comparisons(Study(results))
    ours, theirs = (
        values_of(results, f"{tested} and {each}")
        for each in ("method == 'mine'", "strength == 16")
    )
    assert (found.chosen, found.seeds, len(found.runs)) == (("", "beta = 16"), len(ours), 40)
    assert found.estimate.value == pytest.approx((ours - theirs).mean())


def test_methods_meet_at_each_value_of_a_shared_axis():
    def mean(runs):
        return 0.5 + (runs["method"] == "mine") * np.where(runs["model.width"] == 8, -0.2, 0.2)

    found = comparisons(Study(planted(mean, axes={"model.width": [8, 64]})))
    outcomes = {each.place: each.outcome for each in found}
    assert outcomes == {"model.width = 8": "worse", "model.width = 64": "better"}


def test_diverging_does_not_help_a_method_to_win():
    def mean(runs):
        return leads_by(0.1)(runs) - 0.4 * (runs["seed"] == 9)

    results = planted(mean)
    lost = results.runs.eval("method == 'mine' and seed < 3")
    scores = results.scores[~results.scores["run_id"].isin(results.runs["run_id"][lost])]
    outcomes = {}
    for status in ("diverged", "planned"):
        runs = results.runs.assign(status=results.runs["status"].mask(lost, status))
        (found,) = comparisons(Study(replace(results, runs=runs, scores=scores)))
        outcomes[status] = found.outcome, found.seeds, found.spoiled
    assert outcomes == {"diverged": ("undecided", 7, 3), "planned": ("better", 7, 0)}


def test_an_encoder_without_seeds_meets_every_seed():
    results = planted(leads_by(0.2), methods=("mine", "pca"))
    declared = {"pca": MethodDeclaration(label="PCA", is_encoder=True, seeded=False)}
    runs = results.runs.query("method == 'mine' or seed == 0")
    results = replace(results, runs=runs, declarations=Declarations(methods=declared))
    (found,) = comparisons(Study(results))
    assert (found.outcome, found.seeds) == ("better", 10)


def test_a_contrast_is_open_decided_or_beyond_the_help_of_seeds():
    def state(gain, **keys):
        (judged,) = judge_contrasts(planted(leads_by(gain), rule=RULE, **keys))
        return judged.state

    assert (state(0, seeds=13), state(0.3, seeds=13)) == ("open", "decided")
    assert state(0.3, seeds=5, strengths=2) == "open"  # the first wave only chooses
    assert state(np.nan) == "not tested"


def test_a_claim_asks_for_seeds_unless_a_comparison_is_what_the_study_named():
    claim = known_claims()["best_grouping_rises_with_strength"]
    runs = capacity_runs(widths=6, betas=(1, 6), seeds=5, datasets=("cars3d",))
    results = capacity_study(runs, [1, 0.5, 0.2, 0.2, 0.5, 1])
    results = replace(results, stopping=RULE, claims=(claim,))
    assert [each.state for each in judge_contrasts(results)] == ["open"]
    assert [each.state for each in judge_contrasts(trained(results, resolution=8))] == [
        "not tested"
    ]
    results = replace(results, compare=Compare(reference="beta_stcvae", scores=["elbo"]))
    assert not any(claim.name in each.name for each in judge_contrasts(results))


def test_the_history_gives_the_saving_and_warns_of_an_earlier_rule():
    contrast = Contrast(key="a", name="A", state="decided", outcome="better", seeds=13, wave=3)
    history = {"waves": [10, 16, 26], "most_runs": 100, "contrasts": [contrast], "is_open": False}
    rule = RULE.model_copy(update=history | {"earlier": ["5 to 8 seeds"]})
    shown = blocks(stopping, planted(leads_by(0.3), rule=rule, seeds=13))
    assert "saved 74 runs (74%)" in words(shown) and "had 5 to 8 seeds" in words(shown)
    assert data(shown, "stopping").to_numpy().tolist() == [["A", "decided", "better", 13, 3]]
    assert not blocks(stopping, make_results()) and not blocks(reference, make_results())


def test_a_difference_stays_within_what_the_scores_range_allows():
    results = make_results(methods=("beta_vae", "factor_vae"), strengths=1, seeds=2)
    is_ours = results.runs["method"] == "beta_vae"
    values = (is_ours == (results.runs["seed"] == 0)).set_axis(results.runs["run_id"]) * 0.9
    scores = results.scores.assign(value=results.scores["run_id"].map(values))
    asked = Compare(reference="beta_vae", scores=["mig"])
    (found,) = comparisons(Study(replace(results, scores=scores, compare=asked)))
    assert (found.estimate.low, found.estimate.high, found.outcome) == (-1, 1, "undecided")
