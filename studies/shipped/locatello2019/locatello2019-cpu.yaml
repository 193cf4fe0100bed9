name: locatello2019-cpu
description: >
  The questions of locatello2019 with a dense network on small images, for two CPU cores.
  Both datasets show the same sprites, so the claims that need different ones are not tested.
datasets:
  sprites: &grid {resolution: 16, scales: 4, orientations: 8, positions: 12}
  color_dsprites: {base: sprites, <<: *grid}
methods:
  # The images have a sixteenth of the pixels, so the strengths are smaller than the paper's.
  beta_vae: {beta: [1, 2, 4]}
  factor_vae: {gamma: [1, 4, 16], discriminator_width: 64, discriminator_depth: 2,
               discriminator_learning_rate: 2e-3}
  dip_vae_i: {lambda_od: [1, 5, 20]}
  dip_vae_ii: {lambda_od: [1, 5, 20]}
  beta_tc_vae: {beta: [1, 2, 4]}
  annealed_vae: {c_max: [5, 10, 25], gamma: 100, anneal_steps: 1000}
seeds: 5
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3}
metrics:
  - beta_vae_score
  - factor_vae_score
  - mig
  - modularity
  - sap
  - dci: &new_images {disjoint: true, mean_only: true}  # it shares a fit with the trees
  - downstream_trees: *new_images
  - downstream_logistic: *new_images
  - gaussian_tc
  - elbo: {num_images: 10000}
claims: [locatello2019]
