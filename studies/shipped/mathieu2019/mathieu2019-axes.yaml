name: mathieu2019-axes
description: >
  Figure 2 of Mathieu et al. 2019, Disentangling Disentanglement: whether priors that are not
  rotation-invariant disentangle better at the same reconstruction loss.
datasets: [dsprites]
methods:
  beta_vae: {beta: [0.5, 1, 2, 4, 6, 8]}  # the paper lists its β and ν only inside the figure
priors:
  normal:
  anisotropic: {start: pca, learned: [false, true]}
  student_t:
    degrees: [1, 3, 5, 7, 9, 15, 100, 1000000]  # the last is the normal, trained like the others
    training: {steps: 115200, batch_size: 256}
exclude:
  - {prior: student_t, strength: [0.5, 2, 4, 6, 8]}
seeds: 100
model: {architecture: mathieu, latent_dim: 10}
# 20 epochs; 40 with the larger batch.
training: {steps: 230400, batch_size: 64, learning_rate: 1e-4, amsgrad: true}
metrics: [factor_vae_score, minibatch_entropy, elbo]
claims: [anisotropic_prior_disentangles, learned_variances_help, student_prior_disentangles,
         very_heavy_tails_drop, beta_alone_does_not_disentangle, minibatch_entropy_is_biased]
