name: chen2022-methods
description: >
  Figure 4 of Chen, Wang and Zou 2022: the MIG of β-STCVAE with eight groups of two latents,
  against five baselines.
datasets:
  dsprites: {model: {architecture: mlp, width: [3000, 4000, 5000]}}
  cars3d: {model: {width: [800, 900, 1000]}}
  shapes3d: {model: {width: [800, 1000, 1200]}}
methods:
  # The strengths are in a supplement that is not available. These are mid-range in locatello2019.
  beta_stcvae: {beta: 6, group_size: 2, model: {latent_dim: 16}}
  beta_tc_vae: {beta: 6, model: {latent_dim: [8, 16]}}
  beta_vae: {beta: 4}
  factor_vae: {gamma: 30}
  dip_vae_i: {lambda_od: 10}
seeds: 20
model: {architecture: locatello, latent_dim: 8}
training: {steps: 20000, batch_size: 64, learning_rate: 1e-4}
metrics: [mig, mig_groups, elbo, grouped_tc, gaussian_tc, active_latents]
claims: [grouped_mig_beats_baselines]
