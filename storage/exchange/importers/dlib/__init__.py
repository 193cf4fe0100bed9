"""Reads the results of disentanglement_lib."""
