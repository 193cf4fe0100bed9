name: cheng2020-cpu
description: The questions of cheng2020 with a dense network on small sprites, for two CPU cores.
datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}
methods:
  beta_vae: {beta: 1}  # the control
  factor_vae:
    gamma: [2, 6, 20]
    # RTC-VAE beats a discriminator of 2 × 64 units that learns no faster than it does.
    <<: &discriminator {discriminator_width: 256, discriminator_depth: 3,
                        discriminator_learning_rate: 1e-3}
  rtc_vae: {beta: [2, 6, 20], <<: *discriminator}
  dip_vae_i: {lambda_od: [2, 5, 20]}
  dip_vae_ii: {lambda_od: [2, 5, 20]}
seeds: 6
model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10}
training: {steps: 4000, batch_size: 128, learning_rate: 3e-4}
metrics:
  gaussian_tc: &sample {num_train: 5000}
  sap_continuous: *sample
  mig: *sample
  mutual_information_active: *sample
  gaussian_tc_active: *sample
  factor_disintegration: *sample
  active_latents: *sample
  elbo: {num_images: 10000}
claims: [factor_vae_has_tc_gap, factor_vae_widens_tc_gap, rtc_vae_shrinks_tc_gap,
         rtc_vae_eliminates_tc_gap, dip_vae_means_uncorrelated, dip_vae_means_dependent,
         rtc_vae_disintegrates_factors, disintegration_lowers_scores]
