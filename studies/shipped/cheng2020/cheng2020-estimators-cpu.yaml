name: cheng2020-estimators-cpu
description: cheng2020-estimators on a coarser grid.
datasets:
  - gaussian:
      dimensions: [2, 3, 4, 10]
      determinant: [0.05, 0.2, 0.6, 1]
      model: {latent_dim: [2, 3, 4, 10]}
  - gaussian:  # appendix 1.3.2
      dimensions: 10
      collapsed: [1, 2, 4]
      model: {latent_dim: 10}
methods: {beta_vae: {beta: 1}}
model: {architecture: identity, noise: 0.1, likelihood: gaussian}
tie: [[dataset.dimensions, model.latent_dim]]
training: {steps: 1}
metrics:
  tc_estimates: {batch_size: 500}
claims: [mws_underestimates, mss_accurate_in_few_dimensions, mss_overestimates,
         mss1_closer_than_mss0, estimators_reward_shutdown]
