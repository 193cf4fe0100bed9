name: hsu2024
description: >
  Hsu et al. 2024: does quantisation beat the VAEs? All methods get Tripod's network and training,
  with twice as many latents as factors. A step of Tripod takes about 3 TFLOP.
datasets:
  shapes3d: {model: {latent_dim: 12}}
  mpi3d_complex: {model: {latent_dim: 14}}
  falcor3d: {model: {latent_dim: 14}}
  isaac3d: {model: {latent_dim: 18}}
methods:
  - ae
  - beta_vae: {beta: [1, 3, 10]}
  - beta_tc_vae: {beta: [1, 3, 10]}
  - bio_ae: {activity_weight: [0.01, 0.1]}
  - qlae: {decay: [0.01, 0.1]}
  - tripod: {klm_weight: 0, nhp_weight: 0}  # the quantiser alone
  - tripod: {klm_weight: [1e-10, 1e-8, 1e-4], nhp_weight: [1e-8, 1e-4, 1e-2]}
seeds: 6
model: {architecture: tripod}
training: {steps: 250000, batch_size: 64, learning_rate: 2e-4, clip_value: 1, precision: tf32}
metrics: [infomec, {dci_forest: {mean_only: true}}, psnr]
claims: [hsu2024]
