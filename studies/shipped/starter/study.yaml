# A disbench study. `disbench plan study.yaml` counts its runs; `disbench run study.yaml` runs them.
# A list of values is an axis, and every combination is a run. `disbench list` shows all settings.
name: starter

datasets:
  sprites: {resolution: 16, scales: 4, orientations: 8, positions: 12}  # generated: no download

methods:
  beta_vae: {beta: [1, 4]}
  beta_tc_vae:
    beta: [2, 6]
    # training: {steps: 2000}  # a method or dataset may override `model` and `training`

seeds: 3  # a count, or a list such as [0, 7]

model: {architecture: mlp, width: 128, depth: 2, latent_dim: 10}  # or {architecture: locatello}
training: {steps: 1000, batch_size: 64, learning_rate: 2e-3}

# Without this line a study gets the protocol's whole set. Adding a metric retrains nothing.
metrics: [mig, modularity, gaussian_tc, elbo]

# evaluate: {every: 250, metrics: [mig]}  # also score each run while it trains
# keep: [snapshots, optimizer]  # to score those steps again, and to train further

# exclude: [{method: beta_vae, strength: 4, seed: 2}]
