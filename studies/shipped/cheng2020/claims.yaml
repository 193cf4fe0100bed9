factor_vae_has_tc_gap:
  statement: FactorVAE's means have more total correlation than its samples.
factor_vae_widens_tc_gap:
  statement: >-
    The total correlation of means and samples differs more in FactorVAE than in a plain VAE.
rtc_vae_shrinks_tc_gap:
  statement: >-
    At equal strengths, the total correlation of means and samples differs less in RTC-VAE than in
    FactorVAE.
rtc_vae_eliminates_tc_gap:
  statement: RTC-VAE's means and samples have almost the same total correlation.
  margin: 0.1  # nats
dip_vae_means_uncorrelated:
  statement: DIP-VAE's active means are almost uncorrelated.
  margin: 0.1  # nats of Gaussian total correlation
dip_vae_means_dependent:
  statement: DIP-VAE's active means depend on each other.
rtc_vae_disintegrates_factors:
  statement: RTC-VAE splits more factors over independent latents than a plain VAE does.
disintegration_lowers_scores:
  statement: A model that splits more factors over independent latents has a lower MIG and SAP.
mws_underestimates:
  statement: Minibatch weighted sampling (MWS) underestimates total correlation.
mss_accurate_in_few_dimensions:
  statement: >-
    Minibatch stratified sampling (MSS) is far more accurate below four dimensions than in many.
  margin: 0.1  # as a share of the error in ten or more dimensions
mss_overestimates:
  statement: MSS overestimates a low total correlation in many dimensions.
mss1_closer_than_mss0:
  statement: Overall, MSS1 comes closer to the true total correlation than MSS0.
estimators_reward_shutdown:
  statement: MWS and MSS estimate a lower total correlation when latents shut down.
