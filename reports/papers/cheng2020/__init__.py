"""Cheng et al. 2020: the total correlation of means and of samples."""
