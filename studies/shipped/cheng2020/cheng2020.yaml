name: cheng2020
description: >
  Cheng et al. 2020, Revisiting Factorizing Aggregated Posterior in Learning Disentangled
  Representations: RTC-VAE against FactorVAE and DIP-VAE. Figure 2 is cheng2020-estimators.
datasets: [dsprites, shapes3d, cars3d]
methods:
  beta_vae: {beta: 1}  # the control
  factor_vae: {gamma: [2, 6, 10, 20, 50]}
  rtc_vae: {beta: [2, 6, 10, 20, 50]}
  dip_vae_i: {lambda_od: [2, 5, 10, 20, 50], lambda_d_factor: 10}
  dip_vae_ii: {lambda_od: [2, 5, 10, 20, 50], lambda_d_factor: 1}
# The paper gives no seeds, steps or rate. These steps show as many images as locatello2019's.
seeds: 10
model: {architecture: cheng, latent_dim: 10}
training: {steps: 38400, batch_size: 500, learning_rate: 1e-4}
metrics:
  gaussian_tc: &sample {num_train: 5000}
  sap_continuous: *sample
  mig: *sample
  mutual_information_active: *sample
  gaussian_tc_active: *sample
  factor_disintegration: *sample
  active_latents: *sample
  elbo:
claims: [factor_vae_has_tc_gap, factor_vae_widens_tc_gap, rtc_vae_shrinks_tc_gap,
         rtc_vae_eliminates_tc_gap, dip_vae_means_uncorrelated, dip_vae_means_dependent,
         rtc_vae_disintegrates_factors, disintegration_lowers_scores]
