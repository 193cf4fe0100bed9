"""How a model uses its posteriors: fit, collapse, sparsity and agreement between seeds."""
