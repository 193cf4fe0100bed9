name: chen2022-cpu
description: >
  The questions of chen2022 with dense networks on small sprites and one latent size, for two CPU
  cores.
datasets:
  sprites: {resolution: 12, scales: 4, orientations: 8, positions: 8}
methods:
  beta_stcvae: {beta: [2, 4], group_size: [1, 2, 3, 4, 6]}
seeds: 6
model: {architecture: mlp, width: [8, 16, 32, 64, 128], depth: 2, latent_dim: 12}
training: {steps: 2000, batch_size: 64, learning_rate: 2e-3}
metrics: [{elbo: {num_images: 10000}}, mig, mig_groups, {omniscient_latents: {num_samples: 200}},
          tc_decomposition]
claims: [best_grouping_is_v_shaped, grouping_beats_tc_vae, best_grouping_rises_with_strength,
         grouped_mig_grows_faster]
