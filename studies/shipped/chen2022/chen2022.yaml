name: chen2022
description: >
  Chen, Wang and Zou 2022, Break The Spell of Total Correlation in β-TCVAE: which grouping of the
  latents gives the best ELBO at each capacity. Figure 4 is chen2022-methods.
# The lists of capacities and strengths are in a supplement that is not available. These widths
# include those that section 4.3 names.
datasets:
  dsprites: {model: {architecture: mlp, width: [250, 500, 1000, 1500, 2000, 3000, 4000, 5000]}}
  celeba:
  shapes3d:
  cars3d:
  mnist: {resolution: 32}
methods:
  beta_stcvae:
    beta: [2, 4, 6, 8]
    # Every proper divisor of each latent size. Groups of one are β-TCVAE.
    group_size: [1, 2, 3,  1, 2, 4,  1, 2, 5,  1, 2, 3, 4, 6,  1, 2, 7,  1, 2, 4, 8,
                 1, 2, 3, 6, 9,  1, 2, 4, 5, 10]
model:
  architecture: locatello
  width: [25, 50, 100, 200, 400, 800, 1000, 1200]
  latent_dim: [6, 6, 6,  8, 8, 8,  10, 10, 10,  12, 12, 12, 12, 12,  14, 14, 14,  16, 16, 16, 16,
               18, 18, 18, 18, 18,  20, 20, 20, 20, 20]
tie: [[method.group_size, model.latent_dim]]
seeds: 20
training: {steps: 20000, batch_size: 64, learning_rate: 1e-4}
metrics: [elbo, grouped_tc, mig, mig_groups, active_latents, omniscient_latents, tc_decomposition]
evaluate: {every: 5000, metrics: [elbo]}
claims: [best_grouping_is_v_shaped, grouping_beats_tc_vae, best_grouping_rises_with_strength,
         grouped_mig_grows_faster]
