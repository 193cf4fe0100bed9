name: mathieu2019-sparsity
description: >
  Figure 4 of Mathieu et al. 2019, Disentangling Disentanglement: sparsity, reconstruction and
  divergence against α, under a Gaussian (gamma 0) and a sparse prior.
datasets: [celeba]
methods:
  # The paper lists its α and β only inside the figure.
  alpha_beta_vae: {alpha: [0, 100, 300, 1000], beta: [0.1, 1, 5], divergence: mmd, per_latent: false}
priors:
  sparse: {gamma: [0, 0.9], scale: 0.05}
seeds: 3
# The paper names no likelihood. This one is that of the authors' code.
model: {architecture: dcgan, latent_dim: 50, likelihood: laplace, likelihood_scale: 0.1}
# 60 epochs of the training split's size.
training: {steps: 38150, batch_size: 256, learning_rate: 2e-4, beta1: 0.5, amsgrad: true}
metrics: [hoyer_sparsity, active_latents, {mmd: {per_latent: false}}, elbo]
claims: [alpha_matches_prior, sparse_prior_sparsifies, alpha_adds_sparsity, sparsity_is_cheap]
