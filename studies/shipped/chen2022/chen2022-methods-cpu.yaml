name: chen2022-methods-cpu
description: >
  The question of chen2022-methods with a dense network on generated sprites, for two CPU cores.
  The size of the images and the strengths are those of chen2022-methods.
datasets:
  sprites: {resolution: 64}
methods:
  beta_stcvae: {beta: 6, group_size: 2, model: {latent_dim: 16}}
  beta_tc_vae: {beta: 6, model: {latent_dim: [8, 16]}}
  beta_vae: {beta: 4}
  factor_vae: {gamma: 30, discriminator_width: 256, discriminator_depth: 3,
               discriminator_learning_rate: 1e-3}
  dip_vae_i: {lambda_od: 10}
seeds: 10
model: {architecture: mlp, width: 64, depth: 2, latent_dim: 8}
training: {steps: 2000, batch_size: 64, learning_rate: 2e-3}
metrics: [mig, mig_groups, {elbo: {num_images: 4000}}, grouped_tc, gaussian_tc, active_latents]
claims: [grouped_mig_beats_baselines]
