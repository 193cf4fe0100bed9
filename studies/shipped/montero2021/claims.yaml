held_out_ranges_fail:
  statement: >-
    A model that never saw a whole range of combinations reconstructs the grid worse than one that
    saw them all.
# This margin is a rank correlation.
disentanglement_does_not_generalise:
  statement: Better disentangled models do little or no better on the combinations that they never saw.
  margin: 0.3
