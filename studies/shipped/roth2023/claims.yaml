correlation_lowers_disentanglement:
  statement: >-
    Training on correlated factors lowers the DCI disentanglement of the VAEs, scored on
    independent factors.
factorised_support_helps:
  statement: >-
    With correlated factors, β-VAE with Hausdorff factorised support has a higher DCI
    disentanglement than without.
