"""Measures how a node trains a study fastest, and what the study then costs."""
