name: mathieu2019-axes-cpu
description: >
  The question of mathieu2019-axes with a dense network on small sprites, for two CPU cores.
datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}
methods:
  beta_vae: {beta: [0.5, 1, 2, 4]}
priors:
  normal:
  anisotropic: {start: pca, learned: [false, true]}
  student_t: {degrees: [1, 3, 9]}
exclude:
  - {prior: student_t, strength: [0.5, 2, 4]}
seeds: {min: 8, max: 24, until: decided}
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3, amsgrad: true}
metrics: [factor_vae_score, minibatch_entropy, {elbo: {num_images: 10000}}]
claims: [anisotropic_prior_disentangles, learned_variances_help, student_prior_disentangles,
         very_heavy_tails_drop, beta_alone_does_not_disentangle, minibatch_entropy_is_biased]
