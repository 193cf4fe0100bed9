"""Yang et al. 2020: correlated posterior noise."""
