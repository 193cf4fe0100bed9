name: yang2020-cpu
description: The questions of yang2020 with small networks on small sprites, for two CPU cores.
datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}
methods:
  beta_vae: {beta: 1}
  # The images have a sixteenth of the pixels, so the strengths are smaller than the paper's.
  factor_vae: {gamma: 4, discriminator_width: 64, discriminator_depth: 2,
               discriminator_learning_rate: 2e-3}
  beta_tc_vae: {beta: 2}
  infogan:
    info_weight: 0.1
    categories: 3
    noise_dim: 8
    model: {architecture: infogan, channels: 8, width: 64, latent_dim: 2}
    training: {steps: 2000, learning_rate: 1e-3, beta1: 0.5}
exclude:
  - {method: infogan, seed: [2, 3, 4, 5, 6, 7, 8, 9]}  # it is judged by its pictures
seeds: 10
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10, noise_correlation: [0, 0.9]}
training: {steps: 3000, batch_size: 64, learning_rate: 2e-3}
metrics: [mig, {elbo: {num_images: 10000}}, monte_carlo_tc, gaussian_tc]
claims: [yang2020]
