name: cheng2020-estimators-cpu
description: cheng2020-estimators on a coarser grid.
datasets:
  gaussian: {dimensions: [2, 4, 10], determinant: [0.05, 0.2, 0.6, 1]}
methods: {beta_vae: {beta: 1}}
model: {architecture: identity, noise: 0.1, likelihood: gaussian, latent_dim: [2, 4, 10]}
tie: [[dataset.dimensions, model.latent_dim]]
training: {steps: 1}
metrics:
  tc_estimates: {batch_size: 500}
claims: [mws_underestimates, mss_overestimates, mss1_closer_than_mss0]
