factor_vae_has_tc_gap:
  statement: FactorVAE's means have more total correlation than its samples.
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
  statement: RTC-VAE can split one factor over several independent latents.
mws_underestimates:
  statement: Minibatch weighted sampling (MWS) underestimates total correlation.
mss_overestimates:
  statement: >-
    Minibatch stratified sampling (MSS) overestimates a low total correlation in many dimensions.
mss1_closer_than_mss0:
  statement: Overall, MSS1 comes closer to the true total correlation than MSS0.
