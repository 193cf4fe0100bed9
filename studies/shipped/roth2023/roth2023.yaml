name: roth2023
description: >
  Roth et al. 2023: does correlation hurt, and does factorised support help? One correlated pair
  of factors at a time, with Locatello's protocol. Scores are on the independent grid.
datasets:
  shapes3d:
    correlated: [{floor_hue: wall_hue}, {shape: scale}, {shape: wall_hue}]
    correlation_sigma: &sigmas [0.1, inf]  # inf is the control, without correlation
  dsprites:
    correlated: [{shape: scale}, {x: y}, {shape: y}]
    correlation_sigma: *sigmas
  mpi3d_real:
    correlated: [{camera_height: background}, {color: size}, {horizontal: vertical}]
    correlation_sigma: *sigmas
methods:
  beta_vae: {beta: &betas [1, 2, 4, 8, 16]}
  hfs: {beta: *betas, gamma: [1, 10, 100, 1000]}  # part of the paper's grid
seeds: 10
metrics: [dci, mig, active_latents, elbo]
claims: [roth2023]
