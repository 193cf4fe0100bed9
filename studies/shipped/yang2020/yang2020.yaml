name: yang2020
description: >
  Yang et al. 2020, Towards Better Understanding of Disentangled Representations via Mutual
  Information: factorised against correlated posteriors, in three VAEs and in InfoGAN.
datasets: [dsprites, smallnorb, cars3d, mnist]
methods:
  beta_vae: {beta: 1}
  factor_vae: {gamma: 35, training: {steps: 150000}}  # as disentanglement_lib counts
  beta_tc_vae: {beta: 6}
  infogan:
    info_weight: 0.1
    model: {architecture: infogan, latent_dim: 2}
    # The paper gives none of these. The steps are 50 passes over the data.
    training: {steps: 25000, batch_size: 128, learning_rate: 1e-3, beta1: 0.5}
exclude:
  - {method: infogan, dataset: [dsprites, smallnorb, cars3d]}
  - {method: [beta_vae, factor_vae, beta_tc_vae], dataset: mnist}
seeds: 10
model: {architecture: locatello, latent_dim: [10, 20], noise_correlation: [0, 0.9]}
training: {steps: 300000, batch_size: 64, learning_rate: 1e-4}
metrics: [mig, elbo, monte_carlo_tc, gaussian_tc]
claims: [yang2020]
