"""Encoders that a study loads and does not train: baselines and pretrained models."""
