name: mathieu2019-clusters
description: >
  Figure 3 of Mathieu et al. 2019, Disentangling Disentanglement: how β and α shape the aggregate
  posterior under a mixture prior.
datasets: [pinwheel]
methods:
  # The paper lists its α and β only inside the figure, which shows one seed.
  alpha_beta_vae: {alpha: [0, 1, 3, 5, 8], beta: [0, 0.01, 0.5, 1, 1.2, 4], divergence: inclusive_kl}
priors:
  mixture: {components: 4, variance: 0.03, layout: corners}
exclude:
  - {strength: 0, method.beta: 0}  # no regulariser at all
seeds: 10
model: {architecture: mlp, width: 100, depth: 1, latent_dim: 2, likelihood: gaussian,
        likelihood_scale: learned}
training: {steps: 500, batch_size: 400, learning_rate: 1e-3, amsgrad: true}
metrics: [elbo, {mmd: {per_latent: false}}, mig]
claims: [alpha_matches_prior, beta_adds_overlap, large_beta_mismatches_prior]
