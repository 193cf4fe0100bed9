correlated_noise_lowers_mig:
  statement: Correlated posterior noise lowers the MIG of β-VAE, FactorVAE and β-TCVAE, where studied.
# These margins are fractions of the value with independent noise.
correlated_noise_keeps_reconstruction:
  statement: >-
    Correlated posterior noise leaves the reconstruction loss of the VAE and FactorVAE nearly
    unchanged, where studied.
  margin: 0.1
correlated_noise_keeps_kl:
  statement: >-
    Correlated posterior noise leaves the KL term that the VAE and FactorVAE train on nearly
    unchanged, where studied.
  margin: 0.1
correlated_noise_keeps_tc:
  statement: >-
    Correlated posterior noise leaves the total correlation of the VAE and FactorVAE nearly
    unchanged, where studied.
  margin: 0.1
correlated_noise_moves_tc_vae:
  statement: >-
    β-TCVAE is the exception: correlated noise raises its reconstruction loss, and lowers its KL term
    and total correlation.
