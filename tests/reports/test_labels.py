from disbench.benchmark.scoring.metric import METRICS
from disbench.reports import labels


def test_every_score_has_a_label_of_its_own_and_one_kind():
    names = [name for metric in METRICS.all().values() for name in metric.scores]
    kinds = [*labels.DISENTANGLEMENT, *labels.INFORMATIVENESS, *labels.DIAGNOSTICS]
    assert sorted(kinds) == sorted(names)
    assert len(set(labels.SCORES.values())) == len(names)


def test_variants_of_other_scores_do_not_count_as_disentanglement():
    names = ["mig_variant_2", "my_own", "gaussian_tc_variant_2", "downstream_trees_50", "elbo"]
    assert list(filter(labels.measures_disentanglement, names)) == names[:2]
