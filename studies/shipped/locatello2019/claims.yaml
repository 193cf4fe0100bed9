sampled_tc_falls:
  statement: >-
    On average over methods, stronger regularisation lowers the total correlation of the sampled
    representation.
mean_tc_rises:
  statement: >-
    On average over methods, stronger regularisation raises the total correlation of the mean
    representation.
metrics_agree:
  statement: >-
    Modularity aside, every two of the paper's metrics that were computed are positively
    rank-correlated.
method_matters_less:
  statement: >-
    Strength and seed matter more than the method, which explains under half of a score's variance.
seed_matters:
  statement: The seed accounts for a substantial share of a score's variance, over a quarter.
unsupervised_scores_fail:
  statement: >-
    Of reconstruction loss, sampled total correlation, KL and ELBO, none that was computed tracks
    disentanglement on average over datasets and metrics.
  margin: 0.3  # Spearman's ρ
settings_transfer_across_seeds:
  statement: A setting that wins with one seed beats chance with another seed on the same dataset.
settings_transfer_poorly:
  statement: >-
    A setting that wins on one dataset does little better than chance on another that shows
    different things.
  margin: 0.15  # probability above the baseline: half of the published gain across seeds
no_sample_efficiency_gain:
  statement: More disentangled representations do not make downstream tasks more sample-efficient.
  margin: 0.3  # Spearman's ρ
