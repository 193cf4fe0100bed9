name: chen2022-real
description: >
  The questions of chen2022 with dense networks and one latent size, on dSprites and MNIST.
  Two arms at width 32 show how the result depends on β and on the batch size.
datasets: [dsprites, mnist]
methods:
  - beta_stcvae: {beta: 6, group_size: &groupings [1, 2, 3, 4, 6]}
  - beta_stcvae: {beta: 2, group_size: *groupings, model: {width: 32}}
  - beta_stcvae: {beta: 6, group_size: *groupings, model: {width: 32}, training: {batch_size: 256}}
seeds: 6
model: {architecture: mlp, width: [8, 16, 32, 64, 128, 256], depth: 2, latent_dim: 12}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3}
metrics: [{elbo: {num_images: 4000}}, grouped_tc, mig, mig_groups, active_latents,
          {omniscient_latents: {num_samples: 200}}, tc_decomposition]
evaluate: {every: 750, metrics: [elbo]}
claims: [best_grouping_is_v_shaped, grouping_beats_tc_vae, best_grouping_rises_with_strength,
         grouped_mig_grows_faster]
