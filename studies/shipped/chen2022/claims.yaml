best_grouping_is_v_shaped:
  statement: As capacity grows, the grouping coefficient with the best ELBO first falls and then rises.
grouping_beats_tc_vae:
  statement: With well-chosen groups, β-STCVAE reaches a higher ELBO than β-TCVAE, except in some settings on dSprites.
best_grouping_rises_with_strength:
  statement: The grouping coefficient with the best ELBO rises with β.
grouped_mig_grows_faster:
  statement: β-STCVAE's MIG by group grows with capacity, and faster than β-TCVAE's.
grouped_mig_beats_baselines:
  statement: β-STCVAE has a higher MIG by group than each of the study's baselines among β-TCVAE, β-VAE, FactorVAE and DIP-VAE-I.
