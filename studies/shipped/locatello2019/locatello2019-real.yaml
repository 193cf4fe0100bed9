name: locatello2019-real
description: >
  The questions of locatello2019 with a dense network, on dSprites and Cars3D at 32×32.
datasets:
  dsprites: {resolution: 32}
  cars3d: {resolution: 32}
methods:
  # The images have a quarter of the pixels, so these are among the paper's smaller strengths.
  beta_vae: {beta: [1, 2, 4]}
  factor_vae: {gamma: [10, 20, 40], discriminator_width: 256, discriminator_depth: 3,
               discriminator_learning_rate: 1e-3}
  dip_vae_i: {lambda_od: [1, 5, 20]}
  dip_vae_ii: {lambda_od: [1, 5, 20]}
  beta_tc_vae: {beta: [1, 2, 4]}
  annealed_vae: {c_max: [5, 10, 25], gamma: 100, anneal_steps: 1000}
seeds: 4
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10}
training: {steps: 2500, batch_size: 64, learning_rate: 5e-4}
metrics:
  - beta_vae_score: {disjoint: true}
  - factor_vae_score: {disjoint: true}
  - mig
  - modularity
  - sap: {disjoint: true}
  - dci: &new_images {disjoint: true, mean_only: true}  # it shares a fit with the trees
  - downstream_trees: *new_images
  - downstream_logistic: *new_images
  - gaussian_tc
  - elbo: {num_images: 10000}
claims: [locatello2019]
