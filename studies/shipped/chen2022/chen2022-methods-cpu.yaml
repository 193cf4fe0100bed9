name: chen2022-methods-cpu
description: >
  The question of chen2022-methods with a dense network on small sprites, for two CPU cores.
datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}
methods:
  beta_stcvae: {beta: 2, group_size: 2, model: {latent_dim: 16}}
  beta_tc_vae: {beta: 2, model: {latent_dim: [8, 16]}}
  beta_vae: {beta: 2}
  factor_vae: {gamma: 4, discriminator_width: 64, discriminator_depth: 2,
               discriminator_learning_rate: 2e-3}
  dip_vae_i: {lambda_od: 5}
seeds: 10
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 8}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3}
metrics: [mig, mig_groups, {elbo: {num_images: 10000}}]
claims: [grouped_mig_beats_baselines]
