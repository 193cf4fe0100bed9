name: chen2022-cpu
description: >
  The questions of chen2022 with dense networks on generated sprites, one latent size and one β,
  for one CPU-hour. The images keep the paper's 64×64 pixels, since the result depends on their size.
datasets:
  sprites: {resolution: 64}
methods:
  beta_stcvae: {beta: 6, group_size: [1, 2, 3, 4, 6]}
seeds: 6
model: {architecture: mlp, width: [8, 16, 32, 64, 128], depth: 2, latent_dim: 12}
training: {steps: 2000, batch_size: 64, learning_rate: 2e-3}
metrics: [{elbo: {num_images: 4000}}, grouped_tc, mig, mig_groups, active_latents,
          {omniscient_latents: {num_samples: 200}}, tc_decomposition]
evaluate: {every: 500, metrics: [elbo]}
claims: [best_grouping_is_v_shaped, grouping_beats_tc_vae, grouped_mig_grows_faster]
