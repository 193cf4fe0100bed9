"""Runs that trained on correlated factors, or without some combinations of them."""
