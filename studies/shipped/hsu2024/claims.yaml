quantisation_beats_vaes:
  statement: QLAE and Tripod have a higher InfoM than β-VAE and β-TCVAE, each at its best setting.
tripod_beats_its_quantiser:
  statement: Tripod's two penalties give a higher InfoM than its quantiser alone.
