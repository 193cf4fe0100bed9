"""Scores from predicting the factors from the latents."""
