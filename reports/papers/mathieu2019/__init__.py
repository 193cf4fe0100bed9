"""Mathieu et al. 2019: priors, overlap and decomposition."""
