anisotropic_prior_disentangles:
  statement: At equal reconstruction loss, an anisotropic Gaussian prior has a higher FactorVAE score than the isotropic one.
learned_variances_help:
  statement: Learning the anisotropic prior's variances raises that score further.
student_prior_disentangles:
  statement: A Student-t prior has a higher FactorVAE score than the normal one.
very_heavy_tails_drop:
  statement: Under a Student-t prior, the FactorVAE score drops again at very low ν.
beta_alone_does_not_disentangle:
  statement: Under the isotropic prior, raising β does not improve the FactorVAE score.
  margin: 0.05
alpha_matches_prior:
  statement: Raising α brings the aggregate posterior closer to the prior.
beta_adds_overlap:
  statement: Under a mixture prior, raising β lowers the KL, a sign that the posteriors overlap more.
large_beta_mismatches_prior:
  statement: Too large a β takes the aggregate posterior further from a mixture prior.
sparse_prior_sparsifies:
  statement: A sparse prior gives sparser codes than a Gaussian one.
alpha_adds_sparsity:
  statement: Under a sparse prior, raising α makes the codes sparser.
sparsity_is_cheap:
  statement: The sparse prior and α each cost little reconstruction, compared with β.
minibatch_entropy_is_biased:
  statement: With a small batch, the usual estimate of the aggregate posterior's entropy is far too high.
