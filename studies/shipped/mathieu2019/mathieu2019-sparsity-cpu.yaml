name: mathieu2019-sparsity-cpu
description: >
  The questions of mathieu2019-sparsity with a dense network on small sprites, for two CPU cores.
datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}
methods:
  alpha_beta_vae: {alpha: [0, 100, 1000], beta: [1, 5], divergence: mmd, per_latent: false}
priors:
  sparse: {gamma: [0, 0.9], scale: 0.05}
seeds: {min: 5, max: 12, until: decided}
# Bernoulli: under the full study's Laplace likelihood these mostly black images all decode to black.
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 20}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3, amsgrad: true}
metrics: [hoyer_sparsity, active_latents, {mmd: {per_latent: false}}, {elbo: {num_images: 10000}}]
claims: [alpha_matches_prior, sparse_prior_sparsifies, alpha_adds_sparsity, sparsity_is_cheap]
