name: yang2020-cpu
description: >
  The questions of yang2020 with small networks on generated sprites, for two CPU cores. The claims
  about the losses need the paper's image size and strengths. At that size such short training may
  leave too little MIG to lose, so the VAEs are also trained on small images.
datasets:
  - sprites: {resolution: 64, model: {width: 64}}
  - sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12, model: {width: 128}}
methods:
  beta_vae: {beta: 1}
  factor_vae: {gamma: [4, 35], discriminator_width: 256, discriminator_depth: 3,
               discriminator_learning_rate: 2e-3}
  beta_tc_vae: {beta: [2, 6]}
  infogan:
    info_weight: 0.1
    categories: 3
    noise_dim: 8
    model: {architecture: infogan, channels: 8, width: 64, latent_dim: 2}
    training: {steps: 2000, learning_rate: 1e-3, beta1: 0.5}
exclude:
  # The small images have a sixteenth of the pixels, so they take the smaller strengths.
  - {method: [factor_vae, beta_tc_vae], strength: [35, 6], dataset.resolution: 16}
  - {method: [factor_vae, beta_tc_vae], strength: [4, 2], dataset.resolution: 64}
  - {method: infogan, dataset.resolution: 64}
  - {method: infogan, seed: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}  # it is judged by its pictures
seeds: {min: 5, max: 12, until: decided}
model: {architecture: mlp, depth: 2, latent_dim: 10, noise_correlation: [0, 0.9]}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3}
metrics: [mig, {elbo: {num_images: 4000}}, monte_carlo_tc, gaussian_tc]
claims: [yang2020]
