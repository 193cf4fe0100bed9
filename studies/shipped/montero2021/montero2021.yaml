name: montero2021
description: >
  Montero et al. 2021: do better disentangled models generalise to unseen combinations? The splits
  are the authors'. The networks and training are Locatello's, and the readout is Schott's.
datasets:
  dsprites:
    held_out:
      - null  # the control sees everything
      - {x: {from: 16}}  # extrapolation
      - {shape: 0, x: {from: 16}}  # to a range
      - {shape: 1, scale: {from: 2}, orientation: {from: 14, to: 25}, x: {from: 21}, y: {from: 21}}
  shapes3d:
    held_out:
      - null
      - {floor_hue: {from: 5}}
      - {shape: 3, object_hue: {from: 5}}
      - {shape: 1, floor_hue: {from: 8}, wall_hue: {from: 8}, object_hue: {from: 8},
         scale: {from: 5}, orientation: {from: 12}}
methods:
  beta_vae: {beta: [1, 4, 8, 12]}
  beta_tc_vae: {beta: [2, 4, 8]}
seeds: 10
metrics: [{dci: {mean_only: true}}, {r_squared: {mean_only: true}}, mig, active_latents, elbo]
evaluate: {data: [full, train, held_out]}
claims: [montero2021]
