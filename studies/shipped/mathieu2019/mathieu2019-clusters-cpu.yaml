name: mathieu2019-clusters-cpu
description: mathieu2019-clusters on a coarser grid, for two CPU cores.
datasets: [pinwheel]
methods:
  alpha_beta_vae: {alpha: [0, 1, 8], beta: [0.01, 0.5, 1, 4], divergence: inclusive_kl}
priors:
  mixture: {components: 4, variance: 0.03, layout: corners}
seeds: {min: 5, max: 30, until: decided}
model: {architecture: mlp, width: 100, depth: 1, latent_dim: 2, likelihood: gaussian,
        likelihood_scale: learned}
training: {steps: 500, batch_size: 400, learning_rate: 1e-3, amsgrad: true}
metrics: [{elbo: {num_images: 10000}}, {mmd: {per_latent: false}}, mig]
claims: [alpha_matches_prior, beta_adds_overlap, large_beta_mismatches_prior]
