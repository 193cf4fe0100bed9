"""Locatello et al. 2019: common assumptions in unsupervised disentanglement."""
