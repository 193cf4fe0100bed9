name: locatello2019
description: >
  Locatello et al. 2019, Challenging Common Assumptions in the Unsupervised Learning of
  Disentangled Representations: disentanglement_lib's unsupervised_study_v1.
datasets: [dsprites, color_dsprites, noisy_dsprites, scream_dsprites, smallnorb, cars3d, shapes3d]
methods:
  beta_vae: {beta: [1, 2, 4, 6, 8, 16]}
  factor_vae:
    gamma: [10, 20, 30, 40, 50, 100]
    # In disentanglement_lib both optimisers advance the step counter, so the published models
    # got half of the 300,000 updates.
    training: {steps: 150000}
  dip_vae_i: {lambda_od: [1, 2, 5, 10, 20, 50], lambda_d_factor: 10}
  dip_vae_ii: {lambda_od: [1, 2, 5, 10, 20, 50], lambda_d_factor: 1}
  beta_tc_vae: {beta: [1, 2, 4, 6, 8, 10]}
  annealed_vae: {c_max: [5, 10, 25, 50, 75, 100], gamma: 1000, anneal_steps: 100000}
seeds: 50
model: {architecture: locatello, latent_dim: 10}
training: {steps: 300000, batch_size: 64, learning_rate: 1e-4}
claims: [locatello2019]
